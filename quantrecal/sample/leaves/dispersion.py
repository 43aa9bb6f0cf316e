"""The statistical test: do the leaves' sums of residuals vary less than chance allows?

Rows that the model never saw are independent of it, so a leaf's sum has at least the variance of
its terms. The ratio of the two is the dispersion. It is 1 or more for fresh rows, 0 for the
training rows, and between for a part of them. It needs no small leaves and no exact arithmetic.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from quantrecal.checks import Array
from quantrecal.sample.leaves.losses import Loss
from quantrecal.sample.leaves.trees import Equations

#: More leaves than this add cost, and no power that is needed.
_MOST_LEAVES = 600
#: A dispersion above this is no evidence, however many leaves there are.
_MOST_DISPERSION = 0.7
#: Sums of discrete outcomes can be exactly zero by chance, so a lower one counts as this.
_LEAST_DISPERSION = 0.1
#: How much more the residuals' sums may vary than the covers. Missing and extra rows disturb
#: both alike, but the same X with fresh outcomes disturbs only the residuals.
_BEYOND_COVERS = 1.6


@dataclass(frozen=True)
class _Sums:
    """One sum for each leaf, standardised, and less its regression on what the model keeps."""

    scales: Array
    #: An orthonormal basis of the regressors.
    basis: Array
    variances: Array
    errors: Array

    @classmethod
    def of(cls, sums: Array, variances: Array, sizes: Array, regressors: Array) -> "_Sums":
        # A leaf's own variance bounds an outlier's influence, and the typical one keeps it stable.
        typical = np.median((variances / sizes)[variances > 0])
        scales = 1 / np.sqrt(variances + typical * sizes)
        basis, _ = np.linalg.qr(regressors * scales[:, None])
        errors = sums * scales - basis @ (basis.T @ (sums * scales))
        return cls(scales, basis, variances * scales**2, errors)

    def rough_dispersion(self) -> float:
        """The dispersion if the regression took up none of the variance."""
        return float(self.errors @ self.errors / self.variances.sum())

    def dispersion(self, terms: sparse.csr_array) -> tuple[float, float]:
        """The dispersion and Satterthwaite's degrees of freedom, given leaves by rows of terms.

        Leaves of different trees share rows, so there are fewer degrees of freedom than leaves.
        """
        covariance = (terms @ terms.T).toarray() * np.outer(self.scales, self.scales)
        covariance -= self.basis @ (self.basis.T @ covariance)
        covariance -= (covariance @ self.basis) @ self.basis.T
        expected = np.trace(covariance)
        return self.errors @ self.errors / expected, expected**2 / np.sum(covariance**2)


def chance_of_agreeing(trees: list[Equations], loss: Loss, slack: float) -> float:
    """The p-value of the residuals' dispersion, or 1 if only X seems to have been seen before.

    `slack` is the dispersion that the training rows themselves may have.
    """
    kept = _usable_leaves(trees)

    def by_leaf(values: list[Array]) -> Array:
        return np.concatenate(values)[kept]

    def totals(terms: list[Array]) -> Array:
        return by_leaf([tree.total(each) for tree, each in zip(trees, terms, strict=True)])

    noise = [_within_leaves(tree) for tree in trees]
    variances = totals([each**2 for each in noise])
    sums = totals([tree.residuals for tree in trees]) - by_leaf([tree.targets for tree in trees])
    if not variances.any() or not np.isfinite(sums + variances).all():
        return 1.0
    sizes = totals([tree.hessians for tree in trees])
    covers = by_leaf([tree.covers for tree in trees])
    steps = by_leaf([tree.steps for tree in trees])
    # These absorb a wrong learning rate or penalty, which a model from a file may have forgotten.
    regressors = np.column_stack([sizes * steps, sizes * steps / covers, np.sign(steps)])
    residuals = _Sums.of(sums, variances, sizes, regressors)
    if residuals.rough_dispersion() > _MOST_DISPERSION:
        return 1.0

    allowed = slack
    if loss.steady_hessian:
        weights = [tree.weights for tree in trees]
        weight_variances = totals([each**2 for each in weights])
        of_covers = _Sums.of(totals(weights), weight_variances, sizes, covers[:, None])
        allowed += _BEYOND_COVERS * of_covers.rough_dispersion()
    dispersion, freedom = residuals.dispersion(_leaves_by_rows(trees, noise)[kept])
    if not 0 <= dispersion <= min(_MOST_DISPERSION, allowed):
        return 1.0
    return float(special.chdtr(freedom, freedom * max(dispersion, _LEAST_DISPERSION)))


def _usable_leaves(trees: list[Equations]) -> Array:
    """Positions among all the trees' leaves. A variance takes two rows."""
    usable = [(tree.rows >= 2) & (tree.covers > 0) & (tree.steps != 0) for tree in trees]
    positions = np.flatnonzero(np.concatenate(usable))
    return positions[:: 1 + len(positions) // _MOST_LEAVES]


def _within_leaves(tree: Equations) -> Array:
    """The residuals around their leaf's mean, with Bessel's correction and no rounding noise."""
    means = tree.total(tree.residuals) / tree.total(tree.hessians)
    centred = tree.residuals - tree.hessians * means[tree.leaves]
    correction = np.sqrt(tree.rows / np.maximum(tree.rows - 1, 1))
    return np.where(np.abs(centred) > tree.rounding, centred * correction[tree.leaves], 0)


def _leaves_by_rows(trees: list[Equations], terms: list[Array]) -> sparse.csr_array:
    blocks = [
        sparse.csr_array((each, (tree.leaves, np.arange(len(each)))))
        for tree, each in zip(trees, terms, strict=True)
    ]
    return sparse.vstack(blocks, format="csr")
