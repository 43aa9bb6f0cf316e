"""Convert what format version 1 holds: the learners' own classes, by their attributes.

The numbers here are constants of the release that wrote those files. They never change.
"""

from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.base import Correction
from quantrecal.corrections.blend.average import Part
from quantrecal.corrections.blend.gaussian_process import GaussianProcess
from quantrecal.corrections.blend.inputs import Inputs
from quantrecal.corrections.blend.location import ResponseTrees, Winsoriser
from quantrecal.corrections.blend.scale import Scale
from quantrecal.corrections.blend.trees import Trees
from quantrecal.corrections.conformal import Conformal
from quantrecal.corrections.fitted import Fitted, Step
from quantrecal.corrections.global_ import GlobalMap, GlobalSamples
from quantrecal.corrections.guaranteed import Ranking
from quantrecal.corrections.local import Local
from quantrecal.corrections.metric import Metric
from quantrecal.corrections.neighbors import Neighbors
from quantrecal.recalibration.base import Recalibrator
from quantrecal.sample.encoding import Column, Encoder
from quantrecal.storage.kinds import restore
from quantrecal.storage.legacy.blend import BoostedLocation, FinishedBlend, ShrunkLocationScale

Old: TypeAlias = SimpleNamespace


def convert(name: str, state: dict[str, Any]) -> Any:
    """Today's form of an object of the class `name`, whose attributes are converted already."""
    old = Old(**state)
    match name:
        case "GlobalRecalibrator":
            return _recalibrator("global", old, _global(old))
        case "LocalRecalibrator":
            return _recalibrator("local", old, _local(old))
        case "AutoRecalibrator":
            return _recalibrator("auto", old, _auto(old), tuple(map(_step, old.blend_.steps)))
        case "Encoder":
            return Encoder(old.columns, old.named)
        case "Column":
            return Column(old.name, old.kind, old.levels)
        case "Space":
            return Metric(old.centre, old.scale, farthest=1e12)
        case "Pooled":
            return old.table
        case "Nearby":
            return Neighbors(old.points, old.rest, old.weights, old.count, 0.0, kernel_power=2)
        case "Viewer":
            return ShrunkLocationScale(
                old.location, old.scale, old.quantiles, old.covariates, old.shrink
            )
        case "Covariates":
            return Inputs(**state, spread_decimals=5, reach=5.0, rule="moments with atoms")
        case "Location":
            on_response = ResponseTrees(old.on_response, old.response, old.score)
            on_scores = old.surfaces, old.score, old.on_rest, old.rest
            return BoostedLocation(*on_scores, on_response, old.coefficients)
        case "Standard":
            return Winsoriser(old.middle, old.unit, old.low, old.high)
        case "Surface":
            return GaussianProcess(old.columns, old.metric, old.anchors, old.coefficients)
        case "Trees":
            return Trees.average([Trees.from_lightgbm(model) for model in old.models])
        case "Scale":
            return Scale(old.trees, old.unit, np.array([old.power, 0, 0]), floors=np.ones(2))
        case "Rule" | "Blend" | "Step":
            # Each is converted with the recalibrator that holds it.
            return old
    raise ValueError(f"it holds an unknown class, {name!r}")


def _recalibrator(
    method: str, old: Old, correction: Correction, steps: tuple[Step, ...] = ()
) -> Recalibrator:
    parameters = {name: value for name, value in vars(old).items() if not name.endswith("_")}
    fitted = Fitted(correction, old.encoder_, old.n_rows_, old.effective_rows_, old.seen_, steps)
    return restore(method, parameters, fitted)


def _global(old: Old) -> Correction:
    smooth = GlobalMap(old.levels_, old.knots_)
    inner = smooth if old.smooth else GlobalSamples(old.scores_, old.weights_)
    return _conformal(inner, old.scores_, ranks_base=True) if old.guarantee else inner


def _local(old: Old) -> Correction:
    rule = old.rule_.k, old.rule_.radius, old.rule_.power
    neighbors = Neighbors(old.points_, old.scores_, old.weights_, *rule, old.search_, old.eps_)
    is_smooth = old.points_.dtype == np.float32
    levels = old.levels_ if is_smooth else None
    return Local(old.space_, neighbors, old.n_neighbors_, levels, widening=1.0)


def _auto(old: Old) -> Correction:
    blend = old.blend_
    inner: Correction = GlobalMap(blend.levels, blend.finish)
    if blend.viewer is not None:
        parts = tuple(Part(step.name, step.share, step.rest) for step in blend.steps if step.share)
        inner = FinishedBlend(blend.levels, blend.viewer, parts, blend.finish)
    if old.ranked_ is None:
        return inner
    return _conformal(inner, old.ranked_, ranks_base=len(old.ranked_) == old.n_rows_)


def _conformal(inner: Correction, scores: Array, ranks_base: bool) -> Conformal:
    return Conformal(inner, ranks_base, (Ranking(scores, shares=None),))


def _step(old: Old) -> Step:
    neighbours = old.rest.count if isinstance(old.rest, Neighbors) else None
    return Step(old.name, old.share, old.gain, neighbours)
