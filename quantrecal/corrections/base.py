"""`Correction`: what fitting returns and files hold."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.records import Record
from quantrecal.sample.row_labels import NO_LABELS, RowLabels


class NewRows(NamedTuple):
    """What is known of the rows to forecast, besides their base distribution."""

    #: Encoded as the calibration rows' were.
    features: Array
    labels: RowLabels = NO_LABELS


@dataclass(frozen=True, eq=False)
class Correction(Record, ABC):
    """Turns base forecasts into recalibrated ones. It knows nothing of how it was learned.

    Every tuning constant that a prediction uses is a field, so that better fitting changes no
    saved forecast.
    """

    @abstractmethod
    def apply(self, dist: Distribution, rows: NewRows, n_jobs: int | None) -> Distribution:
        """The recalibrated `dist`, as a new object."""

    def base_shares(self, dist: Distribution, features: Array) -> Array | float:
        """How far each row is exempt from the majority's correction, from 0 to 1."""
        return 0.0
