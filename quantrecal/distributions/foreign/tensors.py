"""Any torch or TensorFlow Probability distribution, read through its own cdf."""

from __future__ import annotations

import copy
import weakref
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.numerics.batch import Support
from quantrecal.frames import as_numpy


class CdfBatch(Distribution):
    """A continuous distribution object, rebuilt in double precision around the rows in hand.

    `columns` stand in for the tensors of `template`, in the order that `swap` visits them.
    """

    def __init__(self, template: Any, *columns: Array) -> None:
        self._template, self._columns = template, columns

    @staticmethod
    @abstractmethod
    def tensor(values: Array) -> Any:
        """The framework's tensor, in double precision."""

    @staticmethod
    @abstractmethod
    def maps(transform: Any) -> tuple[Callable[[Any], Any], ...]:
        """A transform's forward map, its inverse, and the log of the inverse's slope."""

    @classmethod
    @abstractmethod
    def swap(cls, obj: Any, change: Callable[[Any], Any]) -> Any:
        """A copy of `obj` with `change` applied to every tensor in it."""

    @cached_property
    def _double(self) -> Any:
        columns = iter(self._columns)
        return self.swap(self._template, lambda _: self.tensor(next(columns)))

    def __len__(self) -> int:
        return len(self._columns[0])

    def __getitem__(self, rows: Any) -> CdfBatch:
        return type(self)(self._template, *(np.atleast_1d(c[rows]) for c in self._columns))

    def cdf(self, y: ArrayLike) -> Array:
        return self._evaluate("cdf", y, below=0, above=1)

    def logpdf(self, y: ArrayLike) -> Array:
        return self._evaluate("log_prob", y, below=-np.inf, above=-np.inf)

    def _evaluate(self, method: str, y: ArrayLike, below: float, above: float) -> Array:
        """The frameworks' formulas hold only inside the support."""
        y = self.align(y)[1]
        low, high = self.support()
        values = as_numpy(getattr(self._double, method)(self.tensor(y)))
        return np.where(y <= low, below, np.where(y >= high, above, values))


class TorchCdf(CdfBatch):
    @staticmethod
    def tensor(values: Array) -> Any:
        import torch

        return torch.tensor(values, dtype=torch.float64)

    @staticmethod
    def maps(transform: Any) -> tuple[Callable[[Any], Any], ...]:
        import torch

        chain = torch.distributions.ComposeTransform(transform)
        return chain, chain.inv, lambda y: -chain.log_abs_det_jacobian(chain.inv(y), y)

    @classmethod
    def swap(cls, obj: Any, change: Callable[[Any], Any]) -> Any:
        import torch

        if isinstance(obj, torch.Tensor):
            return change(obj)
        if isinstance(obj, list):
            return [cls.swap(part, change) for part in obj]
        if isinstance(obj, weakref.ref):  # A transform's cached inverse, which it remakes.
            return None
        if not isinstance(obj, torch.distributions.Distribution | torch.distributions.Transform):
            return obj
        twin = copy.copy(obj)
        parts = {name: cls.swap(part, change) for name, part in vars(obj).items()}
        vars(twin).update(parts, _validate_args=False)
        return twin

    def support(self) -> Support:
        import torch

        # A transformed distribution's own `support` is only its last transform's whole range.
        inner = self._double
        transforms: list[Any] = []
        while type(inner).support is torch.distributions.TransformedDistribution.support:
            inner, transforms = inner.base_dist, [*inner.transforms, *transforms]
        ends = np.empty((2, len(self)))
        ends[0] = as_numpy(getattr(inner.support, "lower_bound", -np.inf))
        ends[1] = as_numpy(getattr(inner.support, "upper_bound", np.inf))
        moved = self.tensor(ends)
        for transform in transforms:
            moved = transform(moved)
        low, high = np.sort(as_numpy(moved), axis=0)
        return low, high


class TfpCdf(CdfBatch):
    @staticmethod
    def tensor(values: Array) -> Any:
        import tensorflow as tf

        return tf.constant(values, dtype=tf.float64)

    @staticmethod
    def maps(transform: Any) -> tuple[Callable[[Any], Any], ...]:
        return transform.forward, transform.inverse, transform.inverse_log_det_jacobian

    @classmethod
    def swap(cls, obj: Any, change: Callable[[Any], Any]) -> Any:
        if isinstance(obj, list | tuple):
            return [cls.swap(part, change) for part in obj]
        if not hasattr(obj, "parameter_properties"):
            return change(obj)
        given = [
            name for name in obj.parameter_properties() if obj.parameters.get(name) is not None
        ]
        return obj.copy(**{name: cls.swap(obj.parameters[name], change) for name in given})

    def sf(self, y: ArrayLike) -> Array:
        return self._evaluate("survival_function", y, below=1, above=0)

    def support(self) -> Support:
        return self._support

    @cached_property
    def _support(self) -> tuple[Array, Array]:
        onto_support = self._double.experimental_default_event_space_bijector()
        ends = onto_support.forward(self.tensor(np.array([[-np.inf], [np.inf]])))
        low, high = np.sort(as_numpy(ends), axis=0)
        return low, high
