"""scikit-learn's fitted transformers as transforms under which every real t has a y."""

from functools import partial

import numpy as np
from scipy import special
from sklearn.base import TransformerMixin
from sklearn.preprocessing import PowerTransformer, QuantileTransformer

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

#: Within this of a negative power's asymptote, rounding leaves t only a few distinct values.
_LOST_TO_ROUNDING = 1e-12
#: A line takes over when this share of the way from the centre of t to the asymptote is left.
_LEFT_TO_ASYMPTOTE = 0.1
#: Without standardisation the centre is unknown, so the line starts as late as it can.
_LEFT_WITHOUT_CENTRE = 1e-9
#: y runs away across zero if, one sd into the other side, it is this many times its typical size.
_RUNAWAY_RATIO = 10
#: One in this many of the quantiles sets the slope at each end, since the last gap alone is noise.
_QUANTILES_PER_SLOPE = 10


def from_scaler(scaler: TransformerMixin) -> Affine:
    at_zero, at_one = on_column(scaler.inverse_transform, np.arange(2.0))
    return Affine(float(at_zero), float(at_one - at_zero))


def from_power(transformer: PowerTransformer) -> Transform:
    """Box-Cox or Yeo-Johnson, continued by a straight line where y would run away."""
    power = float(transformer.lambdas_[0])
    is_box_cox = transformer.method == "box-cox"
    core: Transform = _box_cox(power) if is_box_cox else _yeo_johnson(power)
    # scikit-learn has no public name for the mean and the sd by which it standardises.
    scaling = from_scaler(transformer._scaler) if transformer.standardize else IDENTITY
    centre = scaling.shift
    if power < 0 and 1 + power * centre < _LOST_TO_ROUNDING:
        return Unsuited(core, scaling)

    asymptote = _asymptote(core, power, is_box_cox, scaling)
    if asymptote is not None:
        left = _LEFT_TO_ASYMPTOTE if transformer.standardize else _LEFT_WITHOUT_CENTRE
        inner, end = core.inverse(asymptote + (centre - asymptote) * np.array([left**0.5, left]))
        if np.isfinite(end):
            core = Continued(core, inner, end)
    return core.then(scaling)


def from_quantiles(transformer: QuantileTransformer) -> Transform:
    """scikit-learn's table, made strictly monotone and continued past the training range."""
    y, tie = np.unique(transformer.quantiles_[:, 0], return_inverse=True)
    p = np.bincount(tie, transformer.references_) / np.bincount(tie)
    core: Transform = Functions(partial(np.interp, xp=y, fp=p), partial(np.interp, xp=p, fp=y))
    is_normal = transformer.output_distribution == "normal"
    if is_normal:
        core = core.then(Functions(special.ndtri, special.ndtr))
        y = y[(p > 0) & (p < 1)]
    if len(y) < 2:
        raise ValueError("The target's QuantileTransformer has too few distinct quantiles.")
    span = max(1, len(y) // _QUANTILES_PER_SLOPE)
    core = Continued(core, inner=y[span], end=y[0])
    core = Continued(core, inner=y[-1 - span], end=y[-1])
    # Ranks end at 0 and 1, so normal errors in them would pile up on the most extreme y.
    return core if is_normal else Unsuited(core, IDENTITY)


def _asymptote(core: Transform, power: float, is_box_cox: bool, scaling: Affine) -> float | None:
    """The value of `core` at which y becomes infinite, or nearly so. None if there is none."""
    if power < 0:
        return -1 / power
    if is_box_cox:
        return None
    if power > 2:
        return 1 / (2 - power)
    centre, sd = scaling.shift, scaling.scale
    if abs(centre) <= sd:
        return None
    # Across zero Yeo and Johnson's other power applies, and y can grow nearly as fast.
    typical, across = core.inverse(np.array([centre, -np.sign(centre) * sd]))
    return 0 if abs(across) > _RUNAWAY_RATIO * (1 + abs(typical)) else None


def _box_cox(power: float) -> Functions:
    return Functions(
        partial(_with_power, special.boxcox, power),
        partial(_with_power, special.inv_boxcox, power),
        floor=-1 / power if power > 0 else -np.inf,
    )


def _yeo_johnson(power: float) -> Functions:
    return Functions(
        partial(_mirrored, special.boxcox1p, power),
        partial(_mirrored, special.inv_boxcox1p, power),
    )


def _with_power(function: np.ufunc, power: float, values: Array) -> Array:
    return function(values, power)


def _mirrored(function: np.ufunc, power: float, values: Array) -> Array:
    """Yeo and Johnson's transform, or its inverse: negative values take the power 2 − λ."""
    return np.sign(values) * function(abs(values), np.where(values < 0, 2 - power, power))
