"""Other libraries' distribution objects as `Distribution`s."""

from collections.abc import Callable
from typing import Any, TypeAlias

from quantrecal.distributions.base import Distribution
from quantrecal.distributions.foreign.scipy_stats import from_scipy

#: A `Distribution`, or another library's object that `as_distribution` takes.
DistributionLike: TypeAlias = Any

#: Readers by top-level package. They build mixtures and transforms, which convert their own
#: arguments here, so this module cannot import them: `distributions/__init__.py` fills it in.
READERS: dict[str, Callable[[Any], Distribution]] = {}


def as_distribution(obj: DistributionLike) -> Distribution:
    """`obj` as a `Distribution`, with one row for each value of its parameters.

    It may come from SciPy (frozen, or a random variable), torch, TensorFlow Probability or
    NGBoost, or be the forecast of a statsmodels time series model. Where there is a built-in
    family for it, that is what comes back. An ETS model's simulated intervals give a
    `QuantileGrid`.

    >>> from scipy import stats
    >>> as_distribution(stats.gamma(2, scale=[1, 5]))
    <Gamma(mean=[ 2. 10.], shape=2): 2 rows>
    """
    if isinstance(obj, Distribution):
        return obj
    for kind in type(obj).__mro__:
        if read := READERS.get(kind.__module__.partition(".")[0]):
            return read(obj)
    if (dist := from_scipy(obj)) is None:
        raise TypeError(
            "dist must be a Distribution, or a distribution with its parameters from SciPy, torch, "
            f"TensorFlow Probability or NGBoost, but its type is {type(obj).__name__}. For point "
            "predictions use Normal(mean=, sd=), and for draws use Empirical(samples)."
        )
    return dist
