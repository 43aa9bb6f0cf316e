"""How often a joint forecast's box and region hold all the responses at once."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import betainc, betaincinv, ndtr

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.dependence.model import Dependence
from quantrecal.diagnostics.faults import FAMILY_ERROR_RATE, LEAST_TAIL, MARGIN
from quantrecal.distributions.joint import JointDistribution, place_of
from quantrecal.plots.joint import region
from quantrecal.sample.precision import effective_size

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The normal scores at which each response is tried, for a figure of a region.
_GRID = np.linspace(-5, 5, 301)


@dataclass(frozen=True)
class JointTables:
    """The numbers behind a diagnosis of several responses, from rows that have them all."""

    #: By stage: "before" and "after", or "model".
    forecasts: Mapping[str, JointDistribution]
    Y: Array
    weights: Array
    #: Each row's place among those that were given.
    positions: Array
    level: float
    dependence: Dependence | None

    def coverage(self) -> pd.DataFrame:
        """For each forecast's box and region, the share of rows inside, and its 95% interval.

        `fault` is "too small" or "too large" where the misses are half as many again as are due,
        or the reverse, and beyond the chance of both the test and the calibration rows.
        """
        columns = ["forecast", "set", "coverage", "coverage_low", "coverage_high", "fault"]
        return pd.DataFrame(list(self._coverages()) if len(self.Y) else [], columns=columns)

    def _coverages(self) -> Iterator[tuple[Any, ...]]:
        for stage, joint in self.forecasts.items():
            lower, upper = joint.box(self.level)
            in_box = ((lower <= self.Y) & (upper >= self.Y)).all(axis=1)
            yield stage, "box", *self._judge(in_box, joint)
            yield stage, "region", *self._judge(joint.contains(self.Y, self.level), joint)

    def _judge(self, inside: Array, joint: JointDistribution) -> tuple[float, float, float, str]:
        """By Jeffreys' interval for a proportion, on the effective number of rows."""
        share, size = np.average(inside, weights=self.weights), effective_size(self.weights)
        if self.dependence is not None:
            size /= self.dependence.design_effect(inside.astype(float), self.weights)
        low, high = betaincinv(*_jeffreys(share, size), ndtr([-MARGIN, MARGIN]))
        if origins := [each.origin for each in joint.marginals if each.origin is not None]:
            size = 1 / (1 / size + 1 / min(origin.size for origin in origins))
        chance_below = betainc(*_jeffreys(share, size), self.level)
        is_significant = min(chance_below, 1 - chance_below) < FAMILY_ERROR_RATE / 4
        ratio = (1 - share) / (1 - self.level)
        # A set of whole counts, or one with a guarantee, holds at least its level.
        may_be_large = bool(joint.conformal) or any(each.has_atoms for each in joint.marginals)
        fault = ""
        if is_significant and ratio > LEAST_TAIL:
            fault = "too small"
        elif is_significant and ratio < 1 / LEAST_TAIL and not may_be_large:
            fault = "too large"
        return float(share), low, high, fault

    def region(
        self, row: int | None = None, responses: Sequence[str | int] = (0, 1)
    ) -> pd.DataFrame:
        """A grid of two responses' values, and whether each is `inside` one row's region.

        `row` is a position among the rows that were given. The default is the first complete one.
        """
        names = next(iter(self.forecasts.values())).names
        pair = [] if isinstance(responses, str) else [place_of(each, names) for each in responses]
        if len(pair) != 2 or pair[0] == pair[1]:
            raise checks.refusal("responses", "two different responses", responses)
        matches = np.flatnonzero(self.positions == (self.positions if row is None else row))
        if len(matches) == 0:
            raise checks.refusal("row", "the position of a row with every response", row)
        grids = [
            self._grid(stage, joint[matches[:1]], pair) for stage, joint in self.forecasts.items()
        ]
        x, y = self.Y[matches[0], pair]
        return pd.concat(grids, ignore_index=True).assign(
            x_name=names[pair[0]], y_name=names[pair[1]], x_observed=x, y_observed=y
        )

    def _grid(self, stage: str, joint: JointDistribution, pair: list[int]) -> pd.DataFrame:
        axes = [np.unique(joint[j].from_scores(_GRID[:, None])) for j in pair]
        points = np.column_stack([each.ravel() for each in np.meshgrid(*axes)])
        points = points[np.isfinite(points).all(axis=1)]
        if len(joint.names) == 2:
            inside = joint.contains(points[:, pair], self.level)
        else:
            marginals = {joint.names[j]: joint[j] for j in pair}
            both = JointDistribution(marginals, joint.correlation[np.ix_(pair, pair)])
            inside = both.contains(points, self.level)
        x, y = points.T
        return pd.DataFrame({"forecast": stage, "x": x, "y": y, "inside": inside})


@dataclass(frozen=True)
class JointFigures:
    """The figure of several responses. Each one's own are at `diagnosis[name].plot`."""

    tables: JointTables

    def region(
        self,
        row: int | None = None,
        responses: Sequence[str | int] = (0, 1),
        ax: Axes | None = None,
    ) -> Axes:
        """One row's region for two responses, before and after recalibration."""
        return region(self.tables.region(row, responses), ax)


def _jeffreys(share: float, size: float) -> tuple[float, float]:
    return share * size + 0.5, (1 - share) * size + 0.5
