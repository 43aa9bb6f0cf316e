"""The numbers behind every figure, as data frames."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.diagnostics import wording
from quantrecal.diagnostics.assessment import Assessment
from quantrecal.diagnostics.columns import Binned, Region, as_dates, describe, rows_in
from quantrecal.diagnostics.comparison import log_scores
from quantrecal.diagnostics.evidence import Evidence
from quantrecal.diagnostics.faults import MARGIN, Measures, chance_band
from quantrecal.diagnostics.survival import risk_groups, survival_curves

#: A table of single rows holds an even sample of at most this many.
MOST_POINTS = 3000


class Tables:
    """Each method gives one frame, whose `forecast` is "model", or "before" and "after".

    `band_low` and `band_high` hold what a calibrated forecast would give 95% of the time.
    """

    def __init__(self, assessments: dict[str, Assessment]) -> None:
        self.assessments = assessments
        self.forecasts = {name: each.evidence for name, each in assessments.items()}
        self.rows = next(iter(self.forecasts.values())).rows

    @property
    def names(self) -> list[str]:
        """The features, groups, time and predictions that a table can run along."""
        return [column.name for column in self.rows.columns]

    @property
    def boxes(self) -> list[Region]:
        """The faulty regions that take several columns to describe."""
        found = [finding for each in self.assessments.values() for finding in each.found.regions]
        return [finding.region for finding in found if len(finding.region) > 1]

    def regions(self) -> pd.DataFrame:
        """Each forecast over all rows, and then in each region where either has a fault.

        `error` is the mean prediction minus the mean outcome, and `width` is the intervals' mean.
        `predicted` and `observed` are the totals, of the events if outcomes are censored. The
        costliest part of a region names that region in `part_of`, and has its `fault`.
        """
        # Each region to list, and the one that was tested for it: itself, or one around it.
        listed: dict[Region, Region] = {(): ()}
        for assessment in self.assessments.values():
            for finding in assessment.found.faults:
                listed[finding.region] = finding.region
                if (part := assessment.costliest_part(finding)) is not None:
                    listed.setdefault(part, finding.region)
        records = []
        for region, parent in listed.items():
            inside = (self.rows.weights > 0) & rows_in(region)
            weight = self.rows.weights[inside].sum() / self.rows.mean_weight
            observed = weight * self.rows.average(self.rows.y, region)
            for name, each in self.assessments.items():
                causes = wording.causes(each.found.look_at(each.evidence, parent))
                record = {
                    "forecast": name,
                    "where": describe(region),
                    "part_of": "" if region == parent else describe(parent),
                    "rows": inside.sum(),
                    "error": each.error(region),
                    "rmse": np.sqrt(self.rows.average(each.errors**2, region)),
                    "coverage": each.evidence.measure(inside).coverage[0],
                    "width": self.rows.average(each.widths, region),
                    "predicted": observed + weight * each.error(region),
                    "observed": observed,
                    "fault": "; ".join(cause.words for cause in causes),
                }
                if not self.rows.outcome.is_exact:
                    record |= self._events(each.evidence, inside)
                records.append(record)
        return pd.DataFrame(records)

    def _events(self, evidence: Evidence, inside: Array) -> dict[str, float]:
        if (totals := evidence.totals) is None:
            return {"predicted": np.nan, "observed": np.nan}
        counts = {"predicted": totals.predicted, "observed": totals.observed}
        return {name: each[inside].sum() / self.rows.mean_weight for name, each in counts.items()}

    def survival(self) -> pd.DataFrame:
        """The mean `predicted` survival at each `time`, beside the `observed` Kaplan–Meier one.

        `where` is all rows, a third of them by the model's own risk, or a region with a fault.
        """
        rows = self.rows
        if not rows.outcome.is_right_censored:
            raise ValueError("y must be exact or right-censored for a Kaplan–Meier curve.")
        own = next(iter(self.forecasts.values())).dist
        masks = {describe(()): rows_in(())} | risk_groups(own, rows.y)
        for assessment in self.assessments.values():
            masks |= {describe(f.region): rows_in(f.region) for f in assessment.found.faults}
        parts = []
        for where, mask in masks.items():
            if len(inside := np.flatnonzero((rows.weights > 0) & mask)):
                outcome, weights = rows.outcome[inside], rows.weights[inside]
                for name, evidence in self.forecasts.items():
                    curves = survival_curves(outcome, evidence.dist[inside], weights)
                    parts.append(pd.DataFrame({"forecast": name, "where": where} | curves))
        return pd.concat(parts, ignore_index=True)

    def spells(self, along: str) -> pd.DataFrame:
        """The `start` and `end` of each spell of time with a fault, if `along` is the time."""
        column = self.rows.column(along, "along")
        records = []
        for name, evidence in self.forecasts.items():
            if evidence.timeline is not None and evidence.timeline.column is column:
                for spell in evidence.spells:
                    places = _places(column)[rows_in(spell.region)]
                    records.append([name, places.min(), places.max()])
        return pd.DataFrame(records, columns=["forecast", "start", "end"])

    def pit_histogram(self, near: int | None = None, fraction: float = 0.1) -> pd.DataFrame:
        """The PITs' density: overall, or in the `fraction` of rows nearest to the row `near`."""
        inside = slice(None) if near is None else self._neighbours(near, fraction)
        weights = self.rows.weights[inside]
        edges = np.linspace(0, 1, 21 if len(weights) >= 2000 else 11)
        width = edges[1]

        def histogram(evidence: Evidence) -> dict[str, Any]:
            pits = ndtr(evidence.scores[inside])
            density = np.histogram(pits, edges, weights=weights, density=True)[0]
            band = _band(width, evidence.measure(inside).effective_rows)
            scaled = {name: end[0] / width for name, end in band.items()}
            return {"left": edges[:-1], "right": edges[1:], "density": density} | scaled

        return self._stack(histogram)

    def calibration_curve(self) -> pd.DataFrame:
        """The share of outcomes at or below each predicted quantile."""
        nominal = np.linspace(0, 1, 101)

        def curve(evidence: Evidence) -> dict[str, Any]:
            counts = np.histogram(ndtr(evidence.scores), nominal, weights=self.rows.weights)[0]
            observed = np.append(0, counts.cumsum()) / counts.sum()
            band = _band(nominal, evidence.measure().effective_rows)
            return {"nominal": nominal, "observed": observed} | band

        return self._stack(curve)

    def coverage(self, along: str = "prediction", most: int | None = None) -> pd.DataFrame:
        """Coverage in each bin of a column, or in its `most` worst bins.

        `x` is the bin's median of a number or of the time, and otherwise NaN.
        """
        nominal = 1 - self.rows.miss_rate

        def shares(m: Measures) -> dict[str, Any]:
            found = {"coverage": m.coverage, "below": m.below, "above": m.above}
            return found | {"nominal": nominal} | _band(nominal, m.coverage_rows)

        return self._by_bin(along, most, shares)

    def bias(self, along: str = "prediction", most: int | None = None) -> pd.DataFrame:
        """Outcome minus forecast in each bin of a column, in predicted sds."""

        def shifts(m: Measures) -> dict[str, Any]:
            reach = MARGIN / np.sqrt(m.effective_rows)
            return {"bias": m.bias, "band_low": -reach, "band_high": reach}

        return self._by_bin(along, most, shifts)

    def misses(self, x: str, y: str) -> pd.DataFrame:
        """Rows by two columns, and whether each outcome is "below", "inside" or "above".

        `in_box` marks the rows of the first faulty box that lies along both columns.
        """
        self._require_exact("misses")
        rows = self._sample(MOST_POINTS)
        columns = {"x": self.rows.column(x, "x"), "y": self.rows.column(y, "y")}
        places: dict[str, Any] = {"row": rows}
        for axis, column in columns.items():
            places |= {f"{axis}_name": column.name, axis: _places(column)[rows]}
        boxes = [box for box in self.boxes if {*columns.values()} <= {each[0] for each in box}]
        places["in_box"] = rows_in(boxes[0])[rows] if boxes else False

        def sides(evidence: Evidence) -> dict[str, Any]:
            lower, upper = evidence.dist[rows].interval(1 - self.rows.miss_rate)
            beyond = [self.rows.y[rows] < lower, self.rows.y[rows] > upper]
            return places | {"outcome": np.select(beyond, ["below", "above"], "inside")}

        return self._stack(sides)

    def density(self, row: int = 0) -> pd.DataFrame:
        """One row's predictive density, or its `mass` for counts, beside the `observed` outcome."""
        self._require_exact("density")
        row = self._position("row", row)
        dists = [evidence.dist[[row]] for evidence in self.forecasts.values()]
        ends = np.array([dist.quantiles([0.002, 0.998]) for dist in dists])
        grid = np.linspace(ends.min(), ends.max(), 300)
        counts = dists[0].is_count
        grid = np.unique(grid.round()) if counts else grid

        def heights(evidence: Evidence) -> dict[str, Any]:
            dist = evidence.dist[[row]]
            if counts:
                height = {"y": grid, "mass": np.exp(dist.logpdf(grid))}
            else:
                # Differences of the cdf also serve forecasts with atoms, which have no density.
                edges = grid[::10] if dist.has_atoms else grid
                slope = np.diff(dist.cdf(edges)) / np.maximum(np.diff(edges), 1e-300)
                height = {"y": (edges[1:] + edges[:-1]) / 2, "density": slope}
            return {"row": row} | height | {"observed": self.rows.y[row]}

        return self._stack(heights)

    def fan(self, along: str = "prediction", most: int = MOST_POINTS) -> pd.DataFrame:
        """Rows in the order of a column, with their outcome, median and two central intervals.

        `lower` and `upper` are at the diagnosis's level, and the quartiles hold half.
        """
        self._require_exact("fan")
        column, rows = self.rows.column(along, "along"), self._sample(most)
        rows = rows[np.lexsort([column.values[rows], column.codes[rows]])]
        tail = self.rows.miss_rate / 2
        probs = {"lower": tail, "q25": 0.25, "median": 0.5, "q75": 0.75, "upper": 1 - tail}
        seen = {"row": rows, "along": column.name, "x": _places(column)[rows]}
        seen |= {"observed": self.rows.y[rows], "level": 1 - self.rows.miss_rate}

        def intervals(evidence: Evidence) -> dict[str, Any]:
            values = evidence.dist[rows].quantiles(list(probs.values()))
            return seen | dict(zip(probs, values.T, strict=True))

        return self._stack(intervals)

    def log_scores(self) -> pd.DataFrame:
        """A histogram of the rows' negative log-likelihoods. The end bins hold all beyond them."""
        self._require_exact("log_scores")
        scores = log_scores(self.rows.y, {n: e.dist for n, e in self.forecasts.items()})
        pooled = np.concatenate(list(scores.values()))
        if not np.isfinite(pooled).any():
            raise ValueError("The forecast has no density at any y, so it has no log scores.")
        ends = np.quantile(pooled[np.isfinite(pooled)], [0.001, 0.995])
        edges, weights = np.histogram_bin_edges(ends, 40), self.rows.weights
        parts = {}
        for name, values in scores.items():
            if not np.isnan(values).any():
                share = np.histogram(values.clip(*ends), edges, weights=weights / weights.sum())[0]
                parts[name] = {"left": edges[:-1], "right": edges[1:], "share": share}
        return _concat(parts)

    def _require_exact(self, table: str) -> None:
        if not self.rows.outcome.is_exact:
            raise ValueError(f"{table} needs exact outcomes. For censored ones, see survival.")

    def _stack(self, table: Callable[[Evidence], dict[str, Any]]) -> pd.DataFrame:
        return _concat({name: table(evidence) for name, evidence in self.forecasts.items()})

    def _by_bin(
        self, along: str, most: int | None, table: Callable[[Measures], dict[str, Any]]
    ) -> pd.DataFrame:
        column = self.rows.column(along, "along")
        medians = pd.Series(column.values).groupby(column.codes).median()
        x = medians.reindex(range(column.bins)).to_numpy()
        if column.has_dates:
            x = as_dates(x)
        elif not column.to_scale:
            x = np.nan
        bins = {"along": column.name, "bin": [*column.labels, "missing"], "x": x}
        measures = {name: each.measure_bins(column) for name, each in self.forecasts.items()}
        rows = next(iter(measures.values())).rows.astype(int)
        shown = rows > 0
        if most is not None and shown.sum() > (most := checks.whole_number("most", most)):
            bins["along"] = f"{column.name} (worst {most} of {shown.sum():,})"
            worst = np.max([abs(m.test().strength) for m in measures.values()], axis=(0, 1))
            shown[np.lexsort([-rows, -worst])[most:]] = False
        whole = _concat({name: bins | {"rows": rows} | table(m) for name, m in measures.items()})
        return whole[np.tile(shown, len(measures))].reset_index(drop=True)

    def _sample(self, most: int) -> Array:
        """At most so many rows, evenly spaced in the order of their scores."""
        order = next(iter(self.forecasts.values())).order
        rows = order[self.rows.weights[order] > 0]
        return np.sort(rows[:: -(-len(rows) // checks.whole_number("most", most))])

    def _position(self, name: str, row: Any) -> int:
        if checks.whole_number(name, row, minimum=0) >= len(self.rows.y):
            raise ValueError(f"{name} must be a position below {len(self.rows.y)}, not {row}.")
        return int(row)

    def _neighbours(self, near: int, fraction: float) -> Array:
        """The nearest rows in standardised features. Categories are equal, or 1 apart."""
        near, distance = self._position("near", near), np.zeros(len(self.rows.y))
        if not 0 < checks.number("fraction", fraction) <= 1:
            raise ValueError(f"fraction must be above 0 and at most 1, not {fraction}.")
        for column in self.rows.given or self.rows.predicted:
            values = pd.Series(column.values)
            apart = ((values - values[near]) / values.std()).to_numpy() ** 2
            distance += np.where(np.isfinite(apart), apart, column.codes != column.codes[near])
        counted = self.rows.weights > 0
        return counted & (distance <= np.quantile(distance[counted], fraction))


def _concat(parts: dict[str, dict[str, Any]]) -> pd.DataFrame:
    tables = [pd.DataFrame({"forecast": name} | columns) for name, columns in parts.items()]
    return pd.concat(tables, ignore_index=True)


def _band(expected: Any, rows: Array) -> dict[str, Array]:
    return dict(zip(("band_low", "band_high"), chance_band(expected, rows), strict=True))


def _places(column: Binned) -> Any:
    """Each row's number or time, or else its bin as an ordered category."""
    if column.has_dates:
        return as_dates(column.values)
    if column.to_scale:
        return column.values
    labels = np.array([*column.labels, "missing"], dtype=object)
    places = pd.Categorical(labels[column.codes], pd.unique(labels), ordered=True)
    return places.remove_unused_categories()
