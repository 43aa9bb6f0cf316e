"""How a recalibrator reads a base of draws or quantiles, and how a stream reads a t."""

from dataclasses import dataclass

from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.mixture import Mixture
from quantrecal.distributions.combinators.normal_tails import NormalTails
from quantrecal.distributions.combinators.stacked import Stacked
from quantrecal.distributions.combinators.truncated import Truncated
from quantrecal.distributions.families.empirical import Empirical
from quantrecal.distributions.families.piecewise import Piecewise
from quantrecal.distributions.families.student import StudentT
from quantrecal.distributions.wrapper import Mapped
from quantrecal.records import Record


@dataclass(frozen=True, eq=False)
class BaseForm(Record):
    """What calibration says of a base that a row alone cannot.

    The defaults are how files of format version 1 read them.
    """

    kind = "base_form/1"

    #: Whether draws are rounded to whole numbers.
    is_whole: bool = False
    #: The arguments of `Piecewise.spread_to`.
    least_scale: float = 0.0
    keeps_values: bool = True
    #: Whether a t gets `NormalTails`, since a stream's scores may move anywhere.
    has_normal_tails: bool = False

    def apply(self, dist: Distribution) -> Distribution:
        """`dist` in this form. It is `dist` itself where nothing changes."""
        match dist:
            case Piecewise():
                spread = dist.spread_to(self.least_scale, self.keeps_values)
                return spread.rounded(self.is_whole) if isinstance(spread, Empirical) else spread
            case StudentT() if self.has_normal_tails:
                return NormalTails(dist)
            case Mapped() if changed := self._changed([dist.base]):
                return dist.around(changed[0])
            case Truncated() if changed := self._changed([dist.base]):
                return Truncated(changed[0], dist.low, dist.high)
            case Stacked() if changed := self._changed(list(dist.parts)):
                return Stacked(changed, dist.part, dist.position)
            case Mixture() if changed := self._changed(dist.components):
                return Mixture(changed, dist.weights.T)
        return dist

    def _changed(self, parts: list[Distribution]) -> list[Distribution]:
        """The `parts` in this form, or none if they all have it."""
        formed = [self.apply(part) for part in parts]
        return [] if all(new is old for new, old in zip(formed, parts, strict=True)) else formed
