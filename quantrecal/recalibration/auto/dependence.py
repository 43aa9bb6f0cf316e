"""Notice dependence that the user did not declare, and label the rows as if they had."""

from dataclasses import replace
from typing import cast

import numpy as np

from quantrecal.blocks import one_blas_thread
from quantrecal.checks import Array
from quantrecal.dependence.detection import Detected, detect
from quantrecal.dependence.variables import Variable, encoded_variables, frame_variables
from quantrecal.recalibration.auto.blend import learn_blend
from quantrecal.recalibration.auto.known_units import by_unit, learn_known_units
from quantrecal.recalibration.base import Learned
from quantrecal.recalibration.scoring import ScoredSample, score
from quantrecal.sample.encoding import Encoder
from quantrecal.sample.labels import Labels
from quantrecal.sample.splits import Seed


def learn_default(rows: ScoredSample, seed: Seed, n_jobs: int | None) -> Learned:
    with one_blas_thread():
        rows, found = with_found_dependence(rows, seed)
        blend = learn_blend(rows, seed, n_jobs)
        correction = blend.correction
        if found.traits and (units := learn_known_units(rows, _columns_of(found.traits, rows))):
            # Folds that ignore the units validate a correction for further rows of the same ones.
            further = rows.relabelled(groups=None)
            if rows.within_units is not None:
                further = score(further, rows.within_units, seed, literal=False)
            known = learn_blend(further, seed, n_jobs).correction
            correction = by_unit(units, known, correction, rows)
    return Learned(correction, blend.steps, found.findings, rows, blend.residuals, blend.forecast)


def _columns_of(features: tuple[int, ...], rows: ScoredSample) -> Array:
    """The encoded columns of the features at these places."""
    encoder = cast(Encoder, rows.encoder)
    names = [encoder.columns[place].name for place in features]
    return np.flatnonzero([name in names for name in encoder.sources])


def with_found_dependence(rows: ScoredSample, seed: Seed) -> tuple[ScoredSample, Detected]:
    """The rows with the groups or the order that they show, and what was found.

    Rows whose dependence was declared are left as they are.
    """
    if rows.groups is not None or rows.time is not None:
        return rows, Detected()
    order = rows.position.argsort()
    position = rows.position[order]
    features = encoded_variables(rows.features[order], rows.encoder)
    unused = [column[position] for column in frame_variables(rows.unused)]
    # The score of any one y tells nearly all the base's forecasts apart, and orders them.
    base = rows.dist.to_scores(np.full(len(rows), np.median(rows.y)))
    predicted = [Variable("the prediction", base[order])]
    # Rows that were censored at one time are no copies of each other.
    y = np.where(rows.outcome.is_censored, rows.scores, rows.y)
    found = detect(rows.scores[order], y[order], features, predicted, unused)

    places = order.argsort()
    if found.time is not None:
        rows = rows.relabelled(time=found.time[places], time_is_order=True)
    if found.copies is not None:
        rows = _merge_copies(rows, found.copies[places], seed)
    if found.groups is not None:
        codes = found.groups[position.searchsorted(rows.position)]
        is_named = rows.unused is not None or bool(rows.encoder and rows.encoder.named)
        columns = found.unit_columns if is_named else ()
        rows = rows.relabelled(groups=Labels(codes, ()), unit_columns=columns)
    return rows, found


def _merge_copies(rows: ScoredSample, copies: Array, seed: Seed) -> ScoredSample:
    """Each set of copies as its first row, with the weight of all."""
    by_position = rows.position.argsort()
    firsts = by_position[np.unique(copies[by_position], return_index=True)[1]]
    weights = np.bincount(copies, rows.weights)
    merged = replace(rows[firsts], weights=weights / weights.max())
    return score(merged, merged.dist, seed, literal=False)
