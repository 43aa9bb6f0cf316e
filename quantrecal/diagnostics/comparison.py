"""`compare`: several forecasts of the same rows, scored side by side."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.dependence.model import Dependence
from quantrecal.diagnostics.columns import bin_column
from quantrecal.diagnostics.dependence import Declared, find_dependence
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.survival import within_curve
from quantrecal.distributions.foreign.convert import as_distribution
from quantrecal.sample.outcome import Outcome
from quantrecal.scores.brier import brier_score
from quantrecal.scores.crps import crps
from quantrecal.scores.divergence import kl_divergence
from quantrecal.scores.pit import normal_scores, pit, score_span
from quantrecal.scores.proper import covered, interval_score, log_score


def compare(
    y: ArrayLike | Outcome,
    forecasts: Mapping[Any, Any],
    *,
    event: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    level: float = 0.95,
    truth: Any = None,
    scale: float | None = None,
    sample_weight: ArrayLike | None = None,
    clusters: ArrayLike | None = None,
    time: ArrayLike | None = None,
) -> pd.DataFrame:
    """A table of mean scores, with one row for each of the named `forecasts`.

    The scores are `mse`, `coverage`, `width`, `smis`, `crps`, `log_score`, and `kl` from `truth`
    if that is given. Each has two more columns: `_se` is its standard error, and `_diff_se` is
    that of its difference from the first forecast's, paired row by row. `scale` divides the
    interval score, and defaults to the mean |y|.

    The standard errors allow for dependence within `clusters` and between rows near in `time`,
    or else for any that the rows show. The table's `attrs["dependence"]` says which.

    With censored outcomes the score is the censored `log_score`. Right-censored rows of equal
    weight, without late entry, also have `brier`: the mean at the deciles of the event times.

    A mass cannot be ranked against a density. `log_score` is NaN for a forecast that has
    neither, or that gives a mass where the first with a log score gives a density, or the reverse.

    >>> from quantrecal import Normal
    >>> forecasts = {"wide": Normal(mean=0, sd=3), "narrow": Normal(mean=0, sd=1)}
    >>> compare([-1, 0, 0.5, 2], forecasts)[["crps", "crps_diff_se"]].round(2).to_dict()
    {'crps': {'wide': 0.87, 'narrow': 0.66}, 'crps_diff_se': {'wide': 0.0, 'narrow': 0.16}}
    """
    outcome = Outcome.read(y, event, entry)
    y = outcome.values
    if len(y) < 2:
        raise ValueError(f"y must have at least 2 rows for a standard error, but has {len(y)}.")
    if not isinstance(forecasts, Mapping) or not forecasts:
        raise TypeError('forecasts must name at least one distribution, as in {"GLM": dist}.')
    weights = checks.sample_weights(sample_weight, len(y))
    kept = np.flatnonzero(weights)
    declared = Declared.read(weights, clusters, time)

    def read(name: str, forecast: Any) -> Distribution:
        if not isinstance(forecast, Distribution) and hasattr(forecast, "predict"):
            raise TypeError(f"{name} is a model: pass its forecast, qr.predict_dist(model, X).")
        dist = as_distribution(forecast).broadcast(len(weights))
        checks.same_length(**{"y": len(weights), name: len(dist)})
        return dist if weights.all() else dist[kept]

    dists = {name: read(f"the forecast {name!r}", dist) for name, dist in forecasts.items()}
    truth = None if truth is None else read("truth", truth)
    y, shares = y[kept], weights[kept] / weights.sum()
    if outcome.is_exact:
        per_row = _exact_scores(y, dists, shares, level, scale, truth)
    elif truth is not None or scale is not None:
        raise ValueError("truth and scale need exact outcomes, but some are censored.")
    else:
        per_row = _censored_scores(outcome[kept], list(dists.values()), shares)
    dependence = _dependence(outcome[kept], list(dists.values()), declared)
    records = [_summarise(scores, per_row[0], shares, dependence) for scores in per_row]
    table = pd.DataFrame(records, pd.Index(list(dists), name="forecast", tupleize_cols=False))
    if dependence is not None:
        table.attrs["dependence"] = f"{dependence.words}."
    return table


def _exact_scores(
    y: Array,
    dists: Mapping[Any, Distribution],
    shares: Array,
    level: float,
    scale: float | None,
    truth: Distribution | None,
) -> list[dict[str, Array]]:
    if scale is None:
        scale = shares @ abs(y) or np.nan
    else:
        scale = checks.positive("scale", checks.number("scale", scale))[0]
    logs = log_scores(y, dists)
    per_row = []
    for name, dist in dists.items():
        lower, upper = dist.interval(level)
        scores = {
            "mse": np.square(y - dist.mean()),
            "coverage": covered(y, dist, level),
            "width": upper - lower,
            "smis": interval_score(y, dist, level) / scale,
            "crps": crps(y, dist),
            "log_score": logs[name],
        }
        per_row.append(scores if truth is None else scores | {"kl": kl_divergence(truth, dist)})
    return per_row


def _censored_scores(
    outcome: Outcome, dists: list[Distribution], shares: Array
) -> list[dict[str, Array]]:
    """All the forecasts are scored on the same span: until the first of their curves stops."""
    for dist in dists:
        outcome = within_curve(outcome, dist)
    ranges = outcome.unrounded()
    per_row = [{"log_score": log_score(ranges, dist)} for dist in dists]
    y = outcome.values
    events = y[~outcome.is_censored & (y < y.max())]
    if outcome.is_right_censored and outcome.entry is None and np.ptp(shares) == 0 and len(events):
        times = np.quantile(events, np.arange(1, 10) / 10)
        for scores, dist in zip(per_row, dists, strict=True):
            scores["brier"] = brier_score(outcome, dist, times).mean(axis=1)
    return per_row


def log_scores(y: Array, dists: Mapping[Any, Distribution]) -> dict[Any, Array]:
    """Each forecast's log scores, or NaN where they are not comparable with the first one's."""
    result, reference = {}, None
    for name, dist in dists.items():
        result[name] = np.full(len(y), np.nan)
        try:
            scores = log_score(y, dist)
        except TypeError:
            # Weighted samples have no density.
            continue
        masses = _is_mass(y, dist)
        reference = masses if reference is None else reference
        if np.array_equal(masses, reference):
            result[name] = scores
    return result


def _is_mass(y: Array, dist: Distribution) -> Array:
    if dist.is_count or not dist.has_atoms:
        return np.full(len(y), dist.is_count)
    below, at = score_span(y, dist)
    return at > below + 1e-9


def _dependence(
    outcome: Outcome, dists: list[Distribution], declared: Declared | None
) -> Dependence | None:
    """By the first forecast's scores. With no features, rows are known by their predictions."""
    y = outcome.values
    scores = normal_scores(y, dists[0]) if outcome.is_exact else ndtri(pit(outcome, dists[0]))
    if declared is not None:
        return declared.dependence(scores)
    centres = (dist.mean() if outcome.is_exact else dist.sf(np.median(y)) for dist in dists)
    predictions = [bin_column("a prediction", pd.Series(each)) for each in centres]
    y = np.where(outcome.is_censored, scores, y)
    return find_dependence(scores, y, predictions, predictions)


def _summarise(
    scores: dict[str, Array], first: dict[str, Array], shares: Array, dependence: Dependence | None
) -> dict[str, Any]:
    def error(values: Array) -> float:
        if dependence is not None:
            return dependence.standard_error(values, shares)
        squares = np.square(shares * (values - shares @ values)).sum()
        return np.sqrt(squares / (1 - shares @ shares))

    # An infinite score has no standard error.
    with np.errstate(invalid="ignore", divide="ignore"):
        return (
            {name: shares @ values for name, values in scores.items()}
            | {f"{name}_se": error(values) for name, values in scores.items()}
            | {f"{name}_diff_se": error(values - first[name]) for name, values in scores.items()}
        )
