"""The three kinds of keyword that come with a model, and the error for a keyword of no kind."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Any, NamedTuple, TypeAlias

import pandas as pd
from numpy.typing import ArrayLike

from quantrecal import checks
from quantrecal.adapters.base import ROW_INPUTS
from quantrecal.frames import Table
from quantrecal.response.bounds import OPEN, Bounds, GivenBounds, check_bounds
from quantrecal.response.description import Description
from quantrecal.response.links import LINKS
from quantrecal.sample.outcome import not_supported
from quantrecal.sample.row_labels import LABELS

#: The names or positions of columns of X, or a function of X.
Features: TypeAlias = str | int | Sequence[Hashable] | Callable[[Table], Table]
#: One value a row, one value for all rows, or the name of a column of X. None means not given.
RowInput: TypeAlias = ArrayLike | str | None


@dataclass(frozen=True)
class Settings:
    """What the user says about the response and the features. `recalibrate` documents each."""

    family: str | None
    dispersion: float | None
    power: float | None
    target_transform: object
    #: None where they are to be found from y.
    bounds: Bounds | None
    features: Features | None
    offset_link: str | None
    trained_with_margin: bool | None

    @classmethod
    def check(
        cls,
        family: str | None = None,
        dispersion: float | None = None,
        power: float | None = None,
        target_transform: object = None,
        bounds: GivenBounds = None,
        features: Features | pd.Index | None = None,
        offset_link: str | None = None,
        trained_with_margin: bool | None = None,
    ) -> Settings:
        """The settings as plain values, which a file can hold."""
        if dispersion is not None:
            dispersion = checks.number("dispersion", dispersion)
            checks.positive("dispersion", dispersion)
        if power is not None:
            power = checks.number("power", power)
            if not (family == "tweedie" and 1 < power < 2):
                raise ValueError(
                    'power goes with family="tweedie" and lies between 1 and 2, but it is '
                    f"{power:g} with {family=}."
                )
        if isinstance(features, pd.Index):
            features = features.tolist()
        if offset_link is not None:
            checks.choice("offset_link", offset_link, LINKS)
        if not isinstance(trained_with_margin, bool | None):
            raise checks.refusal("trained_with_margin", "True or False", trained_with_margin)
        return cls(
            family,
            dispersion,
            power,
            target_transform,
            check_bounds(bounds),
            features,
            offset_link,
            trained_with_margin,
        )

    @property
    def description(self) -> Description:
        """What they say of the response, before anything is learned from y."""
        return Description(self.family, self.dispersion, self.power, self.bounds or OPEN)


SETTINGS = tuple(field.name for field in fields(Settings))


class Keywords(NamedTuple):
    """The keywords of `recalibrate`, `diagnose` or `predict_dist`, by kind."""

    settings: Settings
    #: The row inputs and labels that have a value.
    inputs: dict[str, RowInput]
    #: The rest, which only the model's adapter can know.
    options: dict[str, Any]

    @classmethod
    def sort(cls, keywords: Mapping[str, Any]) -> Keywords:
        settings, inputs, options = {}, {}, {}
        for name, value in keywords.items():
            if name in ("event", "entry"):
                raise not_supported("This call", name)
            if name in SETTINGS:
                settings[name] = value
            elif name not in ROW_INPUTS + LABELS:
                options[name] = value
            elif value is not None:
                inputs[name] = value
        return cls(Settings.check(**settings), inputs, options)


def unknown_keyword(call: str, name: str, known: Collection[str]) -> TypeError:
    """The error for a keyword that the call does not take.

    >>> unknown_keyword("recalibrate", "famly", ["family", "power"])
    TypeError("recalibrate() got an unexpected keyword argument 'famly'. Did you mean 'family'?")
    """
    nearest = get_close_matches(name, known, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Here it takes {', '.join(known)}."
    return TypeError(f"{call}() got an unexpected keyword argument {name!r}. {hint}")


def unknown_keyword_of(call: Callable[..., object], name: str, others: Iterable[str]) -> TypeError:
    """`unknown_keyword` for a function that takes `others` beside those in its signature."""
    parameters = inspect.signature(call).parameters.values()
    own = [each.name for each in parameters if each.kind is not each.VAR_KEYWORD]
    return unknown_keyword(call.__name__, name, dict.fromkeys([*own, *others]))
