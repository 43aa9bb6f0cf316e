"""One interface to what a model predicts, whether that is a mean or a whole distribution."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NoReturn, Self

import numpy as np
from scipy.special import ndtr

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.stacked import Stacked
from quantrecal.distributions.combinators.survival import on_curves
from quantrecal.distributions.families.counts import NegativeBinomial, Poisson
from quantrecal.distributions.families.empirical import Empirical
from quantrecal.distributions.families.normal import Normal
from quantrecal.distributions.families.quantile_grid import QuantileGrid
from quantrecal.distributions.family import Family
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
    def moved(self, move: Callable[[Array], Array]) -> Self:
        """With an exposure or offset: `move` maps values of y, whose last axis is the rows."""

    @abstractmethod
    def with_trials(self, trials: Array) -> Self:
        """This probability of success as a prediction of the successes in `trials`."""

    @abstractmethod
    def join(self, parts: Sequence[Self], rows: Array) -> Self:
        """These `rows` of all the `parts` laid end to end, on the same scale as this prediction."""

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

    def moved(self, move: Callable[[Array], Array]) -> Self:
        dist, params = self.dist, self.dist.params
        if isinstance(dist, Normal):
            mean, above = move(np.array([params["mean"], params["mean"] + params["sd"]]))
            return type(self)(Normal(mean=mean, sd=above - mean))
        if isinstance(dist, Poisson | NegativeBinomial):
            return type(self)(type(dist)(**params | {"mean": move(params["mean"])}))
        if isinstance(dist, Empirical | QuantileGrid):
            # The first and last knots only carry the tails.
            values = move(dist.values[:, 1:-1].T).T
            if isinstance(dist, Empirical):
                return type(self)(Empirical(values))
            return type(self)(QuantileGrid(ndtr(dist.levels[1:-1]), values))
        raise TypeError(
            f"exposure and offset cannot be applied to this model's {type(dist).__name__}. Pass a "
            "function of X that returns the distribution with them included."
        )

    def with_trials(self, trials: Array) -> NoReturn:
        raise TypeError("trials goes with a point prediction, but this model gives more.")

    def join(self, parts: Sequence[Self], rows: Array) -> Self:
        dists = [part.dist for part in parts]
        if isinstance(self.dist, Family) and all(type(each) is type(self.dist) for each in dists):
            return type(self)(self.dist.concatenated(dists)[rows])
        return type(self)(on_curves(Stacked.of, dists)[rows])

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
