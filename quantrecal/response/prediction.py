"""One interface to what a model predicts, whether that is a mean or a whole distribution."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn, Self

import numpy as np

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.stacked import Stacked
from quantrecal.response.transforms import Transform


class Prediction(ABC):
    """A model's prediction for some rows: a `PointPrediction` or a `FullPrediction`."""

    @abstractmethod
    def __len__(self) -> int: ...

    def tie_breakers(self, y: Array) -> list[Array]:
        """Numbers that order rows of equal y as their scores do, whatever the dispersion."""
        dist = self.distribution(None, None, None)
        return [dist.to_scores(y), dist.to_scores_below(y)]

    @property
    def own_distribution(self) -> Distribution | None:
        """The distribution of y, if the model gives one."""
        return None

    @abstractmethod
    def centre(self) -> Array:
        """One predicted value a row, in y's units."""

    @abstractmethod
    def as_feature(self) -> Array:
        """One number a row, to stand in for covariates that have no distances."""

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> Array:
        """One value a row, with as much randomness as the model itself describes."""

    @abstractmethod
    def transformed(self, transform: Transform) -> Self:
        """This prediction of `transform.forward(y)` as a prediction of y."""

    @abstractmethod
    def with_trials(self, trials: Array) -> Self:
        """This probability of success as a prediction of the successes in `trials`."""

    @abstractmethod
    def join(self, parts: Sequence[Self]) -> Self:
        """The rows of `parts` one after another, on the same scale as this prediction."""

    @abstractmethod
    def estimate_dispersion(
        self, family: str | None, y: Array, weights: Array, power: float | None = None
    ) -> float | None:
        """The dispersion, from the rows with positive weight; None where none is needed."""

    @abstractmethod
    def distribution(
        self, family: str | None, dispersion: float | None, power: float | None = None
    ) -> Distribution:
        """The distribution of y. The arguments supply what the model leaves open."""


@dataclass(frozen=True)
class FullPrediction(Prediction):
    """A model's own distribution of y, which leaves nothing open."""

    dist: Distribution

    def __len__(self) -> int:
        return len(self.dist)

    @property
    def own_distribution(self) -> Distribution:
        return self.dist

    def centre(self) -> Array:
        return self.dist.mean()

    def as_feature(self) -> Array:
        return self.dist.ppf(0.5)

    def draw(self, rng: np.random.Generator) -> Array:
        return self.dist.sample(1, rng).ravel()

    def transformed(self, transform: Transform) -> Self:
        return type(self)(transform.restore(self.dist))

    def with_trials(self, trials: Array) -> NoReturn:
        raise TypeError("trials goes with a point prediction, but this model gives more.")

    def join(self, parts: Sequence[Self]) -> Self:
        return type(self)(Stacked.of([part.dist for part in parts]))

    def estimate_dispersion(
        self, family: str | None, y: Array, weights: Array, power: float | None = None
    ) -> None:
        return None

    def distribution(
        self, family: str | None, dispersion: float | None, power: float | None = None
    ) -> Distribution:
        if family is not None or dispersion is not None:
            raise ValueError(
                "family and dispersion describe a point prediction, but this model gives a "
                f"distribution of its own, {type(self.dist).__name__}. Leave them out, or pass a "
                "function that returns only the means, such as model.predict."
            )
        return self.dist


def as_prediction(base: Distribution | Prediction) -> Prediction:
    return FullPrediction(base) if isinstance(base, Distribution) else base
