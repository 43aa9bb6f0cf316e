"""scikit-learn's fitted transformers as transforms under which every real t has a y."""

from functools import partial
from typing import Any

import numpy as np
from scipy import special

from quantrecal.checks import Array
from quantrecal.response.transforms import (
    IDENTITY,
    Affine,
    Continued,
    Functions,
    Transform,
    Unsuited,
    on_column,
)


def from_power(transformer: Any) -> Transform:
    power, box_cox = float(transformer.lambdas_[0]), transformer.method == "box-cox"
    core: Transform
    if box_cox:
        core = Functions(
            partial(_with_power, special.boxcox, power),
            partial(_with_power, special.inv_boxcox, power),
            floor=-1 / power if power > 0 else -np.inf,
        )
    else:
        core = Functions(
            partial(_mirrored, special.boxcox1p, power),
            partial(_mirrored, special.inv_boxcox1p, power),
        )
    scaling = from_scaler(transformer._scaler) if transformer.standardize else IDENTITY
    centre, sd = scaling.shift, scaling.scale
    if power < 0 and 1 + power * centre < 1e-12:
        # This close to the limit, rounding leaves t only a few distinct values.
        return Unsuited(core, scaling)

    # The t at which y becomes infinite.
    limit = -1 / power if power < 0 else 1 / (2 - power) if power > 2 and not box_cox else None
    if limit is None and not box_cox and abs(centre) > sd:
        # Across zero Yeo and Johnson's other power applies, and y can grow nearly as fast.
        typical, across = core.inverse(np.array([centre, -np.sign(centre) * sd]))
        limit = 0 if abs(across) > 10 * (1 + abs(typical)) else None
    if limit is not None:
        # Without standardisation the centre is unknown, so the line starts at the last moment.
        left = 0.1 if transformer.standardize else 1e-9
        inner, end = core.inverse(limit + (centre - limit) * np.array([left**0.5, left]))
        core = Continued(core, inner, end) if np.isfinite(end) else core
    return core.then(scaling)


def from_scaler(scaler: Any) -> Affine:
    at_zero, at_one = on_column(scaler.inverse_transform, np.arange(2.0))
    return Affine(float(at_zero), float(at_one - at_zero))


def _with_power(function: Any, power: float, values: Array) -> Array:
    return function(values, power)


def _mirrored(function: Any, power: float, values: Array) -> Array:
    """Yeo and Johnson's transform, or its inverse: negative values take the power 2 − λ."""
    return np.sign(values) * function(abs(values), np.where(values < 0, 2 - power, power))


def from_quantiles(transformer: Any) -> Transform:
    """scikit-learn's table, made strictly monotone and continued past the training range."""
    y, tie = np.unique(transformer.quantiles_[:, 0], return_inverse=True)
    p = np.bincount(tie, transformer.references_) / np.bincount(tie)
    core: Transform = Functions(partial(np.interp, xp=y, fp=p), partial(np.interp, xp=p, fp=y))
    is_normal = transformer.output_distribution == "normal"
    if is_normal:
        core, y = core.then(Functions(special.ndtri, special.ndtr)), y[(p > 0) & (p < 1)]
    if len(y) < 2:
        raise ValueError("The target's QuantileTransformer has too few distinct quantiles.")
    # A tenth of the table sets each slope, since the last gap alone is noise.
    span = max(1, len(y) // 10)
    core = Continued(Continued(core, y[span], y[0]), y[-1 - span], y[-1])
    # Ranks stop dead at 0 and 1, so normal errors in them would pile up on the most extreme y.
    return core if is_normal else Unsuited(core, IDENTITY)
