"""Recognise a common transform of y, by its name or by its values. See also `formula`."""

import math
from itertools import product

import numpy as np

from quantrecal.checks import Array
from quantrecal.response.transforms import Affine, Function, Functions, Log, Transform

#: Each logarithm's base, and what it adds to y first.
_LOGARITHMS = {"log": (math.e, 0), "log1p": (math.e, 1), "log2": (2, 0), "log10": (10, 0)}
_SQRT = Functions(np.sqrt, np.square, floor=0)

#: NumPy and R share these names.
NAMES = (*_LOGARITHMS, "sqrt")

#: A user's functions are tried on these y, four in each power of ten.
_TRIAL_Y = np.geomspace(1e-3, 1e9, 49)
#: An inverse must give back this many of them, to this relative error. It need not give back all,
#: since it may overflow, or be meant for a narrow range such as that of proportions.
_FEWEST_UNDONE = 3
_UNDONE_TOLERANCE = 1e-4
#: Functions that agree to this relative error are the same.
_SAME_TOLERANCE = 1e-9


def from_name(name: str, offset: float = 0) -> Transform:
    """The transform `name(y + offset)`, for one of `NAMES`.

    >>> from_name("log10", offset=3).forward(np.array([97.0])).round(9)
    array([2.])
    """
    if name == "sqrt":
        return Affine(-offset, 1).then(_SQRT)
    base, own_offset = _LOGARITHMS[name]
    # Some of NumPy's builds give a log(e) just under 1.
    return Log(offset + own_offset).then(Affine(0, math.log(base)))


def from_functions(forward: Function, inverse: Function) -> Transform:
    """Functions are known by their values, so `lambda y: np.log(y)` is a log too.

    Only logarithms are looked for, since only they give a family in closed form.
    """
    unbounded = Functions(forward, inverse)
    t, (at_zero,) = np.split(unbounded.forward(np.append(_TRIAL_Y, 0)), [-1])
    candidates = (unbounded, Functions(forward, inverse, floor=at_zero))
    transform = next((each for each in candidates if _is_invertible(each, t)), None)
    if transform is None:
        raise ValueError(
            "The target transform must be a monotone function and its inverse, which gives a y for "
            "every number, or every number above forward(0). For a negative power such as 1/y, "
            "use PowerTransformer."
        )
    for name, offset in product(("log", "log2", "log10"), (0, 1)):
        logarithm = from_name(name, offset)
        if np.allclose(t, logarithm.forward(_TRIAL_Y), rtol=_SAME_TOLERANCE):
            return logarithm
    return transform


def _is_invertible(transform: Transform, t: Array) -> bool:
    """Whether the inverse undoes `t`, and is monotone and defined on both sides of zero."""
    y = transform.inverse(np.concatenate([-_TRIAL_Y[::-1], _TRIAL_Y]))
    is_monotone = (y[1:] >= y[:-1]).all() or (y[1:] <= y[:-1]).all()
    undone = np.isclose(transform.inverse(t), _TRIAL_Y, rtol=_UNDONE_TOLERANCE).sum()
    if not is_monotone or undone < _FEWEST_UNDONE:
        return False
    return not np.isnan(transform.forward(y)).any()
