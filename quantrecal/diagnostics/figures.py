"""One call for each figure of a diagnosis."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from quantrecal import checks, plots
from quantrecal.diagnostics.tables import Tables
from quantrecal.plots.style import MOST_TICKS

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Figures:
    """Each method draws the table of the same name on `ax`, or on new axes, and returns them.

    Figures of single rows have room for one forecast: the latest, unless `forecast="before"`.
    """

    tables: Tables

    def pit_histogram(
        self, near: int | None = None, fraction: float = 0.1, *, ax: Axes | None = None
    ) -> Axes:
        """The PITs overall, or in the `fraction` of rows nearest to the row at position `near`."""
        return plots.pit_histogram(self.tables.pit_histogram(near, fraction), ax=ax)

    def calibration_curve(self, *, ax: Axes | None = None) -> Axes:
        """The share of outcomes below each predicted quantile."""
        return plots.calibration_curve(self.tables.calibration_curve(), ax=ax)

    def coverage(self, along: str = "prediction", *, ax: Axes | None = None) -> Axes:
        """Coverage along a feature, a group or the prediction."""
        table = self.tables.coverage(along, MOST_TICKS)
        return plots.coverage(table, ax, spells=self.tables.spells(along))

    def bias(self, along: str = "prediction", *, ax: Axes | None = None) -> Axes:
        """Whether the predictions are too high or too low, along any column."""
        return plots.bias(self.tables.bias(along, MOST_TICKS), ax, self.tables.spells(along))

    def misses(
        self, x: str, y: str, *, forecast: str | None = None, ax: Axes | None = None
    ) -> Axes:
        """A map over two features of the outcomes that fall outside their intervals."""
        return plots.misses(_one(self.tables.misses(x, y), forecast), ax=ax)

    def density(self, row: int = 0, *, ax: Axes | None = None) -> Axes:
        """The forecast for the row at this position, before and after recalibration."""
        return plots.density(self.tables.density(row), ax=ax)

    def fan(
        self, along: str = "prediction", *, forecast: str | None = None, ax: Axes | None = None
    ) -> Axes:
        """Intervals and outcomes along a feature or the prediction."""
        return plots.fan(_one(self.tables.fan(along), forecast), ax, self.tables.spells(along))

    def survival(self, where: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Predicted against Kaplan–Meier survival, for all rows or for another of the table's."""
        table = self.tables.survival()
        names = table["where"].unique().tolist()
        chosen = checks.choice("where", where or names[0], names)
        return plots.survival(table[table["where"] == chosen], ax=ax)

    def log_scores(self, *, ax: Axes | None = None) -> Axes:
        """A histogram of the rows' negative log-likelihoods."""
        return plots.log_scores(self.tables.log_scores(), ax=ax)


def _one(table: pd.DataFrame, forecast: str | None) -> pd.DataFrame:
    names = table["forecast"].unique().tolist()
    return table[table["forecast"] == checks.choice("forecast", forecast or names[-1], names)]
