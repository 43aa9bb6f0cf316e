"""quantile-forest's quantile regression forests (Meinshausen, 2006)."""

from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from quantrecal.adapters.losses import CENTRE, Loss
from quantrecal.adapters.sklearn.regressor import Regressor
from quantrecal.checks import Array
from quantrecal.frames import Table

#: The forest's distribution is read at these percentiles. Further out it has too few rows.
_PERCENTILES = (2.5, *range(5, 100, 5), 97.5)


class QuantileForest(Regressor):
    @cached_property
    def loss(self) -> Loss:
        """The levels include the forest's defaults, so the forecast holds its own `predict`."""
        defaults = np.atleast_1d(self.model.default_quantiles).tolist()
        own = {level for level in defaults if isinstance(level, float) and 0 < level < 1}
        levels = own | {percentile / 100 for percentile in _PERCENTILES}
        # Levels that differ by a rounding error would be one knot twice.
        return Loss(levels=tuple(np.unique(np.round(list(levels), 12)).tolist()))

    def as_point(self) -> Self:
        regressor = copy(self)
        regressor.loss = CENTRE
        return regressor

    def predict(self, table: Table) -> Array:
        """With no levels, the forest gives its own default."""
        return self.model.predict(table, quantiles=list(self.loss.levels) or None)
