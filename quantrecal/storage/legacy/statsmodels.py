"""statsmodels' fits as formats 1 and 2 read them, where that differs from today."""

import numpy as np

from quantrecal.adapters.base import Adapter, Model
from quantrecal.adapters.statsmodels import results
from quantrecal.adapters.statsmodels.glm import GamAdapter, GLMAdapter
from quantrecal.adapters.statsmodels.mixed import MixedAdapter
from quantrecal.adapters.statsmodels.point import PointAdapter
from quantrecal.adapters.statsmodels.regression import Regression
from quantrecal.checks import Array


class _GLM(GLMAdapter):
    """A rate was a point prediction, and so was a GEE's proportion with its trials as weights."""

    def _read_denominators(self, glm: Model) -> Array | None:
        if not self.binomial:
            return None
        if hasattr(glm, "cov_struct") and np.all(glm.n_trials == 1) and np.any(glm.endog % 1):
            return None
        return super()._read_denominators(glm)


class _Gam(_GLM, GamAdapter):
    pass


class _Mixed(MixedAdapter):
    """A fit with `missing="drop"` had lost the name of its groups' column."""

    _read_groups = Regression._read_groups


_EARLIER: dict[type, type[Regression]] = {GLMAdapter: _GLM, GamAdapter: _Gam, MixedAdapter: _Mixed}


def read_statsmodels(fit: Model) -> Adapter:
    kind = type(results.read_statsmodels(fit))
    return PointAdapter(fit) if results.is_penalised(fit) else _EARLIER.get(kind, kind)(fit)
