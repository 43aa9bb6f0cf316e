"""`MeanFamily`: a family that can be stated as a GLM states it, by a mean and a dispersion."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.family import Family


class MeanForm(NamedTuple):
    """The arguments of `from_mean`, with the defaults filled in."""

    mean: Array
    dispersion: Array
    power: ArrayLike
    trials: ArrayLike


class MeanFamily(Family):
    """A family that can turn a model's point predictions into distributions.

    Its class attributes say what is needed to estimate the dispersion φ.
    """

    #: The p of the variance φμᵖ, or of its leading term at small means. It scales the residuals.
    variance_power: ClassVar[float]
    #: False where the mean fixes the variance.
    has_dispersion: ClassVar[bool] = True
    #: Whether `from_mean` takes a `power`, for which `variance_power` is then the default.
    has_power: ClassVar[bool] = False
    #: Whether `from_mean` needs `trials`. Its `mean` is then that of one trial.
    has_trials: ClassVar[bool] = False
    #: The least and the greatest mean.
    mean_range: ClassVar[tuple[float, float]] = (0, np.inf)
    #: Whether y must be above zero.
    needs_positive_y: ClassVar[bool] = False

    @classmethod
    def from_mean(
        cls,
        mean: ArrayLike,
        dispersion: ArrayLike | None = None,
        *,
        power: ArrayLike | None = None,
        trials: ArrayLike | None = None,
    ) -> Self:
        """The distributions with this mean and dispersion.

        >>> from quantrecal import Gamma
        >>> Gamma.from_mean(10, dispersion=0.5)
        <Gamma(mean=10, shape=2): 1 rows>
        """
        name = cls.__name__
        if cls.has_dispersion and dispersion is None:
            raise ValueError(f"dispersion is needed, since a mean alone does not settle a {name}.")
        phi = np.ones(1) if dispersion is None else checks.positive("dispersion", dispersion)
        if not cls.has_dispersion:
            advice = f"The mean of a {name} fixes its variance."
            checks.require("dispersion", phi, phi == 1, "1 or left out", advice)
        if cls.has_trials != (trials is not None):
            rule = "is needed" if cls.has_trials else "must be left out"
            raise ValueError(f"trials {rule} for a {name}.")
        if not cls.has_power and power is not None and np.any(power != cls.variance_power):
            raise ValueError(f"power must be left out for a {name}, whose power is fixed.")
        given = MeanForm(
            mean=checks.column("mean", mean),
            dispersion=phi,
            power=cls.variance_power if power is None else power,
            trials=1 if trials is None else trials,
        )
        return cls._from_mean(given)

    @classmethod
    @abstractmethod
    def _from_mean(cls, given: MeanForm) -> Self: ...
