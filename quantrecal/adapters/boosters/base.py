"""What a boosted model can tell beyond scikit-learn's conventions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

from quantrecal.adapters.base import Model
from quantrecal.checks import Array
from quantrecal.frames import Table
from quantrecal.sample.leaves.evidence import grown_on
from quantrecal.sample.leaves.trees import Trees


class Booster(ABC):
    """One library's model, as its scikit-learn wrapper or as its native booster."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @abstractmethod
    def columns(self) -> tuple[list[str] | None, int]:
        """The names of the model's columns, if it was given any, and their number."""

    @abstractmethod
    def objective(self) -> str:
        """The name of the loss on which the model was trained."""

    @abstractmethod
    def quantile_levels(self) -> list[float]:
        """The probabilities of the pinball loss, or none for another loss."""

    @abstractmethod
    def as_input(self, table: Table) -> Table:
        """`table` as the model's `predict` takes it."""

    def loss_power(self) -> float | None:
        """The power of the Tweedie deviance that the loss is: 1 for Poisson's, 2 for Gamma's."""
        return None

    @abstractmethod
    def last_trees(self, table: Table, count: int) -> Trees | None:
        """The last `count` trees that `predict` uses, for `as_input`'s table, or None."""

    def was_trained_on(self, table: Table, y: Array, predict: Callable[[], Array]) -> bool:
        """Whether `as_input`'s table and y are training rows. `predict()` predicts for them."""
        return grown_on(partial(self.last_trees, table), y, predict)

    def predict(self, table: Table) -> Array:
        """The prediction on the scale of y, given `as_input`'s table."""
        return self.model.predict(table)

    def classifies(self) -> bool:
        return self.objective().startswith(("binary", "multi"))
