"""Other libraries' distribution objects as `Distribution`s."""

from typing import Any

from quantrecal.distributions.base import Distribution


def as_distribution(obj: Any) -> Distribution:
    """`obj` as a `Distribution`."""
    if isinstance(obj, Distribution):
        return obj
    raise TypeError(f"dist must be a Distribution, but it is a {type(obj).__name__}.")
