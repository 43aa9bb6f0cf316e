"""skorch, which gives a PyTorch module scikit-learn's interface."""

import inspect
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from quantrecal import frames
from quantrecal.adapters.base import Model
from quantrecal.adapters.losses import Loss, read_loss
from quantrecal.adapters.networks.inputs import read_array, read_frame
from quantrecal.adapters.networks.torch import tensor_maker
from quantrecal.adapters.sklearn.regressor import Regressor
from quantrecal.checks import Array
from quantrecal.frames import Table


class Skorch(Regressor):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.check()
        parameters = inspect.signature(model.module_.forward).parameters.values()
        needed = [each for each in parameters if each.default is each.empty]
        #: The arguments of `forward` that must be given. skorch fills them from columns by name.
        self._names = [each.name for each in needed if each.kind is each.POSITIONAL_OR_KEYWORD]
        self._takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
        self.takes_matrix = len(self._names) == 1 or not (self._names or self._takes_any)

    def is_fitted(self) -> bool:
        return self.model.initialized_

    def kind(self) -> str:
        """Every net has `predict_proba`, but only a classifier has classes."""
        return "classifier" if hasattr(type(self.model), "classes_") else "regressor"

    @cached_property
    def loss(self) -> Loss:
        # `torch.compile` wraps the criterion.
        criterion = getattr(self.model.criterion_, "_orig_mod", self.model.criterion_)
        loss = read_loss("skorch", type(criterion).__name__, self.model)
        return loss if getattr(criterion, "log_input", True) else loss._replace(link=None)

    def predict(self, table: Table) -> Array:
        """skorch undoes no log link, unless the user gave it a function that does."""
        outputs = self.model.predict(table)
        is_log = self.loss.link == "log" and not callable(self.model.predict_nonlinearity)
        return np.exp(outputs, dtype=np.float64) if is_log else outputs

    def as_input(self, table: Table) -> Table:
        frame = frames.as_pandas(table)
        convert = tensor_maker(self.model.module_)
        if self.takes_matrix:
            return convert(read_array(table) if frame is None else read_frame(frame))
        if frame is None or isinstance(table, Mapping):
            return table
        columns = frame if self._takes_any else frames.select(frame, self._names)
        return {name: convert(read_frame(columns[[name]])) for name in columns}
