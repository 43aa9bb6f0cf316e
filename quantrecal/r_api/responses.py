"""Several responses for R, which recalibrates and diagnoses each one by its usual calls."""

import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import quantrecal as qr
from quantrecal.checks import Array
from quantrecal.corrections.joint import Coupling
from quantrecal.diagnostics.joint_coverage import JointTables
from quantrecal.distributions.base import Distribution
from quantrecal.models.joint_calibration import learn_coupling, refuse_unsupported, start_scores
from quantrecal.models.responses import check_count
from quantrecal.r_api.recalibration import Recalibration
from quantrecal.r_api.tables import Covariates, to_columns, to_table
from quantrecal.recalibration.joint_scores import JointScores, ScoreColumn
from quantrecal.sample.row_labels import RowLabels
from quantrecal.storage import archive, values
from quantrecal.storage.kinds import METHODS


def start(
    Y: Array, labels: Covariates | None, method: str, options: Mapping[str, Any]
) -> JointScores:
    recalibrator = METHODS[method](**dict(options))
    refuse_unsupported(to_columns(labels), recalibrator)
    return start_scores(Y, RowLabels.read(len(Y), **to_columns(labels)), recalibrator)


def couple(scores: JointScores, parts: Sequence[Recalibration]) -> bytearray:
    """The `Coupling` as the bytes of a file."""
    coupling = learn_coupling(scores, [part.recalibrators.main for part in parts])
    stream, arrays = io.BytesIO(), list[Array]()
    archive.write(stream, values.encode(coupling, arrays), arrays)
    return bytearray(stream.getbuffer())


def join(marginals: Mapping[str, Distribution], coupling: Coupling | None) -> qr.JointDistribution:
    return qr.JointDistribution(marginals) if coupling is None else coupling.apply(marginals)


def diagnose(
    parts: Mapping[str, qr.Diagnosis],
    kept: Array,
    coupling: Coupling | None,
    page: Mapping[str, Any],
) -> dict[str, Any]:
    """`kept` is a mask, as (rows, responses), of the rows that each of the `parts` judged."""
    Y = np.full(kept.shape, np.nan)
    for j, part in enumerate(parts.values()):
        Y[kept[:, j], j] = part.tables.rows.y
    diagnosis = qr.JointDiagnosis(parts, Y, coupling)
    if "path" in page:
        diagnosis.to_html(page["path"], unit=page["unit"])
    return {
        "calibrated": diagnosis.calibrated,
        "verdict": diagnosis.verdict,
        "coverage": to_table(diagnosis.coverage),
        "findings": to_table(diagnosis.findings),
    }


def region(
    forecasts: Mapping[str, qr.JointDistribution], responses: Sequence[str], level: float
) -> dict[str, Any]:
    """The grid of each one-row forecast's region."""
    unknown = np.full((1, len(forecasts["after"].names)), np.nan)
    tables = JointTables(forecasts, unknown, np.ones(1), np.zeros(1), level, None)
    return to_table(tables.region(responses=responses)[["forecast", "x", "y", "inside"]])


TASKS: dict[str, Callable[..., Any]] = {
    "check_response_count": check_count,
    "start_scores": start,
    "score_column": lambda scores, j, kept: ScoreColumn(scores, j, np.flatnonzero(kept)),
    "couple": couple,
    "load_coupling": lambda file: values.decode(*archive.read(io.BytesIO(file))),
    "join": join,
    "joint_box": lambda joint, level: np.hstack(joint.box(level)),
    "joint_contains": lambda joint, Y, level: joint.contains(Y, level).astype(float),
    "joint_volume": lambda joint, level: joint.volume(level),
    "joint_logpdf": lambda joint, Y: joint.logpdf(Y),
    "joint_total": lambda joint, weights: joint.total(weights),
    "joint_sample": lambda joint, draws, seed: joint.sample(draws, seed),
    "energy_score": lambda joint, Y: qr.energy_score(Y, joint),
    "diagnose_jointly": diagnose,
    "joint_region": region,
}
