"""`Description`: all that turns a model's prediction into a distribution of y."""

from dataclasses import dataclass, replace

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.families.by_name import MEAN_FAMILIES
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

    def admitting(self, y: Array) -> "Description":
        """This description, with bounds that allow the outcomes y, if the user's own do."""
        if not self.infers_bounds:
            check_within(y, self.bounds)
        return replace(self, bounds=self.bounds.admitting(y))

    def distribution(self, prediction: Prediction) -> Distribution:
        bounds = self.bounds
        if self.mean_range is not None and isinstance(prediction, PointPrediction):
            kind = MEAN_FAMILIES[self.family or DEFAULT_FAMILY]
            prediction = prediction.held_to(self.mean_range, kind)
            bounds = bounds.inside(*kind.mean_range)
        return bounds.confine(prediction.distribution(self.family, self.dispersion, self.power))

    def __str__(self) -> str:
        """The family and the bounds.

        >>> print(Description("tweedie", 2.0, 1.3, Bounds(0.0, None)))
        family=tweedie, power=1.3, bounds=(0, None)
        """
        family = self.family or self.own or (DEFAULT_FAMILY if self.dispersion else "its own")
        power = "" if self.power is None else f", power={self.power:g}"
        low, high = (end if end is None else f"{end:g}" for end in self.bounds[:2])
        return f"family={family}{power}, bounds=({low}, {high})"
