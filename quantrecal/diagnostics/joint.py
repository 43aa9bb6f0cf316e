"""Diagnose several responses: each on its own, and the coverage of them all at once."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quantrecal import checks, frames
from quantrecal.adapters.outputs import sharing_predictions
from quantrecal.checks import Array
from quantrecal.corrections.joint import Coupling
from quantrecal.diagnostics.evidence import Evidence
from quantrecal.diagnostics.joint_coverage import JointFigures, JointTables
from quantrecal.diagnostics.wording import Response
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.joint import JointDistribution, place_of
from quantrecal.frames import Table
from quantrecal.models.arguments import with_values
from quantrecal.models.joint_calibration import about_response, refuse_censoring
from quantrecal.models.joint_model import JointModel
from quantrecal.models.refitting.outputs import SharedCopies
from quantrecal.models.responses import Responses, has_own_models, models_of, names_in
from quantrecal.plots.joint import render_joint_page
from quantrecal.plots.page import Panel, Verdict

#: The keywords of `diagnose` that say nothing about the model.
_OWN_KEYWORDS = ("groups", "clusters", "time", "level", "random_state")
_WORDS = {True: "Calibrated", False: "Not calibrated", None: "Undecided"}


class JointDiagnosis:
    """What `diagnose` found for several responses. `diagnosis[name]` is one's own `Diagnosis`.

    Attributes
    ----------
    calibrated
        False if any response has a fault, or the box or the region has. Otherwise it is None if
        any response is undecided. Each response has its own chance of a false alarm.
    tables, plot
        Both have `region(row, responses)`, for one row's region before and after recalibration.
    """

    def __init__(self, parts: Mapping[str, Any], Y: Array, coupling: Coupling | None) -> None:
        """`parts` are the diagnoses of the columns of Y, each on its rows that are not NaN."""
        self._parts, self._is_joint = dict(parts), coupling is not None
        self.tables = _joint_tables(self._parts, Y, coupling)
        self.plot = JointFigures(self.tables)

    def __getitem__(self, response: str | int) -> Any:
        names = tuple(self._parts)
        return self._parts[names[place_of(response, names)]]

    @cached_property
    def coverage(self) -> pd.DataFrame:
        """How often the box and the region hold all the responses, with a 95% interval."""
        return self.tables.coverage()

    @property
    def calibrated(self) -> bool | None:
        verdicts = [part.calibrated for part in self._parts.values()]
        if False in verdicts or len(self._joint_faults):
            return False
        return None if None in verdicts else True

    @property
    def _joint_faults(self) -> pd.DataFrame:
        """A model that says nothing of the responses' dependence cannot be wrong about it."""
        table = self.coverage
        return table[(table["forecast"] != "before") & (table["fault"] != "") & self._is_joint]

    @property
    def findings(self) -> pd.DataFrame:
        """Each response's, under its name in `response`, and any of the box or the region."""
        found = {name: part.findings for name, part in self._parts.items()}
        table = pd.concat(found, names=["response"]).reset_index(0).reset_index(drop=True)
        if len(faults := self._joint_faults) == 0:
            return table
        joint = faults.drop(columns=["forecast", "set"]).assign(
            response="all at once",
            where="all rows",
            fault="the " + faults["set"] + " is " + faults["fault"],
            rows=len(self.tables.Y),
        )
        return pd.concat([table, joint], ignore_index=True) if len(table) else joint

    @property
    def verdict(self) -> str:
        """The answer in words, and then each response's."""
        headline, statements, notes = self._words()
        lines = [headline, *(f"  {statement}" for statement in statements), *notes]
        own = [f"\n{name}: {part.verdict}" for name, part in self._parts.items()]
        return "\n".join(lines + own)

    def to_html(
        self,
        path: str | PathLike[str] | None = None,
        title: str = "Calibration",
        *,
        unit: str | Mapping[str, str] = "",
    ) -> str:
        """One page with the joint verdict and each response's report, also written to `path`.

        `unit` goes with every amount, and may be a dict with one for each response.
        """
        page = self._render(title, unit, standalone=True)
        if path is not None:
            Path(path).write_text(page, encoding="utf-8")
        return page

    def _repr_html_(self) -> str | None:
        try:
            return self._render("Calibration", "", standalone=False)
        except ImportError:
            return None

    def __repr__(self) -> str:
        return self.verdict

    def _words(self) -> Verdict:
        level, rows = f"{100 * self.tables.level:.6g}%", len(self.tables.Y)
        statements = [
            f"{name}: {_WORDS[part.calibrated].lower()}." for name, part in self._parts.items()
        ]
        for line in self.coverage.itertuples():
            claims = self._is_joint and line.forecast != "before"
            opening = "Before recalibration, the" if line.forecast == "before" else "The"
            statements.append(
                f"{opening} {level} {line.set}{'' if claims else ' of independent responses'} "
                f"holds them all in {line.coverage:.1%} of rows ({line.coverage_low:.1%} to "
                f"{line.coverage_high:.1%}){f', so it is {line.fault}' if line.fault else ''}."
            )
        note = (
            "The box is an interval for each response, widened to hold them all at once. The "
            f"region holds the likeliest combinations. Both are checked on {rows:,} complete rows."
        )
        if rows == 0:
            note = "No row has every response, so their joint coverage cannot be checked."
        return Verdict(
            f"{_WORDS[self.calibrated]}: {len(self._parts)} responses.", statements, [note]
        )

    def _render(self, title: str, unit: str | Mapping[str, str], standalone: bool) -> str:
        reports = []
        for name, part in self._parts.items():
            response = Response(name, unit if isinstance(unit, str) else unit.get(name, ""))
            reports.append(part._render(name, response, standalone=False))
        panel = Panel(
            "One row's region",
            "The outline holds the likeliest values of the first two responses, for the first row.",
            lambda ax: self.plot.region(ax=ax),
        )
        drawn = panel if len(self.tables.Y) else None
        return render_joint_page(title, self._words(), drawn, reports, standalone)


def diagnose_jointly(
    diagnose: Callable[..., Any], model: Any, X: Table, y: Any, keywords: Mapping[str, Any]
) -> JointDiagnosis:
    """`diagnose` is the call for one response, and `keywords` are its own."""
    is_given = isinstance(model, JointDistribution)
    keywords = {name: v for name, v in keywords.items() if v is not None or name == "bounds"}
    refuse_censoring(keywords)
    if X is None and not is_given:
        raise TypeError("Call diagnose(model, X, y), or diagnose(dist, features or None, y).")
    has_names = isinstance(model, JointDistribution | JointModel)
    responses = Responses.read(X, y, model.names if has_names else names_in(model))
    coupling, copies = None, None
    if has_names:
        responses = responses.in_order(model.names)
        models = [model[name] for name in model.names]
        coupling = Coupling.of(model) if is_given else model.coupling
    else:
        models = models_of(model, responses.names)
        if "cv" in keywords and not has_own_models(model):
            of_model = {k: v for k, v in keywords.items() if k not in _OWN_KEYWORDS}
            groups = with_values({"groups": keywords.get("clusters")})
            copies = SharedCopies(models, responses, of_model | groups, diagnose)

    parts = {}
    predictions: dict[Any, Any] = {}
    for position, (name, own_model) in enumerate(zip(responses.names, models, strict=True)):
        given = model.inputs_of(name, keywords) if isinstance(model, JointModel) else keywords
        own_X, own_y, own = responses.arguments(position, own_model, given)
        own |= {} if copies is None else copies.keywords_for(own_model)
        rows = responses.observed(position)
        if is_given:
            checks.broadcast_length(dist=len(own_model), y=len(responses.Y))
            own_model = own_model.broadcast(len(responses.Y))[rows]
        elif isinstance(model, JointModel):
            own_X = frames.drop_columns(own_X, responses.all_columns)
        store = predictions if len(rows) == len(responses.Y) else None
        with sharing_predictions(store), about_response(name, rows):
            parts[name] = diagnose(own_model, own_X, own_y, **own)
        parts[name]._response = name
    return JointDiagnosis(parts, responses.Y, coupling)


def _joint_tables(parts: Mapping[str, Any], Y: Array, coupling: Coupling | None) -> JointTables:
    """The forecasts that each response's diagnosis judged, joined on the rows that all judged."""
    evidence: dict[str, Evidence] = {n: part._assessment.evidence for n, part in parts.items()}
    weights = np.zeros(Y.shape)
    for j, each in enumerate(evidence.values()):
        weights[~np.isnan(Y[:, j]), j] = each.rows.weights
    is_used = (weights > 0).all(axis=1)
    masks = [is_used[~np.isnan(column)] for column in Y.T]

    def marginals(found: Mapping[str, Evidence]) -> dict[str, Distribution]:
        pairs = zip(found.items(), masks, strict=True)
        return {name: each.dist[mask] for (name, each), mask in pairs}

    judged = marginals(evidence)
    forecasts = {"model": JointDistribution(judged) if coupling is None else coupling.apply(judged)}
    if all(part.before is not None for part in parts.values()):
        before = {name: part.before._assessment.evidence for name, part in parts.items()}
        forecasts = {"before": JointDistribution(marginals(before)), "after": forecasts["model"]}

    dependence = None
    for each, mask in zip(evidence.values(), masks, strict=True):
        if dependence is None and (found := each.dependence) is not None and mask.sum() > 1:
            kept = mask[each.rows.weights > 0]
            groups, time = (None if v is None else v[kept] for v in (found.groups, found.time))
            dependence = found.estimate(found.scores[kept], found.weights[kept], groups, time)
    level = 1 - next(iter(evidence.values())).rows.miss_rate
    rows = np.flatnonzero(is_used)
    return JointTables(forecasts, Y[rows], weights[rows, 0], rows, level, dependence)
