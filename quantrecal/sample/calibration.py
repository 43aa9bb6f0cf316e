"""`Sample`: the calibration rows as one value."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.errors import InputError
from quantrecal.frames import Table
from quantrecal.sample.encoding import Encoder
from quantrecal.sample.labels import require_two_values
from quantrecal.sample.outcome import Outcome
from quantrecal.sample.row_labels import NO_LABELS, RowLabels
from quantrecal.sample.serial import time_blocks

_SHARED = ("known_support", "table", "encoder", "unused")


@dataclass(frozen=True, kw_only=True)
class Sample:
    """Held-out rows. A field has one value a row or is None, unless it is one of `_SHARED`."""

    outcome: Outcome
    #: Importance weights, of any scale.
    weights: Array
    labels: RowLabels = NO_LABELS
    #: Each row's place in the user's input.
    position: Array
    #: A mask of the rows that a guarantee ranks. None without a guarantee.
    ranked: Array | None = None
    #: Masks, as (rows, 2), of the outcomes that an inferred support ruled out, below and above.
    ruled_out: Array | None = None
    #: The `Distribution` by which learners describe the rows, if not the one that scores them.
    described_by: Any = None
    #: Where cross-validation left out whole hidden units: the `Distribution` of each row by a copy
    #: that saw the rest of its unit, as the model itself has.
    within_units: Any = None

    #: For each end of the forecast's support that was inferred, how far y is known to reach.
    known_support: tuple[float | None, float | None] = (None, None)
    #: The encoded features in the user's order, since a wide table is costly to copy.
    table: Array
    #: None where there are no features, and `table` has no columns.
    encoder: Encoder | None
    #: The user's other columns, in the user's order. One may hold the ids of hidden units.
    unused: pd.DataFrame | None = None

    @classmethod
    def read(
        cls,
        outcome: Outcome,
        features: Table,
        weights: Array,
        labels: RowLabels,
        allow_missing: bool = True,
    ) -> Self:
        """Encode the features, and refuse rows from which nothing can be learned."""
        if 0 < (largest := abs(outcome.values).max()) < 1 / checks.WIDEST_SCALE:
            raise InputError(
                f"y must reach {1 / checks.WIDEST_SCALE:g} in size, but its largest is "
                f"{largest:g}. Its variance would round to zero, so change its units.",
                argument="y",
            )
        encoder, table = None, np.empty((len(outcome), 0))
        if features is not None:
            encoder = Encoder.learn(features)
            table = encoder.encode(features, allow_missing)
            checks.same_length(y=len(outcome), features=len(table))
        sample = cls(
            outcome=outcome,
            weights=weights,
            labels=labels,
            position=np.arange(len(outcome)),
            table=table,
            encoder=encoder,
        )
        name = "groups" if labels.time is None else "time"
        if (units := getattr(sample, name)) is not None:
            reason = "Such rows cannot show how the next ones will differ."
            require_two_values(name, units[weights > 0], reason)
        return sample

    @property
    def y(self) -> Array:
        return self.outcome.values

    @property
    def groups(self) -> Array | None:
        """A code for each row's group."""
        return None if self.labels.groups is None else self.labels.groups.codes

    @property
    def time(self) -> Array | None:
        return self.labels.time

    def relabelled(self, **labels: Any) -> Self:
        """The same rows, with some fields of their `labels` replaced."""
        return replace(self, labels=replace(self.labels, **labels))

    def declared(self) -> list[str]:
        """How many open-ended outcomes, groups, times and strata there are, in words."""
        groups = "groups" if self.time is None else "series"
        strata = self.labels.strata and self.labels.strata.codes
        labels = {groups: self.groups, "times": self.time, "strata": strata}
        found = [f"{len(np.unique(v)):,} {name}" for name, v in labels.items() if v is not None]
        censored = np.isinf(self.outcome.upper - self.outcome.lower).sum()
        return [f"{censored:,} censored", *found] if censored else found

    def __len__(self) -> int:
        return len(self.outcome)

    def __getitem__(self, rows: Array) -> Self:
        """The rows of a mask, or those at some positions."""
        return type(self)(**self.take(rows))

    def take(self, rows: Array) -> dict[str, Any]:
        """The fields of `self[rows]`."""
        found = ((name, getattr(self, name)) for name in self.__dataclass_fields__)
        return {
            name: value if value is None or name in _SHARED else value[rows]
            for name, value in found
        }

    @cached_property
    def features(self) -> Array:
        is_whole = len(self) == len(self.table) and (self.position[1:] > self.position[:-1]).all()
        return self.table if is_whole else self.table[self.position]

    @cached_property
    def clusters(self) -> Array | None:
        """Codes for sets of rows that are about independent of each other. None if each row is."""
        if self.time is not None:
            return time_blocks(self.time)
        if self.groups is None:
            return None
        distinct, codes = np.unique(self.groups, return_inverse=True)
        return codes if len(distinct) < len(self) else None

    @property
    def estimation_weights(self) -> Array:
        """The weights from which the base may be estimated, such as its dispersion or bounds.

        Ranked rows have none. If every row is ranked, they all keep theirs, and serve only for
        what cannot change the order of their scores.
        """
        if self.ranked is None or self.ranked.all():
            return self.weights
        return self.weights * ~self.ranked
