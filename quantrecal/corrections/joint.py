"""What joins the recalibrated forecasts of several responses."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self, cast

from quantrecal.corrections.guaranteed import Guaranteed, Ranking
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.joint import JointDistribution
from quantrecal.distributions.response_copula import ResponseCopula
from quantrecal.records import Record


@dataclass(frozen=True, eq=False)
class Coupling(Record):
    """The responses' copula, and under a guarantee the ranks that give their box."""

    kind = "coupling/1"

    copula: ResponseCopula
    #: Held-out rows' largest absolute scores, for each stratum of the first response.
    rankings: tuple[Ranking, ...] = ()

    @classmethod
    def of(cls, joint: JointDistribution) -> Self:
        """What joins the responses of this forecast."""
        if not joint.conformal:
            return cls(joint.copula)
        return cls(joint.copula, tuple(cast(Guaranteed, joint.conformal[0]).rankings))

    def apply(self, marginals: Mapping[str, Distribution]) -> JointDistribution:
        joint = JointDistribution(marginals, self.copula)
        if self.rankings:
            parts = cast(tuple[Guaranteed, ...], joint.marginals)
            rankings = [_Symmetric(each.scores, each.shares) for each in self.rankings]
            joint.conformal = tuple(
                Guaranteed(each.base, each.ranked, rankings, parts[0].strata, each.known_support)
                for each in parts
            )
        return joint


class _Symmetric(Ranking):
    """A ranking of absolute scores, whose one upper end gives both ends."""

    def ends(self, below: float, above: float) -> tuple[float, float]:
        end = super().ends(0, above)[1]
        return -end, end
