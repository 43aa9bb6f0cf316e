"""The only module that the R package imports. R runs each of `TASKS` through `call`.

Arguments and results are numbers, text, arrays, and lists or dicts of them. A distribution or a
recalibration is a handle, which R keeps and passes back but never looks into. reticulate sends an
empty named list as a list, which is why mappings from R go through `dict()`.
"""

import warnings
from collections.abc import Callable
from typing import Any

import quantrecal as qr
from quantrecal.errors import Part, Row, StructuredError, Term
from quantrecal.r_api import bases, folds, judging, recalibration, responses
from quantrecal.r_api.recalibration import Recalibration
from quantrecal.scores.pit import normal_scores

#: All that R can ask for.
TASKS: dict[str, Callable[..., Any]] = {
    # Fitting.
    "option_names": recalibration.option_names,
    "find_columns_read": bases.find_columns_read,
    "are_training_rows": bases.holds_training_rows,
    "places_in_training": folds.places_in_training,
    "recalibrate": Recalibration.fit,
    "save": Recalibration.save,
    "load": Recalibration.load,
    "update": Recalibration.update,
    "retrained": Recalibration.retrained,
    "account": Recalibration.account,
    # Making a distribution.
    "distribution": bases.distribution,
    "own_forecast": bases.own_forecast,
    "base_forecast": Recalibration.base_forecast,
    "forecast": Recalibration.forecast,
    "backtest": Recalibration.backtest,
    "total": Recalibration.total,
    "broadcast": lambda dist, size: dist.broadcast(size),
    "select": lambda dist, mask: dist[mask],
    # Its moments, quantiles and probabilities.
    "mean": lambda dist: dist.mean(),
    "sd": lambda dist: dist.std(),
    "mean_and_interval": judging.mean_and_interval,
    "quantiles": lambda dist, probs: dist.quantiles(probs),
    "sample": lambda dist, draws, seed: dist.sample(draws, rng=seed),
    "simulate": Recalibration.simulate,
    "familiarity": Recalibration.familiarity,
    "survival": judging.survival,
    "cdf": lambda y, dist: dist.cdf(y),
    "logpdf": lambda y, dist: dist.logpdf(y),
    # Scores and diagnostics.
    "outcome": judging.outcome,
    "brier_score": qr.brier_score,
    "pit": qr.pit,
    "normal_scores": normal_scores,
    "crps": qr.crps,
    "log_score": qr.log_score,
    "interval_score": qr.interval_score,
    "weighted_interval_score": qr.weighted_interval_score,
    "coverage": qr.coverage,
    "smis": qr.smis,
    "kl_divergence": qr.kl_divergence,
    "frosini_test": judging.frosini_test,
    "compare": judging.compare,
    "diagnose": judging.diagnose,
    "as_model": bases.as_model,
    **responses.TASKS,
}


def call(task: str, /, *args: Any, **keywords: Any) -> dict[str, Any]:
    """The named task's `value`, and its `warnings`, which reticulate would only print."""
    with warnings.catch_warnings(record=True) as caught:
        value = TASKS[task](*args, **keywords)
    return {"value": value, "warnings": [explain(record.message) for record in caught]}


def explain(error: BaseException | str) -> dict[str, Any]:
    """An error's or a warning's fields, and the `parts` of its message in R's spelling.

    A part is text, or a row's number from 1, in whose place R puts the row's name.

    >>> try:
    ...     qr.Normal(mean=0, sd=[1, -1])
    ... except ValueError as error:
    ...     explain(error)["parts"]
    ['sd must be positive, but ', 'row ', 2, ' has -1.']
    """
    if not isinstance(error, StructuredError):
        error = StructuredError(str(error))
    return {
        "parts": [_in_r_terms(part) for part in error.parts],
        "argument": error.argument,
        "row": None if error.row is None else error.row + 1,
        "count": error.count,
    }


def _in_r_terms(part: Part) -> str | int:
    if isinstance(part, Row):
        return part.position + 1
    return part.r if isinstance(part, Term) else part
