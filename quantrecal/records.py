"""`Record`: an immutable value that a saved file can hold."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np

from quantrecal.checks import Array


@dataclass(frozen=True, eq=False)
class Record:
    """Numbers, text, read-only arrays and other records, each under its field's name.

    The `kind` and the fields' names are part of the file format. To change what a released kind
    holds or does, add a new kind. Whatever is built from the fields, such as a search index, is
    a `cached_property`, and is neither saved nor pickled.
    """

    #: A name and a version, such as "blend/1".
    kind: ClassVar[str]

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray) and value.flags.writeable:
                object.__setattr__(self, name, read_only(value))

    def state(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """For records that hold only arrays: those of all the `parts`, end to end."""
        states = [part.state() for part in parts]
        return cls(**{key: np.concatenate([state[key] for state in states]) for key in states[0]})

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), tuple(self.state().values())


def read_only(array: Array) -> Array:
    view = array.view()
    view.setflags(write=False)
    return view
