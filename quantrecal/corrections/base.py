"""`Correction`: what fitting returns and files hold."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.records import Record


@dataclass(frozen=True, eq=False)
class Correction(Record, ABC):
    """Turns base forecasts into recalibrated ones. It knows nothing of how it was learned.

    Every tuning constant that a prediction uses is a field, so that better fitting changes no
    saved forecast.
    """

    @abstractmethod
    def apply(self, dist: Distribution, features: Array, n_jobs: int | None) -> Distribution:
        """The recalibrated `dist`, as a new object. `features` are encoded, one row for each."""
