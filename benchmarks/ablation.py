"""What each part of the default gains and costs: python benchmarks/ablation.py [FOLDER]

A gain is the rise in a score when the method is fitted without the part. A cost is the part's
share of the processor time of a whole fit, and of a prediction. The tables are those of
`quality.py`.
"""

import sys
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import joblib
import numpy as np
import pandas as pd
from methods import PROBS, cases, score
from quality import averaged, read_tables, show

import quantrecal as qr
from quantrecal.corrections.blend.familiarity import Familiarity
from quantrecal.corrections.blend.forest import RotationForest
from quantrecal.corrections.blend.gaussian_process import GaussianProcess
from quantrecal.corrections.blend.location import ResponseTrees
from quantrecal.corrections.blend.neighbourhoods import Neighbourhoods
from quantrecal.corrections.blend.scale import Scale
from quantrecal.recalibration.auto import blend, location, scale

WHOLE = "nothing"
#: Where each part is learned, and where it predicts.
LEARNERS = {
    "Gaussian process": (location, "learn_processes"),
    "rotation forest": (location, "learn_forests"),
    "trees on y": (location, "_response_trees"),
    "scale": (scale, "learn_scale"),
    "shape and neighbours": (blend, "learn_neighbourhoods"),
    "fallback": (blend, "learn_fallback"),
}
PREDICTORS = {
    "Gaussian process": (GaussianProcess, "predict"),
    "rotation forest": (RotationForest, "predict"),
    "trees on y": (ResponseTrees, "predict"),
    "scale": (Scale, "predict"),
    "shape and neighbours": (Neighbourhoods, "knots"),
    "fallback": (Familiarity, "doubt"),
}


def without_estimate(dropped):
    """Leaves one of the location's three estimates out of its stack."""
    stack, kept = location.stack, (np.arange(3) != dropped)[:, None]
    return patch.object(location, "stack", lambda found, *rest: stack(found * kept, *rest))


def without_process():
    """The forest then learns the scores themselves."""
    learn = location.learn_processes

    def flat(*arguments):
        return [replace(each, coefficients=0 * each.coefficients) for each in learn(*arguments)]

    return patch.object(location, "learn_processes", flat)


def without_candidates(*dropped):
    stagewise = blend.forward_stagewise

    def fewer(proposals, *rest):
        return stagewise({k: v for k, v in proposals.items() if k not in dropped}, *rest)

    return patch.object(blend, "forward_stagewise", fewer)


def without_disagreement(table_factor):
    """The scale sees no disagreement, and its table times this factor."""
    learn = scale.learn_scale

    def blind(table, disagreement, *rest):
        return learn(table_factor * table, 0 * disagreement, *rest)

    return patch.object(scale, "learn_scale", blind)


REMOVALS = {
    WHOLE: ExitStack,
    "Gaussian process": without_process,
    "rotation forest": lambda: without_estimate(1),
    "trees on y": lambda: without_estimate(2),
    "scale": lambda: without_disagreement(0),
    "the scale's disagreement": lambda: without_disagreement(1),
    "shape": lambda: without_candidates("shape"),
    "neighbours": lambda: without_candidates("neighbours"),
    "shape and neighbours": lambda: without_candidates("shape", "neighbours"),
    "fallback": lambda: patch.object(blend, "learn_fallback", lambda *_: None),
}


def remembering(learn):
    """Most removals leave the location's learners as they are, so each is fitted only once."""
    known = {}

    def run(*arguments):
        key = joblib.hash([getattr(a, "labels", a) for a in arguments if not hasattr(a, "dist")])
        if key not in known:
            known[key] = learn(*arguments)
        return known[key]

    return run


def timed(job, parts, seconds):
    """`job()`, with its processor time and that of its `parts` added to `seconds`."""

    def clocked(name, function):
        def run(*arguments):
            start = time.process_time()
            result = function(*arguments)
            seconds[name] += time.process_time() - start
            return result

        return run

    with ExitStack() as stack:
        for name, (owner, attribute) in parts.items():
            function = clocked(name, getattr(owner, attribute))
            stack.enter_context(patch.object(owner, attribute, function))
        return clocked(WHOLE, job)()


def measure(table):
    records, fitting, predicting = [], Counter(), Counter()
    for base, case, own in cases(table, seed=0):
        split, method = case.split, qr.AutoRecalibrator(n_jobs=1)

        def fit(case=case, split=split, method=method):
            method.fit(case.normal(case.mean), split.y, split.X)

        def predict(case=case, split=split, method=method):
            return method.predict_dist(case.normal(case.new_mean), split.X_test).quantiles(PROBS)

        fit()  # The first calls in a process load or compile the kernels.
        predict()
        names = [name for owner, name in LEARNERS.values() if owner is location]
        once = {name: remembering(getattr(location, name)) for name in names}
        for name, removal in REMOVALS.items():
            with patch.multiple(location, **once), removal():
                timed(fit, LEARNERS, fitting if name == WHOLE else Counter())
            records.append((name, base, *(score(split.y_test, predict()) / own)[:2]))
            timed(predict, PREDICTORS, predicting if name == WHOLE else Counter())
    return records, fitting, predicting


def main(folder=None):
    found = joblib.Parallel(-1)(map(joblib.delayed(measure), read_tables(folder).values()))
    records, fitting, predicting = zip(*found, strict=True)
    rows = [record for part in records for record in part]
    scores = averaged(pd.DataFrame(rows, columns=["without", "base", "CRPS", "IS"]), "without")
    table = (scores / scores.loc[WHOLE] - 1).loc[list(REMOVALS)[1:]].map("{:+.1%}".format)
    for name, seconds in {"fit": fitting, "prediction": predicting}.items():
        total = pd.DataFrame(seconds).sum()
        table[name] = (total / total[WHOLE]).map("{:.0%}".format)
    show("Each part's gain and cost", table)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
