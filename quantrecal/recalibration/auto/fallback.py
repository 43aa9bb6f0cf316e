"""Learn a correction that holds for unfamiliar rows, and how soon to give way to it."""

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.candidates import rank_table
from quantrecal.corrections.blend.fallback import Fallback, give_way
from quantrecal.corrections.blend.familiarity import Familiarity, project, ramp
from quantrecal.corrections.blend.known_values import KnownReader
from quantrecal.recalibration.auto.along_prediction import learn_along_prediction
from quantrecal.recalibration.auto.candidates import RANK_GRID, CrossFit
from quantrecal.recalibration.auto.isolation import Isolation, learn_projection, share_of_twins
from quantrecal.recalibration.auto.known_values import forgive_if_costly, learn_known_values
from quantrecal.recalibration.auto.stagewise import learn_finish
from quantrecal.recalibration.neighbor_count import pinball_loss
from quantrecal.sample.calibration import Sample
from quantrecal.sample.splits import FEWEST_CLUSTERS, evenly_spaced

#: The share of the loss that falling back may cost rows that are just like the calibration rows,
#: if twins share their whole error. The less they share, the less is at stake, and is spent.
_BUDGET = 0.007
#: Where doubt may begin, as quantiles of the calibration rows' own isolation. The first that keeps
#: within the budget is taken.
_ONSETS = [0.5, 0.6, 0.7, 0.8, 0.87, 0.92, 0.95, 0.98, 0.99, 0.997, 1]
#: In spacings. Where most rows have twins, any real distance is further than this.
_LEAST_ONSET = 0.05
#: Doubt is complete at this many times its onset, plus this many times the median isolation. A
#: long ramp lets doubt begin early within the budget.
_RAMP, _RAMP_IN_MEDIANS = 3, 5
#: The tails give way before the centre does, as a mixture's would.
_TAIL_HASTE = 0.5
#: Enough rows for so plain a correction, and to tell what it costs.
_MOST_ROWS = 5000


def learn_fallback(
    fit: CrossFit, levels: Array, knots: Array, n_jobs: int | None
) -> Fallback | None:
    """`knots` are the flexible correction's, out of fold. None if it relies on no feature."""
    rows, folds = fit.rows, None if fit.rows.clusters is None else fit.folds
    features, reliance = learn_known_values(fit.features, fit.table, folds)
    if not features:
        return None
    coordinates = KnownReader([each.known for each in features]).read(fit.table)[0]
    projection = learn_projection(coordinates, reliance, n_jobs)
    points = project(coordinates, projection)
    isolation = Isolation.measure(points, folds, n_jobs)

    some = _enough_rows(rows)
    rows, knots, own = rows[some], knots[:, some], isolation.own[some]
    prediction = fit.model.inputs.prediction(fit.base.take(some))
    quantiles = np.quantile(prediction, RANK_GRID, method="nearest")
    ranks = np.interp(prediction, *rank_table(quantiles))
    local = learn_along_prediction(ranks, rows, points[some], levels, n_jobs)
    finish, safe, _ = learn_finish(local.knots, rows, levels)
    powers = 1 / (1 + _TAIL_HASTE * abs(levels))
    least_loss = pinball_loss(rows.scores, levels, knots) @ rows.weights

    def cost(doubt: Array) -> float:
        losses = pinball_loss(rows.scores, levels, give_way(knots, safe, doubt, powers))
        return float(losses @ rows.weights / least_loss - 1)

    budget = _BUDGET * share_of_twins(points, fit.rows.scores, isolation, n_jobs)
    onsets = np.quantile(isolation.own, _ONSETS).clip(min=_LEAST_ONSET).tolist()
    ramps = [(at, _RAMP * at + _RAMP_IN_MEDIANS * float(np.median(own))) for at in onsets]
    usual, strange = next((ends for ends in ramps if cost(ramp(own, *ends)) <= budget), ramps[-1])
    full_cost = cost(np.ones(len(rows)))
    known = tuple(forgive_if_costly(each, full_cost) for each in features)
    spacing = isolation.spacing.astype(np.float32)
    familiarity = Familiarity(known, projection, isolation.points, spacing, usual, strange)
    return Fallback(familiarity, quantiles, local.table, finish, powers)


def _enough_rows(rows: Sample) -> Array:
    """A systematic sample. If huge groups crowd out the others, each of those adds one row."""
    some = evenly_spaced(len(rows), _MOST_ROWS)
    if rows.clusters is None or len(np.unique(rows.clusters[some])) >= FEWEST_CLUSTERS:
        return some
    return np.union1d(some, np.unique(rows.clusters, return_index=True)[1])
