"""NGBoost."""

from collections.abc import Callable

from quantrecal.adapters.sklearn.regressor import Regressor
from quantrecal.distributions.base import Distribution
from quantrecal.frames import Table


class NGBoost(Regressor):
    def is_fitted(self) -> bool:
        return bool(self.model.base_models)

    def columns(self) -> tuple[list[str] | None, int | None]:
        names, _ = super().columns()
        return names, getattr(self.model, "n_features", None)

    def own_distribution(self) -> Callable[[Table], Distribution]:
        return self.model.pred_dist
