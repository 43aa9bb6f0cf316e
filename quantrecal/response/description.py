"""`Description`: all that turns a model's prediction into a distribution of y."""

from dataclasses import dataclass, replace

import numpy as np

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.families.by_name import MEAN_FAMILIES
from quantrecal.distributions.families.normal import Normal
from quantrecal.response.bounds import OPEN, Bounds, check_within
from quantrecal.response.point import DEFAULT_FAMILY, PointPrediction
from quantrecal.response.prediction import Prediction


@dataclass(frozen=True)
class Description:
    """What the user said about the response, and what was learned about it."""

    #: These three make a distribution of a point prediction. No family means the normal.
    family: str | None = None
    dispersion: float | None = None
    power: float | None = None
    bounds: Bounds = OPEN
    #: The range to which predictions are held, so that an inferred family can take any row.
    #: None under the normal family, and under one that the user chose.
    mean_range: tuple[float, float] | None = None
    #: The kind of distribution that the model gives, if it has its own.
    own: str | None = None
    #: Whether `bounds` were found from y, and so give way to an outcome beyond them.
    infers_bounds: bool = False
    #: Whether an outcome has since fallen outside an inferred family. The forecast is then the
    #: normal with that family's mean and variance, so that what was learned still roughly holds.
    left_family: bool = False

    def distribution(self, prediction: Prediction) -> Distribution:
        bounds = self.bounds
        if self.mean_range is not None and isinstance(prediction, PointPrediction):
            kind = MEAN_FAMILIES[self.family or DEFAULT_FAMILY]
            prediction = prediction.held_to(self.mean_range, kind)
            bounds = bounds.inside(*kind.mean_range)
        dist = prediction.distribution(self.family, self.dispersion, self.power)
        if self.left_family:
            return self.bounds.confine(Normal(mean=dist.mean(), sd=dist.std()))
        return bounds.confine(dist)

    def rules_out(self, prediction: Prediction, y: Array) -> Array:
        """A mask of the outcomes that the bounds or an inferred family make impossible."""
        return self.bounds.rules_out(y) | self._outside_family(prediction, y)

    def admitting(self, prediction: Prediction, y: Array, chosen: Array) -> "Description":
        """This description, without whatever was inferred and rules out the `chosen` outcomes."""
        if not self.infers_bounds:
            check_within(y, self.bounds)
        left_family = self.left_family or bool(self._outside_family(prediction, y)[chosen].any())
        return replace(self, bounds=self.bounds.admitting(y[chosen]), left_family=left_family)

    def _outside_family(self, prediction: Prediction, y: Array) -> Array:
        if self.mean_range is None or self.left_family:
            return np.zeros(len(y), dtype=bool)
        dist = replace(self, bounds=OPEN).distribution(prediction)
        low, high = dist.support()
        is_inside = ((low < y) & (y < high)) | (dist.to_scores_below(y) < dist.to_scores(y))
        return ~is_inside | (dist.is_count & (y != np.floor(y)))

    def __str__(self) -> str:
        """The family and the bounds.

        >>> print(Description("tweedie", 2.0, 1.3, Bounds(0.0, None)))
        family=tweedie, power=1.3, bounds=(0, None)
        """
        family = self.family or self.own or (DEFAULT_FAMILY if self.dispersion else "its own")
        family = f"{DEFAULT_FAMILY} with the variance of {family}" if self.left_family else family
        power = "" if self.power is None else f", power={self.power:g}"
        low, high = (end if end is None else f"{end:g}" for end in self.bounds[:2])
        return f"family={family}{power}, bounds=({low}, {high})"
