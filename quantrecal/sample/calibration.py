"""`Sample`: the calibration rows as one value."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.errors import InputError
from quantrecal.frames import Table
from quantrecal.sample.encoding import Encoder
from quantrecal.sample.labels import (
    holds_numbers,
    read_cutoffs,
    read_labels,
    read_times,
    require_same_kind,
    require_two_values,
)
from quantrecal.sample.serial import time_blocks

_SHARED = ("group_names", "stratum_names", "known_support", "time_is_number", "table", "encoder")


@dataclass(frozen=True, kw_only=True)
class Sample:
    """Held-out rows. A field has one value a row or is None, unless it is one of `_SHARED`."""

    y: Array
    #: Importance weights, of any scale.
    weights: Array
    #: Each row's place in the user's input.
    position: Array
    #: Rows that share a code are dependent. With `time` they are a series.
    groups: Array | None = None
    #: When each outcome occurred.
    time: Array | None = None
    #: When each forecast was made, if that was several steps ahead.
    cutoff: Array | None = None
    #: Places among `stratum_names`. A guarantee holds within each.
    strata: Array | None = None
    #: A mask of the rows that a guarantee ranks, and from which nothing may be learned.
    set_aside: Array | None = None
    #: Masks, as (rows, 2), of the outcomes that an inferred support ruled out, below and above.
    ruled_out: Array | None = None

    group_names: tuple[str, ...] = ()
    stratum_names: tuple[str, ...] = ()
    #: For each end of the forecast's support that was inferred, how far y is known to reach.
    known_support: tuple[float | None, float | None] = (None, None)
    #: Whether `time` came as plain numbers, rather than as dates or durations.
    time_is_number: bool = True
    #: The encoded features in the user's order, since a wide table is costly to copy.
    table: Array
    #: None where there are no features, and `table` has no columns.
    encoder: Encoder | None

    @classmethod
    def read(
        cls,
        y: Array,
        features: Table,
        allow_missing: bool,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
        time: ArrayLike | None,
        strata: ArrayLike | None,
        cutoff: ArrayLike | None = None,
    ) -> Self:
        """Check and encode what came with the finite outcomes y."""
        if 0 < (largest := abs(y).max()) < 1 / checks.WIDEST_SCALE:
            raise InputError(
                f"y must reach {1 / checks.WIDEST_SCALE:g} in size, but its largest is "
                f"{largest:g}. Its variance would round to zero, so change its units.",
                argument="y",
            )
        encoder, table = None, np.empty((len(y), 0))
        if features is not None:
            encoder = Encoder.learn(features)
            table = encoder.encode(features, allow_missing)
            checks.same_length(y=len(y), features=len(table))
        stratum = None if strata is None else read_labels("strata", strata, len(y))
        group = None if groups is None else read_labels("groups", groups, len(y))
        times = None if time is None else read_times("time", time, len(y))
        sample = cls(
            y=y,
            weights=checks.sample_weights(sample_weight, len(y)),
            position=np.arange(len(y)),
            groups=None if group is None else group.codes,
            time=times,
            cutoff=None if cutoff is None else read_cutoffs(cutoff, times),
            strata=None if stratum is None else stratum.codes,
            group_names=() if group is None else group.names,
            stratum_names=() if stratum is None else stratum.names,
            time_is_number=time is None or holds_numbers(time),
            table=table,
            encoder=encoder,
        )
        name = "groups" if time is None else "time"
        if (units := getattr(sample, name)) is not None:
            reason = "Such rows cannot show how the next ones will differ."
            require_two_values(name, units[sample.weights > 0], reason)
        if cutoff is not None:
            require_same_kind(cutoff, time)
        return sample

    def declared(self) -> list[str]:
        """How many groups, times and strata there are, in words."""
        groups = "groups" if self.time is None else "series"
        labels = {groups: self.groups, "times": self.time, "strata": self.strata}
        return [f"{len(np.unique(v)):,} {name}" for name, v in labels.items() if v is not None]

    def __len__(self) -> int:
        return len(self.y)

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
        """The weights with which a dispersion or bounds may be estimated."""
        return self.weights if self.set_aside is None else self.weights * ~self.set_aside
