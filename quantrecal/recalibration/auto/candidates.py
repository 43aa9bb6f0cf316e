"""Ways to see a row's score as shift + stretch × rest, each leaving less to the rest."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.recalibration.auto.inputs import Covariates, centre_and_spread, filled
from quantrecal.recalibration.auto.location import Location
from quantrecal.recalibration.auto.scale import Scale
from quantrecal.recalibration.scoring import CalibrationRows, canonical_order
from quantrecal.sample.splits import Folds


class View(NamedTuple):
    shift: Array | float = 0.0
    stretch: Array | float = 1.0
    #: Rows that are near each other here have a like rest. None means that all rows do.
    points: Array | None = None


@dataclass(frozen=True)
class Viewer:
    """The learned location and scale, from which every view of a new row follows."""

    covariates: Covariates
    location: Location
    scale: Scale
    #: Quantiles of the shift, the corrected centre and the log stretch, which turn them to ranks.
    quantiles: Array
    #: New rows get the average of the folds' models, whose errors are this much smaller.
    shrink: float

    @classmethod
    def learn(
        cls, rows: CalibrationRows, rng: np.random.Generator, n_jobs: Any
    ) -> tuple[Viewer, CalibrationRows, dict[str, View]] | None:
        """The viewer, the rows that can judge it, and their views out of fold.

        None where the rows differ in nothing but y.
        """
        centre, spread = centre_and_spread(rows.dist)
        covariates = Covariates.learn(rows.features, centre, spread)
        table = covariates.table(rows.features, centre, spread)
        if table.shape[1] == 0:
            return None
        # In order of their covariates, the rows keep their folds whatever happens to one y.
        order = canonical_order(*np.nan_to_num(table.T, nan=np.inf), rows.scores, rows.weights)
        rows, table, centre, spread = rows[order], table[order], centre[order], spread[order]
        folds = Folds.draw(len(rows), rng, n_jobs)
        location, shift = Location.learn(table, rows, folds)

        judged = folds.judged
        rows, table, probes = rows[judged], table[judged], folds.probes[judged]
        summary = [shift, covariates.corrected(centre[judged], spread[judged], shift)]
        residuals, again = rows.scores - shift, Folds.draw(len(rows), rng, n_jobs)
        inputs = np.column_stack([table, *summary]).astype(np.float32)
        scale, stretch = Scale.learn(
            inputs, residuals, rows.weights, folds if judged.all() else again
        )
        shrink = 1.0
        if probes.any():
            removed = location.averaged_out(table[probes], rows.dist[probes], folds.labels[probes])
            shrink = _shrink(np.sqrt(removed) / stretch[probes], residuals / stretch)
        summaries = np.array([*summary, np.log(stretch)], dtype=np.float32)
        quantiles = np.quantile(summaries, np.linspace(0, 1, 33), axis=1, method="nearest").T
        viewer = cls(covariates, location, scale, quantiles, 1.0)
        return replace(viewer, shrink=shrink), rows, viewer._views(table, summary, stretch)

    def views(self, dist: Distribution, features: Array) -> dict[str, View]:
        centre, spread = centre_and_spread(dist)
        table = self.covariates.table(features, centre, spread)
        shift = self.location.predict(table, dist)
        summary = [shift, self.covariates.corrected(centre, spread, shift)]
        stretch = self.scale.predict(np.column_stack([table, *summary]).astype(np.float32))
        return self._views(table, summary, stretch)

    def _views(self, table: Array, summary: list[Array], stretch: Array) -> dict[str, View]:
        pairs = zip([*summary, np.log(stretch)], self.quantiles, strict=True)
        ranks = np.column_stack([_ranks(*pair) for pair in pairs]).astype(np.float32)
        return {
            "global": View(),
            "location": View(summary[0], self.shrink),
            "scale": View(summary[0], self.shrink * stretch),
            "shape": View(summary[0], self.shrink * stretch, ranks),
            "neighbours": View(points=filled(table)),
        }


def _shrink(removed: Array, residuals: Array) -> float:
    """The factor by which `residuals` shrink on losing an independent part of size `removed`."""
    cap = 4 * np.median(abs(residuals))
    share = np.mean(removed.clip(max=cap) ** 2) / (np.mean(residuals.clip(-cap, cap) ** 2) + 1e-300)
    return float(np.sqrt(1 - min(share, 0.5)))


def _ranks(values: Array, quantiles: Array) -> Array:
    """From 0 to 1, continuous even where the quantiles tie."""
    distinct, counts = np.unique(quantiles, return_counts=True)
    middles = (counts.cumsum() - counts / 2) / counts.sum()
    return np.interp(values.astype(np.float32), distinct, middles)
