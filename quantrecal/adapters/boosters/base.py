"""What the gradient boosting libraries share."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from quantrecal.adapters.sklearn.regressor import Regressor
from quantrecal.checks import Array
from quantrecal.frames import Table
from quantrecal.sample.leaves.evidence import grown_on
from quantrecal.sample.leaves.trees import Trees


class Booster(Regressor, ABC):
    """One library's model, as its scikit-learn wrapper or as its native booster."""

    converts_frames = True

    @abstractmethod
    def last_trees(self, table: Table, count: int) -> Trees | None:
        """The last `count` trees that `predict` uses, for `as_input`'s table, or None."""

    def was_trained_on(
        self, inputs: Callable[[], Table], y: Array, predict: Callable[[], Array]
    ) -> bool:
        if self.loss.errors:
            # A leaf's value then depends on the events, which y lacks.
            return False
        return grown_on(lambda count: self.last_trees(inputs(), count), y, predict)
