"""Point predictions, and the families that make distributions of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.families.beta import Beta
from quantrecal.distributions.families.by_name import MEAN_FAMILIES
from quantrecal.distributions.families.lognormal import LogNormal
from quantrecal.distributions.families.normal import Normal
from quantrecal.distributions.mean_family import MeanFamily
from quantrecal.response.dispersion import estimate_dispersion
from quantrecal.response.prediction import Prediction
from quantrecal.response.transforms import IDENTITY, LOG, Affine, Transform

DEFAULT_FAMILY = "normal"

_FAMILIES_BY_POWER = {1.0: "poisson", 2.0: "gamma", 3.0: "inverse_gaussian"}


def family_of_loss(power: float | None) -> tuple[str | None, float | None]:
    """The `family` and `power` of a Tweedie deviance. Squared error, at 0, says nothing of y."""
    if power is None:
        return None, None
    return ("tweedie", power) if 1 < power < 2 else (_FAMILIES_BY_POWER.get(power), None)


@dataclass(frozen=True)
class PointPrediction(Prediction):
    """A model's predicted means, which lack a dispersion.

    `mean` is on the model's own scale, and `transform` says how that relates to y. The normal
    family describes the errors on the model's scale where it suits them, and any other describes y
    itself. With `trials`, `mean` is the probability of success in one trial. `loss_power` is the
    power of the Tweedie deviance on which the model was trained: 1 for Poisson's, 2 for Gamma's.

    >>> point = PointPrediction(np.array([10.0]))
    >>> point.distribution("gamma", dispersion=0.5).quantiles([0.05, 0.95]).round(3)
    array([[ 1.777, 23.719]])
    """

    mean: Array
    transform: Transform = IDENTITY
    trials: Array | None = None
    loss_power: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "mean", checks.finite("The model's prediction", self.mean))

    def __len__(self) -> int:
        return len(self.mean)

    @property
    def is_mean(self) -> bool:
        """Whether `centre` is y's own mean, and not that of one trial or of a curved transform."""
        return self.trials is None and isinstance(self.transform, Affine)

    def held_to(self, mean_range: tuple[float, float], family: type[MeanFamily]) -> Self:
        """These means, clipped to a range that the family allows. A binomial gets one trial."""
        trials = np.ones(1) if family.has_trials else None
        return type(self)(self.centre().clip(*mean_range), trials=trials)

    def tie_breakers(self, y: Array) -> list[Array]:
        return [-self.mean]

    def centre(self) -> Array:
        return self.transform.inverse(self.mean) * (1 if self.trials is None else self.trials)

    def as_feature(self) -> Array:
        return self.mean

    def draw(self, rng: np.random.Generator) -> Array:
        return self.mean

    def transformed(self, transform: Transform) -> Self:
        if transform == IDENTITY:
            return self
        return replace(self, transform=transform.then(self.transform), loss_power=None)

    def moved(self, move: Callable[[Array], Array]) -> Self:
        return replace(self, mean=self.transform.forward(move(self.transform.inverse(self.mean))))

    def with_trials(self, trials: Array) -> Self:
        return replace(self, trials=trials)

    def join(self, parts: Sequence[Self], rows: Array) -> Self:
        # Each part may have fitted its own transform of y, and one dispersion needs one scale.
        means = [
            part.mean if part.transform == self.transform else self.transform.forward(part.centre())
            for part in parts
        ]
        joined = replace(self, mean=np.concatenate(means)[rows])
        if self.trials is None:
            return joined
        trials = [np.broadcast_to(np.asarray(part.trials), len(part)) for part in parts]
        return joined.with_trials(np.concatenate(trials)[rows])

    def estimate_dispersion(
        self, family: str | None, y: Array, weights: Array, power: float | None = None
    ) -> float | None:
        kind, mean, transform = self._under(family)
        if not kind.has_dispersion:
            return None
        used = weights > 0
        if kind is Beta:
            advice = 'family="normal" with bounds=(0, 1) allows outcomes of exactly 0 and 1.'
            inside = ((y > 0) & (y < 1)) | ~used
            checks.require("y", y, inside, f"strictly between 0 and 1 under {family=}", advice)
        elif kind.needs_positive_y:
            advice = 'family="tweedie" allows zeros, and family="normal" allows any y.'
            checks.require("y", y, (y > 0) | ~used, f"positive under {family=}", advice)
        checks.moderate("The model's prediction", np.where(used, mean, 0))
        y = transform.of_response(y, used)
        return estimate_dispersion(kind, y[used], mean[used], weights[used], power)

    def distribution(
        self, family: str | None, dispersion: float | None, power: float | None = None
    ) -> Distribution:
        """The forecast of y. `power` is Tweedie's, and 1.5 by default."""
        kind, mean, transform = self._under(family)
        if kind.has_dispersion and dispersion is None:
            raise ValueError(
                "dispersion is needed, since this model predicts only a mean. Give family= and "
                "dispersion= (alone, a normal's variance), or let recalibrate estimate it from y."
            )
        if not kind.has_dispersion and dispersion not in (None, 1):
            raise ValueError(
                f"dispersion must be left out under {family=}, whose mean fixes its "
                'variance. Overdispersed counts have family="negative_binomial".'
            )
        return transform.restore(kind.from_mean(mean, dispersion, power=power, trials=self.trials))

    def _under(self, family: str | None) -> tuple[type[MeanFamily], Array, Transform]:
        """The family's class, its checked means, and the transform of y that it describes."""
        kind = MEAN_FAMILIES[checks.choice("family", family or DEFAULT_FAMILY, MEAN_FAMILIES)]
        if kind.has_trials != (self.trials is not None):
            raise ValueError(
                'trials and family="binomial" go together: give both or neither. For outcomes '
                "of 0 or 1, trials=1."
            )
        if kind is Normal and not self.transform.suits_errors:
            return Normal, self.centre(), IDENTITY
        if kind is Normal or (kind is LogNormal and self.transform == LOG):
            return Normal, self.mean, self.transform

        mean = self.transform.inverse(self.mean)
        least, greatest = kind.mean_range
        if kind.has_trials:
            valid = (mean >= least) & (mean <= greatest)
            rule = "a probability"
            advice = "Divide an expected count by its trials."
        elif kind is Beta:
            valid = (mean > least) & (mean < greatest)
            rule = "strictly between 0 and 1"
            advice = "Fit the model with a logit link, or leave family out."
        else:
            valid = mean > least
            rule = "positive"
            advice = "Fit the model with a log link, or leave family out."
        checks.require("The model's prediction", mean, valid, f"{rule} under {family=}", advice)
        return kind, mean, IDENTITY
