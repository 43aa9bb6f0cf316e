"""Learn the one distribution that a candidate's residuals have in all rows."""

from typing import NamedTuple

from quantrecal.checks import Array
from quantrecal.corrections.blend.candidates import Candidate
from quantrecal.recalibration.pooling import global_knots, predictive_quantiles
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.splits import Folds


class Proposal(NamedTuple):
    """A candidate, ready to be validated."""

    #: As a `Part` holds them.
    residuals: Array | None
    #: What it gives each row when that is left out.
    knots: Array
    #: How many rows it looks at, if it is local.
    neighbours: int | None = None


def propose(candidate: Candidate, rows: ScoredSample, levels: Array) -> Proposal:
    residuals, folds = (rows.scores - candidate.location) / candidate.scale, Folds.deal(rows)

    def without(fold: int, _: Array) -> Array:
        train = folds.training(fold)
        return global_knots(residuals[train], rows.weights[train], levels)

    knots = candidate.location + candidate.scale * folds.predict(without)
    return Proposal(predictive_quantiles(residuals, rows, levels), knots)
