"""Point predictions, and the families that make distributions of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.families.by_name import FAMILIES
from quantrecal.response.dispersion import LEAST_SPREAD, overdispersion, wild
from quantrecal.response.prediction import Prediction
from quantrecal.response.transforms import IDENTITY, LOG, Transform

DEFAULT_FAMILY = "normal"

#: A family's own parameters from the mean μ, the dispersion φ and Tweedie's power p.
_PARAMETERS: dict[str, Callable[..., dict[str, Array | float]]] = {
    "normal": lambda mu, phi, p: {"mean": mu, "sd": np.sqrt(phi)},
    "gamma": lambda mu, phi, p: {"mean": mu, "shape": 1 / phi},
    "lognormal": lambda mu, phi, p: {"meanlog": np.log(mu) - phi / 2, "sdlog": np.sqrt(phi)},
    "inverse_gaussian": lambda mu, phi, p: {"mean": mu, "dispersion": phi},
    "tweedie": lambda mu, phi, p: {"mean": mu, "dispersion": phi, "power": p},
    "negative_binomial": lambda mu, phi, p: {"mean": mu, "size": 1 / phi},
    "poisson": lambda mu, phi, p: {"mean": mu},
    "binomial": lambda mu, phi, p: {"prob": mu},
}
#: The p of the variance φμᵖ. The negative binomial's is μ + φμ², and its residuals are Poisson's.
_POWERS = {"normal": 0, "negative_binomial": 1, "tweedie": 1.5, "gamma": 2, "inverse_gaussian": 3}
_WITHOUT_DISPERSION = ("poisson", "binomial")


@dataclass(frozen=True)
class PointPrediction(Prediction):
    """A model's predicted means, which lack a dispersion.

    `mean` is on the model's own scale, and `transform` says how that relates to y. The normal
    family describes the errors on the model's scale where it suits them, and any other describes y
    itself. With `trials`, `mean` is the probability of success in one trial.

    >>> point = PointPrediction(np.array([10.0]))
    >>> point.distribution("gamma", dispersion=0.5).quantiles([0.05, 0.95]).round(3)
    array([[ 1.777, 23.719]])
    """

    mean: Array
    transform: Transform = IDENTITY
    trials: Array | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "mean", checks.finite("The model's prediction", self.mean))

    def __len__(self) -> int:
        return len(self.mean)

    @property
    def own_means(self) -> Array:
        return self.mean

    def centre(self) -> Array:
        return self.transform.inverse(self.mean) * (1 if self.trials is None else self.trials)

    def as_feature(self) -> Array:
        return self.mean

    def draw(self, rng: np.random.Generator) -> Array:
        return self.mean

    def transformed(self, transform: Transform) -> Self:
        if transform == IDENTITY:
            return self
        return replace(self, transform=transform.then(self.transform))

    def with_trials(self, trials: Array) -> Self:
        return replace(self, trials=trials)

    def join(self, parts: Sequence[Self]) -> Self:
        # Each part may have fitted its own transform of y, and one dispersion needs one scale.
        means = [
            part.mean if part.transform == self.transform else self.transform.forward(part.centre())
            for part in parts
        ]
        return type(self)(np.concatenate(means), self.transform)

    def estimate_dispersion(
        self, family: str | None, y: Array, weights: Array, power: float | None = None
    ) -> float | None:
        """The dispersion under `family`, from the rows with positive weight; None if it has none.

        It is Pearson's estimate, Σw(y − μ)²/V(μ) ÷ Σw, which for the normal family is the mean
        squared error. The log-normal's is the maximum likelihood estimate of sdlog².
        """
        family, mean, transform = self._under(family)
        if family in _WITHOUT_DISPERSION:
            return None
        used = weights > 0
        if family in ("gamma", "lognormal", "inverse_gaussian"):
            advice = 'family="tweedie" allows zeros, and family="normal" allows any y.'
            checks.require("y", y, (y > 0) | ~used, f"positive under family={family!r}", advice)
        y = transform.of_response(y, used)[used]
        mean, weights = mean[used], weights[used]

        if family == "lognormal":
            size, residuals = np.ones(len(y)), np.log(y / mean)
        else:
            unit = mean ** ((power or _POWERS[family]) / 2)
            size, residuals = abs(mean) / unit, (y - mean) / unit
        weights = weights * ~wild(residuals)
        if family == "negative_binomial":
            return overdispersion(residuals, mean, weights)
        estimate = float(np.average(residuals**2, weights=weights))
        scale = float(np.average(size**2, weights=weights)) or 1.0
        if estimate < LEAST_SPREAD**4 * scale:
            return LEAST_SPREAD**2 * scale
        # The log residuals have mean −φ/2 and variance φ, so their mean square is φ + φ²/4.
        return 2 * estimate / (1 + (1 + estimate) ** 0.5) if family == "lognormal" else estimate

    def distribution(
        self, family: str | None, dispersion: float | None, power: float | None = None
    ) -> Distribution:
        """The forecast of y. `power` is Tweedie's, and 1.5 by default."""
        family, mean, transform = self._under(family)
        if family in _WITHOUT_DISPERSION:
            if dispersion not in (None, 1):
                raise ValueError(
                    f"dispersion must be left out under family={family!r}, whose mean fixes its "
                    'variance. Overdispersed counts have family="negative_binomial".'
                )
        elif dispersion is None:
            raise ValueError(
                "dispersion is needed, since this model predicts only a mean. Give dispersion= "
                "(the variance, for the normal family), or let recalibrate estimate it from y."
            )
        params = _PARAMETERS[family](mean, dispersion, power or _POWERS["tweedie"])
        if self.trials is not None:
            params["trials"] = self.trials
        return transform.restore(FAMILIES[family](**params))

    def _under(self, family: str | None) -> tuple[str, Array, Transform]:
        """The family, its checked means, and the transform of y that it describes."""
        family = checks.choice("family", family or DEFAULT_FAMILY, _PARAMETERS)
        if (family == "binomial") != (self.trials is not None):
            raise ValueError(
                'trials and family="binomial" go together: give both or neither. For outcomes '
                "of 0 or 1, trials=1."
            )
        if family == "normal" and not self.transform.suits_errors:
            return family, self.centre(), IDENTITY
        if family == "normal" or (family == "lognormal" and self.transform == LOG):
            return "normal", self.mean, self.transform
        mean = self.transform.inverse(self.mean)
        if family == "binomial":
            valid, rule = (mean >= 0) & (mean <= 1), "a probability"
            advice = "Divide an expected count by its trials."
        else:
            valid, rule = mean > 0, "positive"
            advice = 'Fit the model with a log link, or use family="normal".'
        checks.require("The model's prediction", mean, valid, f"{rule} under {family=}", advice)
        return family, mean, IDENTITY
