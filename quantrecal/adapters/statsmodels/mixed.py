"""Linear mixed models, for new groups and for those that the fit knows."""

from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from quantrecal.adapters.base import Forecast, Model
from quantrecal.adapters.statsmodels.regression import Inputs, Regression
from quantrecal.adapters.statsmodels.second_design import SecondDesign, UntracedColumnError
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.families.normal import Normal
from quantrecal.frames import Table
from quantrecal.sample.labels import read_labels


class MixedAdapter(Regression):
    """A known group gets its predicted effects (BLUPs), and their conditional variance.

    Any other row gets the fixed effects, as in statsmodels' own prediction, with their error and
    the random effects' whole variance. So does a known group under variance components, whose
    levels the fit does not keep. The second matrix is that of the random effects.
    """

    optional_labels = ("groups",)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.params = np.asarray(model.fe_params)
        self.second = SecondDesign(model.model, "exog_re", _random_columns(model.model))
        self.covariance = linalg.block_diag(np.asarray(model.cov_re), np.diag(model.vcomp))
        self.fixed_covariance = np.asarray(model.cov_params())[: model.k_fe, : model.k_fe]
        self.labels = {"groups": self.groups}
        known = model.model.group_labels
        codes, names = read_labels("groups", known, len(known))
        self.known = pd.Index(np.array(names)[codes])

    def forecast(self, X: Table, **inputs: Array) -> Forecast:
        matrix, covariates = self._read(X)
        mean, variance = self._marginal(matrix)
        places = np.full(len(matrix), -1)
        if "groups" in inputs:
            places = self.known.get_indexer(inputs["groups"])
        is_known = places >= 0
        if is_known.any() and not self.model.model.k_vc:
            _, random = self._split(matrix[is_known])
            effects, covariances = (each[places[is_known]] for each in self._predicted)
            mean[is_known] += np.einsum("rj,rj->r", random, effects)
            variance[is_known] = np.einsum("ri,rij,rj->r", random, covariances, random)
        return Forecast(self._normal(mean, variance), covariates, is_known)

    def for_new_groups(self) -> Self:
        adapter = copy(self)
        adapter.known = self.known[:0]
        return adapter

    def was_trained_on(self, X: Table, y: Array, forecast: Forecast) -> bool:
        # Training rows may come without their groups.
        return super().was_trained_on(X, y, self.forecast(X))

    @cached_property
    def _predicted(self) -> tuple[Array, Array]:
        """The conditional mean and covariance of each known group's effects."""
        model, scale = self.model.model, self.model.scale
        residuals = model.endog - model.exog @ self.params
        # statsmodels' own `random_effects` inverts the covariance, which is often singular.
        groups = (model.row_indices[group] for group in model.group_labels)
        parts = [(model.exog_re[rows], residuals[rows]) for rows in groups]
        information = np.array([design.T @ design for design, _ in parts]) / scale
        scores = np.array([design.T @ residual for design, residual in parts]) / scale
        shrinkage = np.eye(model.k_re) + self.covariance @ information
        covariances = np.linalg.solve(shrinkage, self.covariance[None])
        return np.einsum("gij,gj->gi", covariances, scores), covariances

    def _base(self, matrix: Array, inputs: Inputs) -> Distribution:
        return self._normal(*self._marginal(matrix))

    def _marginal(self, matrix: Array) -> tuple[Array, Array]:
        """A new group's mean, and its variance apart from the residual's."""
        fixed, random = self._split(matrix)
        of_effects = np.einsum("rj,rj->r", random @ self.covariance, random)
        of_mean = np.einsum("rj,rj->r", fixed @ self.fixed_covariance, fixed)
        # At a variance of zero, the fit's Hessian may not be definite.
        return fixed @ self.params, of_effects + np.fmax(of_mean, 0)

    def _normal(self, mean: Array, variance: Array) -> Distribution:
        return self.transform.restore(Normal(mean=mean, sd=np.sqrt(self.model.scale + variance)))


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
