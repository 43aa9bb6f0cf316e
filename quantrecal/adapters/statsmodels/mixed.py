"""Linear mixed models, for new groups and for those that the fit knows."""

from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from quantrecal import frames
from quantrecal.adapters.base import Forecast, Model
from quantrecal.adapters.statsmodels.regression import Inputs, Regression
from quantrecal.adapters.statsmodels.second_design import SecondDesign, UntracedColumnError
from quantrecal.adapters.statsmodels.training import has_formula
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.families.normal import Normal
from quantrecal.frames import Table
from quantrecal.sample.encoding import level_text
from quantrecal.sample.labels import read_labels

#: A column of numbers is taken for the groups if its labels and the fit's overlap this much.
_SAME_LABELS = 0.8


class MixedAdapter(Regression):
    """A known group gets its predicted effects (BLUPs), and their conditional variance.

    Any other row gets the fixed effects, as in statsmodels' own prediction, with their error and
    the random effects' whole variance. So does a known group under variance components, whose
    levels the fit does not keep. The second matrix is that of the random effects.
    """

    optional_labels = ("groups",)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.second = SecondDesign(model.model, "exog_re", _random_columns(model.model))
        self.labels = {"groups": self.groups}

    def _read_estimates(self, fit: Model) -> None:
        self.params = np.asarray(fit.fe_params)
        self.covariance = linalg.block_diag(np.asarray(fit.cov_re), np.diag(fit.vcomp))
        self.fixed_covariance = np.asarray(fit.cov_params())[: fit.k_fe, : fit.k_fe]
        # A copy must not keep the effects that another fit predicted.
        vars(self).pop("_predicted", None)
        known = fit.model.group_labels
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

    def _read_groups(self) -> str | None:
        """With `missing="drop"` the fit loses the column, but its random intercept has the name."""
        model = self.model.model
        if (name := super()._read_groups()) or not (has_formula(model) and model.k_re):
            return name
        name = model.data.exog_re_names[0]
        is_intercept = (model.exog_re[:, 0] == 1).all()
        # statsmodels' word for groups that were given as values is "Group".
        return name if is_intercept and name != "Group" else None

    def default_groups(self, X: Table) -> Array | str | None:
        """If a formula's fit has no name for its groups, their column is known by its labels."""
        frame, model = frames.as_pandas(X), self.model.model
        if self.groups is not None or frame is None or not has_formula(model):
            return super().default_groups(X)
        unused = frame.drop(columns=frames.column_names(model.data.frame), errors="ignore")
        overlaps = {name: self._overlap(column) for name, column in unused.items()}
        possible = [name for name, overlap in overlaps.items() if overlap > 0]
        clear = [name for name in possible if overlaps[name] >= _SAME_LABELS]
        if possible and len(clear) != 1:
            raise ValueError(
                "groups is needed, since this fit did not keep the name of its groups' column. "
                f"Its labels are found in the columns {possible} of X."
            )
        return str(clear[0]) if clear else None

    def _overlap(self, column: pd.Series) -> float:
        """Jaccard's index of a column's labels and the fit's. Shared text is no accident."""
        labels = set(map(level_text, column.dropna()))
        known = set(map(level_text, self.model.model.group_labels))
        is_text = isinstance(self.model.model.group_labels[0], str)
        return float(bool(labels & known)) if is_text else len(labels & known) / len(labels | known)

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
