"""`diagnose`: is a forecast calibrated, and if not, where and how is it wrong?"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from quantrecal import checks
from quantrecal.diagnostics import wording
from quantrecal.diagnostics.assessment import Assessment
from quantrecal.diagnostics.columns import describe
from quantrecal.diagnostics.dependence import possible_ids
from quantrecal.diagnostics.evidence import Evidence, HeldOut, origins
from quantrecal.diagnostics.faults import FEWEST_ROWS
from quantrecal.diagnostics.figures import Figures
from quantrecal.diagnostics.inputs import (
    Subject,
    dependence_labels,
    read_columns,
    read_declared,
    read_model,
    read_timeline,
    refuse_keywords,
    response_name,
    without_events,
)
from quantrecal.diagnostics.joint import diagnose_jointly
from quantrecal.diagnostics.report import render_report
from quantrecal.diagnostics.tables import Tables
from quantrecal.diagnostics.wording import Response
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.foreign.convert import as_distribution
from quantrecal.distributions.joint import JointDistribution
from quantrecal.models.arguments import read_column, read_outcome, require_aligned
from quantrecal.models.held_out import DEFAULT_FOLDS, CrossValidation, check_refit
from quantrecal.models.joint_model import JointModel
from quantrecal.models.refitting.choice import Refit, own_rows
from quantrecal.models.responses import are_several, as_one
from quantrecal.plots.page import Verdict
from quantrecal.sample.cross_validation import CV
from quantrecal.sample.outcome import Outcome, states_events
from quantrecal.sample.precision import effective_size

_MEASURES = ["coverage", "coverage_low", "coverage_high", "below", "above", "bias", "spread"]


class Diagnosis:
    """What `diagnose` found. It prints as its verdict, and shows as a report in a notebook.

    Attributes
    ----------
    calibrated
        False if any fault is both significant and large enough to matter. None for "Undecided":
        an overall fault is estimated at over twice its least size but is not proven, or the rows
        are worth under 20 independent ones.
    frosini
        Frosini's test of all the PITs, allowing for the weights and for the calibration rows.
    gap
        The effect size that goes with it: the mean distance of the calibration curve from
        the diagonal.
    drift, drift_end
        About the first and the last time of the latest spell in which the forecast was worse
        than at other times. `drift_end` is None while it continues, and both are None without one.
    """

    def __init__(
        self,
        evidence: Evidence,
        response: str | None,
        notes: Sequence[str] = (),
        caveats: Sequence[str] = (),
    ) -> None:
        self._assessment, self._response = Assessment(evidence), response
        self._notes, self._caveats = list(notes), list(caveats)
        found = self._assessment.found
        self.calibrated = found.calibrated
        self.frosini, self.gap = found.frosini, found.gap
        self.drift = evidence.spells[-1].start if evidence.spells else None
        self.drift_end = evidence.spells[-1].end if evidence.spells else None

    @property
    def verdict(self) -> str:
        """The answer in words, one statement a line."""
        headline, statements, notes = self._words(Response(self._response))
        return "\n".join([headline, *(f"  {statement}" for statement in statements), *notes])

    @property
    def findings(self) -> pd.DataFrame:
        """One row for each faulty region in the verdict: the whole, spells of time, then the worst.

        `below` and `above` are the shares of outcomes beyond each end of the interval. `bias`
        and `spread` are the mean and the sd of the normal scores, clipped at ±2.5.
        """
        records = []
        for finding in self._assessment.found.faults:
            m = finding.measures
            values = [m.coverage, *m.coverage_interval(), m.below, m.above, m.bias, m.spread]
            causes = [cause.exact for cause in wording.causes(finding)]
            words = [describe(finding.region), "; ".join(causes)]
            records.append([*words, int(m.rows[0]), *(value[0] for value in values)])
        types = {"where": str, "fault": str, "rows": int} | dict.fromkeys(_MEASURES, float)
        return pd.DataFrame(records, columns=list(types)).astype(types)

    @cached_property
    def before(self) -> Diagnosis | None:
        """The diagnosis of the forecast before recalibration, on the same rows, if there is one."""
        evidence = self._assessment.evidence
        steps = list(origins(evidence.dist))
        if not steps:
            return None
        return Diagnosis(Evidence.gather(evidence.rows, steps[-1].base), self._response)

    @property
    def tables(self) -> Tables:
        """The numbers behind each figure, as in `diagnosis.tables.coverage("carat")`."""
        return Tables({name: stage._assessment for name, stage in self._stages().items()})

    @property
    def plot(self) -> Figures:
        """The figures, as in `diagnosis.plot.coverage("carat", ax=ax)`."""
        return Figures(self.tables)

    def to_html(
        self,
        path: str | PathLike[str] | None = None,
        title: str = "Calibration",
        *,
        response: str | None = None,
        unit: str = "",
    ) -> str:
        """A report for any reader as one self-contained page, which is also written to `path`.

        A recalibrated forecast is shown beside its base. `response` is what the page calls y, by
        default its column's name. `unit` goes with every amount, as in "$" or "kWh".
        """
        page = self._render(title, Response(response or self._response, unit), standalone=True)
        if path is not None:
            Path(path).write_text(page, encoding="utf-8")
        return page

    def _repr_html_(self) -> str | None:
        try:
            return self._render("Calibration", Response(self._response), standalone=False)
        except ImportError:
            # Without the plot extra, a notebook shows the verdict as text.
            return None

    def __repr__(self) -> str:
        return self.verdict

    def _stages(self) -> dict[str, Diagnosis]:
        return {"model": self} if self.before is None else {"before": self.before, "after": self}

    def _words(self, response: Response) -> Verdict:
        return wording.verdict(self._assessment, response, self._notes + self._caveats)

    def _render(self, title: str, response: Response, standalone: bool) -> str:
        verdicts = {name: stage._words(response) for name, stage in self._stages().items()}
        return render_report(title, self.tables, verdicts, self._caveats, response, standalone)


def diagnose(
    model: Any,
    X: Any = None,
    y: ArrayLike | Outcome | str | None = None,
    *,
    event: ArrayLike | str | None = None,
    entry: ArrayLike | str | None = None,
    groups: Any = None,
    clusters: ArrayLike | str | None = None,
    time: ArrayLike | str | None = None,
    cv: CV | None = None,
    refit: Refit = None,
    level: float = 0.95,
    sample_weight: ArrayLike | str | None = None,
    random_state: Any = 0,
    **keywords: Any,
) -> Any:
    """Say whether a forecast is calibrated on new rows, and if not, where and how it is wrong.

    It returns a `Diagnosis`, or for several responses a `JointDiagnosis`.

    Parameters
    ----------
    model
        A fitted model, a `RecalibratedModel`, or a distribution with one row for each y.
    X, y
        Rows that took no part in training or calibration. y may name a column of X. With a
        distribution, X holds the features to look along, and may be None. Without them a
        statsmodels or R fit is judged on its own rows, out of fold.
    event, entry
        For censored outcomes, as in `recalibrate`.
    groups
        More places to look: names of columns of X, one label a row, or a dict of such labels.
    clusters, time
        The rows' dependence, as arrays or column names. Rows that share a label are dependent,
        and so are rows near in time. A mixed model, a GEE or a recalibrated model supplies its
        own. Without either, dependence is allowed for where the rows show it:
        copies, units that share their features, or like errors in successive rows.
        `time` is also a column to look along, and the verdict dates any spell with a fault.
    cv, refit
        As in `recalibrate`: the model was trained on X and y, and is judged out of fold. A mixed
        model is then judged on further rows of the groups that it knows.
    level
        The level of the intervals whose coverage and tails are tested.
    sample_weight
        Importance weights, as an array or a column's name.
    random_state
        Seeds the randomised PIT of counts, and the split of the rows in the search for boxes.
    **keywords
        The model's row inputs, such as `exposure`. A raw model takes `recalibrate`'s keywords.

    Examples
    --------
    >>> import numpy as np, quantrecal as qr
    >>> rng = np.random.default_rng(0)
    >>> age = rng.uniform(20, 80, 2000)
    >>> y = rng.normal(0, np.where(age > 50, 1.25, 0.78))
    >>> diagnosis = diagnose(qr.Normal(mean=0, sd=1), {"age": age}, y)
    >>> diagnosis.calibrated
    False
    >>> diagnosis.findings[["where", "fault"]]
              where                         fault
    0  age up to 50    the intervals are too wide
    1  age above 50  the intervals are too narrow
    """
    miss_rate = checks.miss_rate(level)
    if isinstance(model, JointModel | JointDistribution) and not are_several(y):
        raise ValueError(f"y must be the responses {list(model.names)}, or a matrix of them.")
    if are_several(y):
        if event is not None or entry is not None:
            raise ValueError("event and entry go with one response, but y has several.")
        keywords |= {"groups": groups, "clusters": clusters, "time": time, "cv": cv, "refit": refit}
        keywords |= {"level": level, "sample_weight": sample_weight, "random_state": random_state}
        return diagnose_jointly(diagnose, model, X, y, keywords)
    model, y = as_one(model, y)
    with suppress(TypeError):
        model = as_distribution(model)
    given_dist = isinstance(model, Distribution)
    if given_dist and X is None:
        X = keywords.pop("features", None)
    if X is None and y is None and not given_dist:
        X, y, sample_weight, clusters, keywords = own_rows(model, sample_weight, clusters, keywords)
        cv = DEFAULT_FOLDS if cv is None else cv
    check_refit(cv, refit)
    if y is None or (X is None and not given_dist):
        raise TypeError("Call diagnose(model, X, y), or diagnose(dist, features or None, y).")
    response = response_name(y)
    has_events = event is not None or states_events(y)
    outcome = Outcome.read(y, event, entry) if X is None else read_outcome(X, y, event, entry)
    y = outcome.values
    require_aligned("groups", X, groups)
    if sample_weight is not None:
        sample_weight = read_column("sample_weight", X, sample_weight)
    weights = checks.sample_weights(sample_weight, len(y))
    if (size := effective_size(weights) if len(y) else 0) < FEWEST_ROWS:
        raise ValueError(f"y must have at least {FEWEST_ROWS} effective rows, but has {size:.3g}.")
    labels = dependence_labels(model, X, clusters, time)
    if given_dist:
        if cv is not None:
            raise TypeError("cv refits a model, but this is a distribution.")
        refuse_keywords(keywords, call=diagnose)
        subject = Subject(model.broadcast(len(y)), without_events(X, outcome))
    else:
        plan = None
        if cv is not None:
            plan = CrossValidation(cv, refit, random_state, -1, sample_weight, for_new_groups=False)
        subject = read_model(
            model, X, outcome, has_events, weights, labels, keywords, plan, diagnose
        )
    if subject.weights is not None:
        weights = subject.weights
    if subject.clusters is not None:
        labels["clusters"] = subject.clusters
    declared = read_declared(labels, X, weights)
    checks.same_length(dist=len(subject.dist), y=len(y))
    columns = read_columns(subject.features, groups, X, y)
    timeline = read_timeline(labels.get("time"), X, subject.features, len(y), columns)
    rows = HeldOut.read(
        subject.dist, columns, outcome, weights, miss_rate, declared, timeline, random_state
    )
    if declared is None:
        # A group is a place to look for faults, so it is no excuse for them.
        places = {column.name for column in columns if column.is_group}
        ids = possible_ids(X, subject.features, outcome)
        rows = replace(rows, ids=[column for column in ids if str(column.name) not in places])
    return Diagnosis(Evidence.gather(rows, subject.dist), response, subject.notes, subject.caveats)
