"""What the gradient boosting libraries share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

from quantrecal.adapters.sklearn.regressor import Regressor
from quantrecal.checks import Array
from quantrecal.frames import Table
from quantrecal.response.links import LINKS, Link
from quantrecal.sample.leaves.evidence import grown_on
from quantrecal.sample.leaves.trees import Trees

#: LightGBM's and XGBoost's names for a regression of proportions.
_LOGISTIC = ("cross_entropy", "xentropy", "reg:logistic")


class Booster(Regressor, ABC):
    """One library's model, as its scikit-learn wrapper or as its native booster."""

    converts_frames = True

    @abstractmethod
    def objective(self) -> str:
        """The name of the loss on which the model was trained."""

    @abstractmethod
    def last_trees(self, table: Table, count: int) -> Trees | None:
        """The last `count` trees that `predict` uses, for `as_input`'s table, or None."""

    def kind(self) -> str | None:
        return "classifier" if self.objective().startswith(("binary", "multi")) else super().kind()

    def link(self) -> Link | None:
        return LINKS["logit"] if self.objective() in _LOGISTIC else super().link()

    def was_trained_on(
        self, inputs: Callable[[], Table], y: Array, predict: Callable[[], Array]
    ) -> bool:
        return grown_on(partial(self.last_trees, inputs()), y, predict)
