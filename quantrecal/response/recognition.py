"""Recognise a common transform of y, by its name or by its values."""

from itertools import product

import numpy as np

from quantrecal.response.transforms import LOG, LOG1P, Affine, Function, Functions, Transform


def from_functions(forward: Function, inverse: Function) -> Transform:
    """Functions are known by their values, so `lambda y: np.log(y)` is a log too."""
    y = np.geomspace(1e-3, 1e9, 49)
    t, at_zero = np.split(Functions(forward, inverse).forward(np.append(y, 0)), [-1])
    for floor in (-np.inf, at_zero[0]):
        transform = Functions(forward, inverse, floor)
        values = transform.inverse(np.concatenate([-y[::-1], y]))
        monotone = (values[1:] >= values[:-1]).all() or (values[1:] <= values[:-1]).all()
        undone = np.isclose(transform.inverse(t), y, rtol=1e-4).sum() >= 3
        if monotone and undone and not np.isnan(transform.forward(values)).any():
            break
    else:
        raise ValueError(
            "The target transform must be a monotone function and its inverse, which gives a y for "
            "every number, or every number above forward(0). For a negative power such as 1/y, "
            "use PowerTransformer."
        )
    for log, base in product((LOG, LOG1P), np.log([np.e, 2, 10])):
        if np.allclose(t * base, log.forward(y), rtol=1e-9):
            return log.then(Affine(0, base))
    return transform
