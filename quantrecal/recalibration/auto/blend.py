"""The default method's model: a blend of corrections, each kept only if it gains out of fold."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quantrecal.blocks import one_blas_thread, run_blocks, slices, thread_count
from quantrecal.checks import Array
from quantrecal.corrections.warped import Warped
from quantrecal.distributions.base import Distribution
from quantrecal.neighbors.rule import knot_levels
from quantrecal.recalibration.auto.candidates import Viewer
from quantrecal.recalibration.auto.location import Standard
from quantrecal.recalibration.auto.residuals import Nearby, Pooled, learn_rest
from quantrecal.recalibration.neighbor_count import pinball_loss
from quantrecal.recalibration.scoring import CalibrationRows, effective_size

#: With fewer effective rows, nothing but the global correction can be learned.
_FEWEST_TO_LEARN = 30
#: With fewer, a base that looks right may well be wrong, so it is corrected all the same.
_FEWEST_TO_TRUST = 100
_BLOCK = 2**14


@dataclass(frozen=True)
class Step:
    """One correction that was tried."""

    #: The name of its view.
    name: str
    #: Its weight in the blend.
    share: float
    #: The out-of-fold loss that it removed from the steps before it, as a part of the base's.
    gain: float
    #: None once its share is 0.
    rest: Pooled | Nearby | None


@dataclass(frozen=True)
class Blend:
    """A weighted average of the steps' knots and the base's own, then one global correction."""

    levels: Array
    #: The global correction's knots.
    finish: Array
    steps: tuple[Step, ...] = ()
    #: None where no step that needs it has a share.
    viewer: Viewer | None = None

    @classmethod
    def pooled(cls, rows: CalibrationRows) -> Blend:
        """The global method."""
        levels = knot_levels(effective_size(rows.weights))
        return cls(levels, Pooled.learn(rows.scores, rows.weights, levels).table)

    @classmethod
    def learn(cls, rows: CalibrationRows, random_state: Any, n_jobs: Any) -> Blend:
        # Single precision hides the rounding that rescaling the weights brings.
        rows = replace(rows, weights=rows.weights.clip(1e-30).astype(np.float32).astype(float))
        size = effective_size(rows.weights)
        pooled, rng = cls.pooled(rows), np.random.default_rng(random_state)
        with one_blas_thread():
            learned = Viewer.learn(rows, rng, n_jobs) if size >= _FEWEST_TO_LEARN else None
            if learned is None:
                return pooled
            viewer, rows, views = learned
            # A wild row's loss would drown the others' in rounding, and only its side counts.
            bulk = Standard.learn(rows.scores)
            margin = 10 * (bulk.high - bulk.low)
            z, weights = rows.scores.clip(bulk.low - margin, bulk.high + margin), rows.weights
            # A neighbourhood holds only some rows, and more knots would make its density jagged.
            levels = knot_levels(max(effective_size(weights) / 5, min(size, 1500)))
            knots = levels[:, None]
            steps: list[Step] = []
            base_loss = pinball_loss(z, levels, knots) @ weights / weights.sum()
            for name, view in views.items():
                rest, candidate = learn_rest(view, z, weights, levels, n_jobs)
                share, gain = _best_share(z, weights, levels, knots, candidate)
                knots = knots + share * (candidate - knots)
                steps = [replace(step, share=step.share * (1 - share)) for step in steps]
                steps.append(Step(name, share, gain / base_loss, rest))
        kept = tuple(step if step.share else replace(step, rest=None) for step in steps)
        if not any(step.share for step in kept[1:]):
            trusted = size >= _FEWEST_TO_TRUST and not kept[0].share
            return cls(levels, levels[:, None], kept) if trusted else replace(pooled, steps=kept)
        left_over = Warped(rows.dist, levels, _increasing(knots)).warp(z)[0]
        return cls(levels, Pooled.learn(left_over, weights, levels).table, kept, viewer)

    @property
    def keeps_base(self) -> bool:
        return self.viewer is None and np.array_equal(self.finish[:, 0], self.levels)

    def predict(self, dist: Distribution, features: Array, n_jobs: Any) -> Warped:
        viewer, levels = self.viewer, self.levels
        if viewer is None:
            return Warped(dist, levels, self.finish)
        knots = np.empty((len(levels), len(dist)))

        def fill(rows: slice) -> None:
            part = dist.block(rows)
            views = viewer.views(part, features[rows])
            blended = (1 - sum(step.share for step in self.steps)) * levels[:, None]
            for step in self.steps:
                if step.rest is not None:
                    shift, stretch, points = views[step.name]
                    own = shift + stretch * step.rest.knots(points, levels)
                    blended = blended + step.share * own
            knots[:, rows] = _increasing(Warped(part, levels, blended).unwarp(self.finish))

        size = int(np.clip(np.ceil(len(dist) / thread_count(n_jobs)), 256, _BLOCK))
        with one_blas_thread():
            run_blocks(fill, slices(len(dist), size), n_jobs)
        return Warped(dist, levels, knots)


def _best_share(
    scores: Array, weights: Array, levels: Array, current: Array, candidate: Array
) -> tuple[float, float]:
    """How much of `candidate` to mix in and its gain, if that exceeds its standard error."""
    shares, weights = np.linspace(0, 1, 11), weights / weights.sum()
    mixes = (current + share * (candidate - current) for share in shares)
    losses = np.array([pinball_loss(scores, levels, knots) for knots in mixes])
    best = (losses @ weights).argmin()
    gains = losses[0] - losses[best]
    gain = gains @ weights
    error = np.sqrt(np.square(gains - gain) @ np.square(weights))
    return (float(shares[best]), float(gain)) if gain > error else (0.0, 0.0)


def _increasing(knots: Array) -> Array:
    """Part the knots that rounding has merged, as it does where y is all but determined."""
    least_gap = 1e-13 * (1 + abs(knots).max(axis=0))
    from_centre = np.arange(len(knots)) - len(knots) // 2
    return np.maximum.accumulate(knots) + least_gap * from_centre[:, None]
