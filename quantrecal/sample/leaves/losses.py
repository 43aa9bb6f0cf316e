"""The losses that trees are grown on, as far as it takes to check a leaf's value."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from quantrecal.checks import Array

#: XGBoost's constants for its smoothed quantile loss: the width, and the least curvature.
_SMOOTHING = 0.04
_LEAST_CURVATURE = 3e-4


class Loss(ABC):
    """A loss as a function of the margin, which is the sum of a boosted model's trees."""

    #: What a rounded prediction adds to its margin's error, in units of the precision.
    link_rounding: ClassVar[float] = 0

    def margin(self, prediction: Array) -> Array:
        """The link function."""
        return prediction

    @abstractmethod
    def derivatives(self, y: Array, margin: Array) -> tuple[Array, Array]:
        """Each row's negative gradient, and its Hessian."""

    def residuals(self, y: Array, margin: Array, step: Array) -> tuple[Array, Array]:
        """The negative gradients after a leaf's Newton step, which makes their sum zero."""
        gradient, hessian = self.derivatives(y, margin)
        return gradient - hessian * step, hessian


class SquaredError(Loss):
    """It also stands in for an unknown loss, whose leaves it then fails to solve."""

    def derivatives(self, y: Array, margin: Array) -> tuple[Array, Array]:
        return y - margin, np.ones(len(y))


@dataclass(frozen=True)
class Deviance(Loss):
    """Tweedie's deviance with a log link. Poisson's has the power 1, and the Gamma's 2."""

    power: float
    #: The factor by which a library inflates the Hessian, to take shorter steps.
    damping: float = 1
    link_rounding = 1

    def margin(self, prediction: Array) -> Array:
        return np.log(prediction)

    def derivatives(self, y: Array, margin: Array) -> tuple[Array, Array]:
        observed = y * np.exp((1 - self.power) * margin)
        expected = np.exp((2 - self.power) * margin)
        hessian = (self.power - 1) * observed + (2 - self.power) * expected
        return observed - expected, self.damping * hessian


class CrossEntropy(Loss):
    link_rounding = 1

    def margin(self, prediction: Array) -> Array:
        return special.logit(prediction)

    def derivatives(self, y: Array, margin: Array) -> tuple[Array, Array]:
        probability = special.expit(margin)
        return y - probability, probability * (1 - probability)


@dataclass(frozen=True)
class Pinball(Loss):
    """The loss of a quantile. A leaf's step is that quantile of its rows' errors."""

    level: float
    #: How far a library moves the step away from that quantile.
    nudge: float = 0

    def derivatives(self, y: Array, margin: Array) -> tuple[Array, Array]:
        return self.level * (y > margin) - (1 - self.level) * (y < margin), np.ones(len(y))

    def residuals(self, y: Array, margin: Array, step: Array) -> tuple[Array, Array]:
        return self.derivatives(y, margin + step)


class _Smoothed(Loss):
    """A kinked loss that XGBoost rounds off, by a width that follows the size of the errors."""

    @staticmethod
    def _scale(errors: Array) -> float:
        return float(np.mean(np.sqrt(np.abs(errors))) ** 2)


@dataclass(frozen=True)
class SmoothPinball(_Smoothed):
    """XGBoost's quantile loss from version 3.4."""

    level: float

    def derivatives(self, y: Array, margin: Array) -> tuple[Array, Array]:
        scale = self._scale(y - margin)
        scaled = (y - margin) / (_SMOOTHING * scale)
        sign = np.tanh(scaled)
        curvature = np.divide(sign, scaled, out=np.ones(len(y)), where=scaled != 0)
        hessian = np.maximum(curvature, _LEAST_CURVATURE) / (2 * _SMOOTHING)
        return scale / 2 * (sign + 2 * self.level - 1), hessian


class SmoothAbsolute(_Smoothed):
    """XGBoost's absolute error from version 3.4."""

    def derivatives(self, y: Array, margin: Array) -> tuple[Array, Array]:
        error = y - margin
        scale = self._scale(error)
        hessian = scale / np.hypot(scale, error)
        return error * hessian, hessian
