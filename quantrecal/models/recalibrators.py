"""`Recalibrators`: a model's fitted recalibrator, or a mixed model's one for each kind of group.

A mixed model forecasts a known group with that group's effects, and a new one without. The errors
of the two forecasts differ, so each has its own correction.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from quantrecal import frames
from quantrecal.adapters.base import Forecast
from quantrecal.checks import Array
from quantrecal.corrections.copula import Copula
from quantrecal.corrections.global_ import GlobalMap
from quantrecal.distributions.base import Distribution, Origin
from quantrecal.distributions.combinators.stacked import Stacked
from quantrecal.errors import InputError, Row, rows_at, setting
from quantrecal.frames import Table
from quantrecal.recalibration.base import Recalibrator
from quantrecal.recalibration.online.starting import restarted
from quantrecal.sample.labels import Labels
from quantrecal.sample.row_labels import RowLabels

#: The rows that a recalibrator serves: all, those of known groups, or those of new ones.
Kind: TypeAlias = Literal["all", "known", "new"]


@dataclass(frozen=True)
class Recalibrators:
    """Applies to each row the recalibrator for its kind of group."""

    #: The recalibrator that learned from the most rows is first. Only a guarantee omits a kind.
    by_kind: Mapping[Kind, Recalibrator]

    @property
    def main(self) -> Recalibrator:
        return next(iter(self.by_kind.values()))

    @property
    def uncorrected(self) -> list[Kind]:
        """The kinds of group that keep the model's own forecast."""
        return [kind for kind, each in self.by_kind.items() if kind != "all" and _keeps_base(each)]

    def copies(self) -> Recalibrators:
        """The same fits, in recalibrators that can be changed."""
        return Recalibrators({kind: copy(each) for kind, each in self.by_kind.items()})

    def retrained(self, features: Table) -> Recalibrators:
        """Their streams, started again for a new base whose rows have such `features`."""
        recalibrators = self.copies()
        for each in recalibrators.by_kind.values():
            if each.fitted_.stream is not None:
                each.fitted_ = restarted(each.fitted_, features)
        return recalibrators

    def copula_for(self, groups: Labels | None, is_known: Array | None) -> Copula:
        """The copula that joins these rows. A new group's rows depend more on each other."""
        if is_known is None or len(self.by_kind) == 1:
            return self.main.fitted_.copula_for(groups)
        known = self.by_kind["known"].fitted_.copula_for(groups)
        return known.where(is_known, self.by_kind["new"].fitted_.copula_for(groups))

    def predict_dist(self, dist: Distribution, base: Forecast, labels: RowLabels) -> Distribution:
        def correct(recalibrator: Recalibrator, rows: Array | None) -> Distribution:
            return recalibrator.correct(*_take(rows, dist, base.features, labels))

        return self._route(correct, dist, base.is_known)

    def advance(
        self, dist: Distribution, y: Array, is_outlier: Array, base: Forecast, labels: RowLabels
    ) -> Distribution:
        def correct(recalibrator: Recalibrator, rows: Array | None) -> Distribution:
            part, features, own = _take(rows, dist, base.features, labels)
            # A kind of group that calibration left uncorrected has no stream, and stays so.
            if recalibrator.fitted_.stream is None:
                return recalibrator.correct(part, features, own)
            taken = slice(None) if rows is None else rows
            return recalibrator.advance(part, y[taken], is_outlier[taken], features, own)

        return self._route(correct, dist, base.is_known)

    def __str__(self) -> str:
        if "all" in self.by_kind:
            return repr(self.main)
        return ", ".join(
            f"{kind} groups: {'base left as it is' if kind in self.uncorrected else repr(each)}"
            for kind, each in self.by_kind.items()
        )

    def _route(
        self,
        correct: Callable[[Recalibrator, Array | None], Distribution],
        dist: Distribution,
        is_known: Array | None,
    ) -> Distribution:
        if is_known is None or "all" in self.by_kind or len(is_known) == 0:
            return correct(self.main, None)
        masks: dict[Kind, Array] = {"new": ~is_known, "known": is_known}
        places = {kind: np.flatnonzero(mask) for kind, mask in masks.items() if mask.any()}
        used = [self._serving(kind, rows) for kind, rows in places.items()]
        if len(used) == 1:
            return correct(used[0], None)

        parts, position = [], np.empty(len(dist), np.intp)
        for recalibrator, rows in zip(used, places.values(), strict=True):
            with rows_at(rows.tolist()):
                parts.append(correct(recalibrator, rows))
            position[rows] = np.arange(len(rows))
        result = Stacked(parts, is_known.astype(np.intp), position)
        seen = np.concatenate([each.fitted_.seen for each in used])
        result.origin = Origin(dist, seen, min(each.fitted_.effective_rows for each in used))
        return result

    def _serving(self, kind: Kind, rows: Array) -> Recalibrator:
        if kind not in self.by_kind:
            raise InputError(
                setting("guarantee", True),
                " holds only for rows like those of calibration, "
                f"which had no {kind} group, but row ",
                Row(int(rows[0])),
                " is from one. A group is known if the model was fitted to it.",
                count=len(rows),
            )
        return self.by_kind[kind]


def _keeps_base(recalibrator: Recalibrator) -> bool:
    correction = recalibrator.fitted_.correction
    return isinstance(correction, GlobalMap) and correction.keeps_base


def _take(
    rows: Array | None, dist: Distribution, features: Table, labels: RowLabels
) -> tuple[Distribution, Table, RowLabels]:
    """The forecasts, features and labels of some rows, or with None of them all."""
    if rows is None:
        return dist, features, labels
    return dist[rows], None if features is None else frames.take_rows(features, rows), labels[rows]
