"""Distribution objects of torch, TensorFlow Probability (TFP) and NGBoost as `Distribution`s."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.special import softmax

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.mixture import Mixture
from quantrecal.distributions.combinators.transformed import Transformed
from quantrecal.distributions.families.counts import Binomial, NegativeBinomial, Poisson
from quantrecal.distributions.families.gamma import Gamma
from quantrecal.distributions.families.inverse_gaussian import InverseGaussian
from quantrecal.distributions.families.lognormal import LogNormal
from quantrecal.distributions.families.normal import Normal
from quantrecal.distributions.families.student import StudentT
from quantrecal.distributions.foreign.convert import as_distribution
from quantrecal.distributions.foreign.tensors import CdfBatch, TfpCdf, TorchCdf
from quantrecal.frames import as_numpy


class Recipe(NamedTuple):
    """A distribution as `build(*columns)`, so that batches are joined by joining their columns."""

    build: Callable[..., Distribution]
    columns: list[Array]


def _scipy(name: str, *args: Any, **keywords: Any) -> Distribution:
    return as_distribution(getattr(stats, name)(*args, **keywords))


# Each class's attributes, which torch and TFP name alike, and what to build from them.
_FAMILIES: dict[str, tuple[str, Callable[..., Distribution]]] = {
    "Normal": ("loc scale", lambda m, s: Normal(mean=m, sd=s)),
    "LogNormal": ("loc scale", lambda m, s: LogNormal(meanlog=m, sdlog=s)),
    "StudentT": ("loc scale df", lambda m, s, df: StudentT(loc=m, scale=s, df=df)),
    "Cauchy": ("loc scale", lambda m, s: StudentT(loc=m, scale=s, df=1)),
    "Gamma": ("mean concentration", lambda m, a: Gamma(mean=m, shape=a)),
    "Exponential": ("mean", lambda m: Gamma(mean=m, shape=1)),
    "Chi2": ("df", lambda df: Gamma(mean=df, shape=df / 2)),
    "InverseGaussian": (
        "loc concentration",
        lambda m, c: InverseGaussian(mean=m, dispersion=1 / c),
    ),
    "Poisson": ("mean", lambda m: Poisson(mean=m)),
    "NegativeBinomial": ("mean total_count", lambda m, n: NegativeBinomial(mean=m, size=n)),
    "Geometric": ("mean", lambda m: NegativeBinomial(mean=m, size=1)),
    "Binomial": ("total_count probs", lambda n, p: Binomial(trials=n, prob=p)),
    "Bernoulli": ("probs", lambda p: Binomial(trials=1, prob=p)),
    # SciPy keeps the far tails that torch's cdf rounds away, and has the cdfs that torch lacks.
    "Laplace": ("loc scale", partial(_scipy, "laplace")),
    "Logistic": ("loc scale", partial(_scipy, "logistic")),
    "Gumbel": ("loc scale", partial(_scipy, "gumbel_r")),
    "Beta": ("concentration1 concentration0", partial(_scipy, "beta")),
    "GeneralizedPareto": ("concentration loc scale", partial(_scipy, "genpareto")),
    "HalfNormal": ("scale", lambda s: _scipy("halfnorm", scale=s)),
    "Weibull": ("concentration scale", lambda c, s: _scipy("weibull_min", c, scale=s)),
}

PACKAGES = ("torch", "tensorflow_probability", "ngboost")
_CDF_KINDS: dict[str, type[CdfBatch]] = {"torch": TorchCdf, "tensorflow_probability": TfpCdf}


def from_framework(obj: Any) -> Distribution:
    """A torch, TFP or NGBoost distribution with one value a row, as a `Distribution`."""
    if is_tensor_distribution(obj):
        build, columns = read_recipe(obj)
        return build(*columns)
    # NGBoost's regression distributions hold their SciPy equivalent.
    frozen = getattr(obj, "dist", None)
    if frozen is None:
        raise _refusal(obj, "it has no cdf for one response")
    return as_distribution(frozen)


def is_tensor_distribution(obj: Any) -> bool:
    return hasattr(obj, "log_prob") and _package(obj) is not None


def read_recipe(obj: Any) -> Recipe:
    """The recipe of a torch or TFP distribution. Its columns are new, with one float a row."""
    build, columns = _read(obj)
    for column in columns:
        if column.ndim > 1 and column.size != len(column):
            raise ValueError(
                f"The {type(obj).__name__} must describe one value a row, but its parameters have "
                f"the shape {column.shape}. Recalibrate one response at a time."
            )
    return Recipe(build, list(np.broadcast_arrays(*(column.ravel() for column in columns))))


def _read(obj: Any) -> Recipe:
    # A TFP layer wraps its distribution so that Keras can treat it as a tensor.
    obj = getattr(obj, "tensor_distribution", obj)
    name = _defining_class(obj)
    if name in _FAMILIES:
        attributes, build = _FAMILIES[name]
        values = (_attribute(obj, attribute) for attribute in attributes.split())
        return Recipe(build, [_column(value, obj) for value in values])
    if name == "Independent":
        return _read(_attribute(obj, "base_dist", "distribution"))
    if name == "Mixture":
        return _mix(obj.cat, [_read(component) for component in obj.components])
    if name == "MixtureSameFamily":
        components = _attribute(obj, "component_distribution", "components_distribution")
        build, columns = _read(components)
        axis = len(components.batch_shape) - 1
        split = zip(*(np.moveaxis(column, axis, 0) for column in columns), strict=True)
        return _mix(obj.mixture_distribution, [Recipe(build, list(part)) for part in split])
    if len(obj.event_shape):
        raise _refusal(obj, "it is multivariate")
    kind = _CDF_KINDS[_package(obj) or ""]
    if name == "TransformedDistribution" and (recipe := _through_base(obj, kind)):
        return recipe
    return _through_cdf(obj, kind)


def _mix(choice: Any, parts: Sequence[Recipe]) -> Recipe:
    weights = softmax(_column(_attribute(choice, "logits")), axis=-1)
    shapes = [(part.build, len(part.columns)) for part in parts]

    def build(*columns: Array) -> Distribution:
        remaining = iter(columns)
        components = [make(*islice(remaining, count)) for make, count in shapes]
        return Mixture(components, weights=np.column_stack(list(remaining)))

    return Recipe(
        build, [*(c for part in parts for c in part.columns), *np.moveaxis(weights, -1, 0)]
    )


def _through_base(obj: Any, kind: type[CdfBatch]) -> Recipe | None:
    """A transform that all rows share keeps its base's exact tails and quantiles."""
    sizes = []

    def collect(tensor: Any) -> Any:
        sizes.append((values := _column(tensor)).size)
        return kind.tensor(values)

    transform = kind.swap(_attribute(obj, "transforms", "bijector"), collect)
    if any(size > 1 for size in sizes):
        return None

    def on_arrays(function: Callable[[Any], Any]) -> Callable[[Array], Array]:
        # A constant slope comes back as a single value.
        return lambda values: np.resize(as_numpy(function(kind.tensor(values))), len(values))

    maps = [on_arrays(function) for function in kind.maps(transform)]
    build, columns = _read(_attribute(obj, "base_dist", "distribution"))
    return Recipe(lambda *parameters: Transformed(build(*parameters), *maps), columns)


def _through_cdf(obj: Any, kind: type[CdfBatch]) -> Recipe:
    columns: list[Array] = []

    def collect(tensor: Any) -> Any:
        columns.append(_column(tensor, obj))
        return kind.tensor(columns[-1])

    try:
        build = partial(kind, kind.swap(obj, collect))
        build(*(column.ravel()[:1] for column in columns)).cdf(0.5)
    except (NotImplementedError, AttributeError, TypeError, ValueError) as error:
        raise _refusal(obj, "it is not continuous with a cdf of one-value parameters") from error
    return Recipe(build, columns)


def _package(obj: Any) -> str | None:
    packages = (cls.__module__.partition(".")[0] for cls in type(obj).__mro__)
    return next((package for package in packages if package in _CDF_KINDS), None)


def _defining_class(obj: Any) -> str | None:
    """The framework's class whose formulas `obj` uses, or None if a subclass has its own."""
    for cls in type(obj).__mro__:
        if cls.__module__.partition(".")[0] in _CDF_KINDS:
            # TFP's layers return private variants, such as `_MixtureSameFamily`.
            return cls.__name__.lstrip("_")
        if vars(cls).keys() & {"cdf", "log_prob", "_cdf", "_log_prob"}:
            break
    return None


def _attribute(obj: Any, *names: str) -> Any:
    """The first of `names` that `obj` has. TFP computes `probs` in `probs_parameter()`."""
    name = next(n for name in names for n in (f"{name}_parameter", name) if hasattr(obj, n))
    value = getattr(obj, name)
    return value() if inspect.ismethod(value) else value


def _column(tensor: Any, obj: Any = None) -> Array:
    """A parameter in double precision, with the whole batch shape of `obj`."""
    values = checks.numbers("A distribution's parameter", as_numpy(tensor))
    return values if obj is None else np.broadcast_to(values, tuple(obj.batch_shape))


def _refusal(obj: Any, reason: str) -> TypeError:
    return TypeError(
        f"This {type(obj).__name__} cannot be read, since {reason}. Pass its draws as "
        "Empirical(samples), or subclass Distribution and define its cdf."
    )
