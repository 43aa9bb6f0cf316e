"""Learn about the response in ways that keep a coverage guarantee exact.

Ranked outcomes must not change the order of the scores, nor which y are possible. So the family
and the bounds are inferred only from other rows, and a ranked y that they rule out is a miss.
"""

from dataclasses import replace

import numpy as np

from quantrecal.distributions.base import Distribution
from quantrecal.distributions.families.by_name import MEAN_FAMILIES
from quantrecal.response.bounds import Bounds
from quantrecal.response.description import Description
from quantrecal.response.point import DEFAULT_FAMILY
from quantrecal.response.prediction import Prediction
from quantrecal.sample.calibration import Sample
from quantrecal.sample.outcome import Outcome

#: Their scores are in the order of y − μ or y / μ, whatever the dispersion.
_SCALE_FAMILIES = ("normal", "gamma", "lognormal")


def dispersion_reorders(given: Description, prediction: Prediction) -> bool:
    """Whether a dispersion is still to be estimated, and could change the order of the scores."""
    if given.dispersion is not None:
        return False
    family = given.family or DEFAULT_FAMILY
    if family not in _SCALE_FAMILIES:
        return family in MEAN_FAMILIES and MEAN_FAMILIES[family].has_dispersion
    # A score that is drawn within an atom, as on a bound, moves with the atom's probability.
    bounds = given.bounds.inside(*MEAN_FAMILIES[family].mean_range)
    return replace(given, dispersion=1.0, bounds=bounds).distribution(prediction).has_atoms


def allow_any_outcome(
    given: Bounds, learned: Description, dist: Distribution, sample: Sample
) -> Sample:
    """`sample`, ready for an inferred support that may rule out rows which played no part in it.

    Such a row is marked, and gets its median in place of y, so that it has a score.
    """
    low, high, reaches_low, reaches_high = learned.bounds
    has_new_family = learned.mean_range is not None
    infers_low = has_new_family or (low, reaches_low) != (given.low, True)
    infers_high = has_new_family or (high, reaches_high) != (given.high, True)
    if not (infers_low or infers_high) or sample.estimation_weights.all():
        return sample
    y = sample.y
    is_fraction = dist.is_count & (y != np.floor(y))
    below = is_fraction | (infers_low & (dist.to_scores(y) == -np.inf))
    above = is_fraction | (infers_high & (dist.to_scores_below(y) == np.inf))
    least = -np.inf if given.low is None else given.low
    greatest = np.inf if given.high is None else given.high
    return replace(
        sample,
        outcome=Outcome.exactly(np.where(below | above, dist.ppf(0.5), y)),
        ruled_out=np.column_stack([below, above]),
        known_support=(least if infers_low else None, greatest if infers_high else None),
    )
