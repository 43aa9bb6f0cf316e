"""Learn a spread for rows whose draws or quantiles are all equal, or nearly so.

Such a row has no scale of its own. Its normal scores would be thousands of times the others', and
one map for both would be wrong for each.
"""

from dataclasses import replace

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.base_form import BaseForm
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.stacked import Stacked
from quantrecal.distributions.combinators.truncated import Truncated
from quantrecal.distributions.families.piecewise import Piecewise
from quantrecal.distributions.wrapper import Mapped
from quantrecal.sample.calibration import Sample

#: A row is flat if its own scale is below this share of the one that outcomes show it to need.
_FLAT = 0.05
#: Before any outcome is read, only a scale below this share of the widest row's is flat.
_SURELY_FLAT = 1e-6
#: Where no calibration row is flat, a new one gets this share of the narrowest row's scale.
_UNSEEN = 0.5
#: The least scales that are tried, as shares of the greatest.
_TRIED = 2.0 ** (-np.arange(40) / 2)
#: Flat rows keep their atom if it holds this share of their outcomes.
_LEAST_ATOM = 0.02
_WHOLE, _CONTINUOUS = BaseForm(is_whole=True), BaseForm(is_whole=False)


def has_flat_rows(dist: Distribution, y: Array) -> bool:
    """Whether some rows have next to no spread. The answer does not depend on y."""
    found = _scales_and_errors(dist, y)
    return found is not None and found[0].min() <= _SURELY_FLAT * found[0].max()


def learn_base_form(dist: Distribution, sample: Sample) -> BaseForm:
    form = _WHOLE if dist.is_count and (sample.y == np.floor(sample.y)).all() else _CONTINUOUS
    found = _scales_and_errors(dist, sample.y)
    # A least scale changes the order of the scores, so ranked rows must not choose it.
    if found is None or (sample.ranked is not None and sample.ranked.all()):
        return form
    scales, errors = found
    weights = sample.estimation_weights
    scales, errors, weights = (values[weights > 0] for values in (scales, errors, weights))
    least_scale = _least_scale(scales, errors, weights)
    narrow = scales <= max(least_scale, scales.min())
    keeps_values = np.average(errors[narrow] == 0, weights=weights[narrow]) >= _LEAST_ATOM
    return replace(form, least_scale=least_scale, keeps_values=bool(keeps_values))


def _least_scale(scales: Array, errors: Array, weights: Array) -> float:
    """The floor on `scales` under which the `errors` that are not zero are likeliest."""
    unseen = _UNSEEN * float(scales[scales > 0].min()) if scales.any() else 0.0
    missed = errors > 0
    if not missed.any():
        return unseen
    own, errors, weights = scales[missed], errors[missed], weights[missed]
    floors = _TRIED * max(own.max(), _typical(errors, weights))
    if scales.min() >= _FLAT * floors[0]:
        return unseen

    def loss(floor: float) -> float:
        """The profile likelihood of exponential errors, in single precision so that ties tie."""
        raised = np.maximum(own, floor)
        typical = _typical(errors / raised, weights)
        return float(np.float32(np.average(np.log(raised * typical / floors[0]), weights=weights)))

    best = float(min(floors, key=loss))
    return max(best, unseen) if scales.min() < _FLAT * best else unseen


def _typical(values: Array, weights: Array) -> float:
    """The mean, with the largest value counted as the second largest in case it is an outlier."""
    second = np.partition(values, -2)[-2] if len(values) > 1 else values[0]
    return float(np.average(values.clip(max=second), weights=weights))


def _scales_and_errors(dist: Distribution, y: Array) -> Array | None:
    """Each row's own scale and its outcome's distance from the median, as (2, rows).

    None unless the base is made of draws or quantiles. An outcome on a bound has no error.
    """
    match dist:
        case Piecewise():
            errors = abs(y - dist.middle())
            return np.array([np.broadcast_to(dist.scales(), len(y)), errors])
        case Mapped():
            x, is_known = dist.recover(y)
            found = _scales_and_errors(dist.base, np.where(is_known, x, 0))
            if found is not None:
                found[1] *= is_known
            return found
        case Truncated():
            return _scales_and_errors(dist.base, y)
        case Stacked():
            found = np.empty((2, len(y)))
            for place, part in enumerate(dist.parts):
                own = dist.part == place
                each = _scales_and_errors(part[dist.position[own]], y[own])
                if each is None:
                    return None
                found[:, own] = each
            return found
    return None
