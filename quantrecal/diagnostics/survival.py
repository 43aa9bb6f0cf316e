"""Predicted survival beside Kaplan and Meier's estimate of it."""

from typing import Any

import numpy as np

from quantrecal.checks import Array
from quantrecal.diagnostics.faults import FEWEST_ROWS
from quantrecal.distributions.base import Distribution
from quantrecal.sample.outcome import Outcome

#: The curves are compared at about this many times, and by this many groups of risk.
_TIMES, _RISK_GROUPS = 60, ("highest", "middle", "lowest")


def risk_groups(dist: Distribution, y: Array) -> dict[str, Array]:
    """Masks of the thirds of the rows, by their predicted survival to the median time."""
    survival = dist.sf(np.median(y))
    if np.ptp(survival) == 0:
        return {}
    edges = np.quantile(survival, np.linspace(0, 1, len(_RISK_GROUPS) + 1)[1:-1])
    group = edges.searchsorted(survival)
    return {f"{name} predicted risk": group == place for place, name in enumerate(_RISK_GROUPS)}


def survival_curves(outcome: Outcome, dist: Distribution, weights: Array) -> dict[str, Any]:
    """The rows' mean `predicted` survival and the `observed` one, until few remain at risk."""
    from statsmodels.duration.survfunc import SurvfuncRight

    y = outcome.values
    last = np.sort(y)[-min(FEWEST_ROWS, len(y))]
    times = np.unique(np.quantile(y[y <= last], np.linspace(0, 1, _TIMES), method="lower"))
    # An event at the very moment of entry counts as at risk.
    entry = None if outcome.entry is None else np.minimum(outcome.entry, np.nextafter(y, -np.inf))
    with np.errstate(divide="ignore", invalid="ignore"):
        estimate = SurvfuncRight(y, ~outcome.is_censored, entry, freq_weights=weights)
    observed = np.append(1, estimate.surv_prob)[estimate.surv_times.searchsorted(times, "right")]
    predicted = np.average(dist.survival(times), axis=0, weights=weights)
    return {"time": times, "predicted": predicted, "observed": observed}
