"""SciPy's frozen distributions and random variables as `Distribution`s."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import stats
from scipy.special import ndtr, ndtri, ndtri_exp

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Rows
from quantrecal.distributions.families.counts import Binomial, NegativeBinomial, Poisson
from quantrecal.distributions.families.gamma import Gamma
from quantrecal.distributions.families.inverse_gaussian import InverseGaussian
from quantrecal.distributions.families.lognormal import LogNormal
from quantrecal.distributions.families.normal import Normal
from quantrecal.distributions.families.student import StudentT
from quantrecal.distributions.family import Family
from quantrecal.distributions.numerics.batch import Support
from quantrecal.distributions.numerics.from_cdf import invert_scores
from quantrecal.distributions.numerics.normal_scores import SCORE_FUZZ

#: Our own families are faster, and stay exact further into the tails.
_SHIFTABLE: dict[type, Callable[..., Distribution]] = {
    type(stats.norm): lambda loc, scale: Normal(mean=loc, sd=scale),
    type(stats.t): StudentT,
}
_FROM_ZERO: dict[type, Callable[..., Distribution]] = {
    type(stats.gamma): lambda a, scale: Gamma(mean=a * scale, shape=a),
    type(stats.expon): lambda scale: Gamma(mean=scale, shape=1),
    type(stats.chi2): lambda df, scale: Gamma(mean=df * scale, shape=df / 2),
    type(stats.lognorm): lambda s, scale: LogNormal(meanlog=np.log(scale), sdlog=s),
    type(stats.invgauss): lambda mu, scale: InverseGaussian(mean=mu * scale, dispersion=1 / scale),
    type(stats.poisson): lambda mu: Poisson(mean=mu),
    type(stats.nbinom): lambda n, p: NegativeBinomial(mean=n * (1 - p) / p, size=n),
    type(stats.binom): lambda n, p: Binomial(trials=n, prob=p),
    type(stats.bernoulli): lambda p: Binomial(trials=1, prob=p),
}


def from_scipy(obj: Any) -> Distribution | None:
    """`obj` as a `Distribution`, or None if it is none of SciPy's."""
    generators = stats.rv_continuous | stats.rv_discrete
    if isinstance(obj, generators) and not obj.numargs:
        obj = obj()
    if isinstance(getattr(obj, "dist", None), generators):
        frozen = Frozen(obj)
        kind, params = type(obj.dist), frozen.params
        if kind in _SHIFTABLE:
            return _SHIFTABLE[kind](**params)
        if kind in _FROM_ZERO and not params.pop("loc").any():
            return _FROM_ZERO[kind](**params)
        return frozen
    if isinstance(obj, stats.Normal):
        return Normal(mean=obj.mu, sd=obj.sigma)
    return RandomVariable(obj) if hasattr(obj, "iccdf") and not isinstance(obj, type) else None


class _SciPy(Family):
    """What SciPy's two interfaces share. Methods go by the frozen distributions' names."""

    def __init__(self, source: Any, is_count: bool, params: dict[str, Any]) -> None:
        super().__init__(**{name: checks.column(name, v) for name, v in params.items()})
        self._source, self.is_count, self.has_atoms = source, is_count, is_count
        invalid = np.isnan(np.atleast_1d(self.support()[0]))
        if invalid.any():
            row = int(invalid.argmax())
            found = ", ".join(f"{name}={v[row]:g}" for name, v in self.params.items())
            raise ValueError(
                f"dist must have parameters that SciPy allows, but row {row} has {found}."
            )

    @abstractmethod
    def _call(self, method: str, *values: Array) -> Any: ...

    def take(self, rows: Rows) -> Self:
        part = super().take(rows)
        part._source, part.is_count, part.has_atoms = self._source, self.is_count, self.has_atoms
        return part

    def support(self) -> Support:
        low, high = self._call("support")
        return np.asarray(low, dtype=np.float64), np.asarray(high, dtype=np.float64)

    @np.errstate(all="ignore")
    def to_scores(self, y: Array) -> Array:
        y = self._on_grid(np.floor(y) if self.is_count else y)
        z = ndtri(self._call("cdf", y))
        if (high := z > 3).any():
            z[high] = -ndtri(self._where(high, "sf", y))
        least, greatest = self.support()
        for sign, method in ((1, "logcdf"), (-1, "logsf")):
            if (lost := (sign * z < -37) & (least <= y) & (y < greatest) & np.isfinite(y)).any():
                z[lost] = sign * ndtri_exp(self._where(lost, method, y))
        return z

    @np.errstate(all="ignore")
    def from_scores(self, z: Array) -> Array:
        z = self._on_grid(z - SCORE_FUZZ if self.is_count else z)
        y = np.where(z > 0, *self.support()[::-1])
        # Beyond this, many of SciPy's quantile functions fail while its cdfs still hold.
        far, tail = abs(z) > 7.5, ndtr(-abs(z))
        for method, side in (("ppf", ~far & (z <= 0)), ("isf", ~far & (z > 0))):
            if side.any():
                y[side] = self._where(side, method, tail)
        if (far := far & np.isfinite(z)).any():
            y[far] = invert_scores(self._rows_of(far), z[far])
        return y

    @np.errstate(all="ignore")
    def log_density(self, y: Array) -> Array:
        density = self._call("logpmf" if self.is_count else "logpdf", self._on_grid(y))
        return np.where(np.isfinite(y), density, -np.inf)

    def moments(self) -> tuple[Array, Array]:
        return self._call("mean"), self._call("var")

    def _on_grid(self, values: Array) -> Array:
        return np.broadcast_to(values, np.broadcast_shapes(np.shape(values), (len(self),)))

    def _rows_of(self, chosen: Array) -> Self:
        """A batch with a row for each chosen place on a grid."""
        return self.take(chosen.nonzero()[-1])

    def _where(self, chosen: Array, method: str, values: Array) -> Array:
        return self._rows_of(chosen)._call(method, values[chosen])


class Frozen(_SciPy):
    """A frozen distribution, such as `scipy.stats.weibull_min(2, scale=scales)`."""

    def __init__(self, frozen: Any) -> None:
        generator = frozen.dist
        discrete = isinstance(generator, stats.rv_discrete)
        defaults = {"loc": 0} if discrete else {"loc": 0, "scale": 1}
        names = [*(generator.shapes or "").replace(",", " ").split(), *defaults]
        params = defaults | dict(zip(names, frozen.args, strict=False)) | frozen.kwds
        if discrete:
            points = np.append(params["loc"], getattr(generator, "xk", 0))
            if (points != np.floor(points)).any():
                raise ValueError("dist is discrete, so its values must be whole numbers.")
        super().__init__(generator, discrete, params)
        if np.size(frozen.support()[0]) != len(self):
            raise ValueError("dist must have parameters with one value a row, not a vector a row.")

    def _call(self, method: str, *values: Array) -> Any:
        return getattr(self._source, method)(*values, **vars(self._par))

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return self._source.rvs(size=(size, len(self)), random_state=rng, **vars(self._par)).T


class RandomVariable(_SciPy):
    """One of SciPy's newer objects, such as `scipy.stats.Uniform(a=0, b=ends)`."""

    def __init__(self, variable: Any) -> None:
        discrete = any(kind.__name__ == "DiscreteDistribution" for kind in type(variable).__mro__)
        params = getattr(variable, "_original_parameters", {})
        super().__init__(variable, discrete, params)

    def _call(self, method: str, *values: Array) -> Any:
        variable = self._source
        if params := vars(self._par):
            # SciPy has no public way to select rows.
            variable = _clone(variable)
            variable._update_parameters(**params)
        renamed = {
            "sf": "ccdf",
            "logsf": "logccdf",
            "ppf": "icdf",
            "isf": "iccdf",
            "var": "variance",
        }
        return getattr(variable, renamed.get(method, method))(*values)


def _clone(variable: Any) -> Any:
    """A copy that shares no cache with `variable`. `copy` would make a Normal a standard one."""
    clone = object.__new__(type(variable))
    vars(clone).update(vars(variable), _original_parameters=dict(variable._original_parameters))
    if hasattr(variable, "_dist"):
        clone._dist = _clone(variable._dist)
    clone.reset_cache()
    return clone
