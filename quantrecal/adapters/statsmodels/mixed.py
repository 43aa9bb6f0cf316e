"""Linear mixed models, for new groups or for those that the fit knows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from quantrecal.adapters.base import Forecast, Model
from quantrecal.adapters.statsmodels.regression import NEUTRAL, Inputs, Regression
from quantrecal.adapters.statsmodels.second_design import SecondDesign, UntracedColumnError
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.families.normal import Normal
from quantrecal.frames import Table
from quantrecal.sample.labels import read_labels


class MixedAdapter(Regression):
    """Every row as one of a new group: the fixed effects, and the random effects' variance.

    That is statsmodels' own prediction. The variance includes the fixed effects' own error, which
    calibration on the fit's groups cannot show. The second matrix is that of the random effects.
    """

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.params = np.asarray(model.fe_params)
        self.second = SecondDesign(model.model, "exog_re", _random_columns(model.model))
        self.covariance = linalg.block_diag(np.asarray(model.cov_re), np.diag(model.vcomp))
        self.fixed_covariance = np.asarray(model.cov_params())[: model.k_fe, : model.k_fe]

    def _base(self, matrix: Array, inputs: Inputs) -> Distribution:
        fixed, random = self._split(matrix)
        of_effects = np.einsum("rj,rj->r", random @ self.covariance, random)
        of_mean = np.einsum("rj,rj->r", fixed @ self.fixed_covariance, fixed)
        # At a variance of zero, the fit's Hessian may not be definite.
        return self._normal(fixed @ self.params, of_effects + np.fmax(of_mean, 0))

    def _normal(self, mean: Array, of_effects: Array) -> Distribution:
        return self.transform.restore(Normal(mean=mean, sd=np.sqrt(self.model.scale + of_effects)))


@dataclass(frozen=True, kw_only=True)
class _Conditional(Forecast):
    #: The forecast for new groups, by which training rows are recognised.
    marginal: Forecast


class KnownGroupsAdapter(MixedAdapter):
    """A known group gets its predicted effects (BLUPs), and their conditional variance.

    A new group is refused: what calibration learns of errors within groups does not hold for it.
    """

    def __init__(self, model: Model) -> None:
        if model.model.k_vc:
            raise ValueError(
                "random_effects=True cannot be used with variance components, whose levels the fit "
                "does not keep. Leave it out."
            )
        super().__init__(model)
        self.labels = {"groups": self.groups}
        known = model.model.group_labels
        codes, names = read_labels("groups", known, len(known))
        self.known = pd.Index(np.array(names)[codes])
        self.effects = np.array([model.random_effects[group] for group in known])
        self.covariances = np.array([model.random_effects_cov[group] for group in known])

    def forecast(self, X: Table, **inputs: Array) -> Forecast:
        matrix, covariates = self._read(X)
        fixed, random = self._split(matrix)
        places = self.known.get_indexer(inputs["groups"])
        if len(new := np.flatnonzero(places < 0)):
            raise ValueError(
                f"With random_effects=True every group must be one of the fit's, but row {new[0]} "
                f"has {str(inputs['groups'][new[0]])!r}. For new groups, recalibrate without it."
            )
        mean = fixed @ self.params + np.einsum("rj,rj->r", random, self.effects[places])
        of_effects = np.einsum("ri,rij,rj->r", random, self.covariances[places], random)
        marginal = Forecast(self._base(matrix, NEUTRAL))
        return _Conditional(self._normal(mean, of_effects), covariates, marginal=marginal)

    def was_trained_on(self, X: Table, y: Array, forecast: Forecast) -> bool:
        assert isinstance(forecast, _Conditional)
        return super().was_trained_on(X, y, forecast.marginal)


def _random_columns(model: Model) -> pd.DataFrame:
    """The random effects' training matrix, with one more column for each variance component.

    A component's effects are independent with one variance, so a row that has only one of them
    needs only its multiplier.
    """
    given = pd.DataFrame(model.data.exog_re if model.k_re else None).reset_index(drop=True)
    components = np.empty((len(model.endog), model.k_vc))
    for j, blocks in enumerate(model.exog_vc.mats):
        for group, block in zip(model.group_labels, blocks, strict=True):
            block = block.toarray() if sparse.issparse(block) else block
            if (np.count_nonzero(block, axis=1) > 1).any():
                raise UntracedColumnError("A variance component has several effects in one row.")
            components[model.row_indices[group], j] = block.sum(axis=1)
    return pd.concat([given, pd.DataFrame(components)], axis=1)
