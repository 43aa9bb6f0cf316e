"""quantile-forest's quantile regression forests (Meinshausen, 2006)."""

from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from quantrecal.adapters.sklearn.regressor import Regressor
from quantrecal.checks import Array
from quantrecal.frames import Table

#: The forest's distribution is read at these percentiles. Further out it has too few rows.
_PERCENTILES = (2.5, *range(5, 100, 5), 97.5)


class QuantileForest(Regressor):
    @cached_property
    def levels(self) -> list[float]:
        """They include the forest's own defaults, so its `predict` can be read off the forecast."""
        defaults = np.atleast_1d(self.model.default_quantiles).tolist()
        own = {level for level in defaults if isinstance(level, float) and 0 < level < 1}
        levels = own | {percentile / 100 for percentile in _PERCENTILES}
        # Levels that differ by a rounding error would be one knot twice.
        return np.unique(np.round(list(levels), 12)).tolist()

    def as_point(self) -> Self:
        plain = copy(self)
        plain.levels = []
        return plain

    def predict(self, table: Table) -> Array:
        """With no levels, the forest gives its own default."""
        return self.model.predict(table, quantiles=self.levels or None)
