"""What each part of the default method gains, as Markdown.

    python benchmarks/ablation.py TABLES [--quick]

TABLES is as in `quality.py`. The default is fitted without one part at a time. Each figure is the
rise in a score, with its standard error over the tables. It is averaged over both bases and two
splits, and one table counts for at most 10%.
"""

import argparse
from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import joblib
import numpy as np
import pandas as pd
from markdown_table import show
from methods import cases, ours, score
from quality import read_tables

import quantrecal as qr
from quantrecal.corrections.blend.neighbourhoods import Neighbourhoods
from quantrecal.neighbors.rule import knot_levels
from quantrecal.recalibration import refinement
from quantrecal.recalibration.auto import blend, location, scale

WHOLE = "nothing"
LOCATION_LEARNERS = ("learn_processes", "learn_forests", "_response_trees")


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


def replaced(owner, name, function):
    return lambda: patch.object(owner, name, function)


REMOVALS = {
    WHOLE: ExitStack,
    "Gaussian process": without_process,
    "rotation forest": lambda: without_estimate(1),
    "trees on y": lambda: without_estimate(2),
    "scale": lambda: without_disagreement(0),
    "the scale's use of disagreement": lambda: without_disagreement(1),
    "shape": lambda: without_candidates("shape"),
    "neighbours": lambda: without_candidates("neighbours"),
    "the check on neighbours": replaced(Neighbourhoods, "_if_plausible", lambda _, own, *a: own),
    "finer knots": replaced(blend, "resolving_levels", lambda _, rows: knot_levels(rows)),
    "last global correction": replaced(blend, "learn_finish", lambda *_: None),
    "rescaling": replaced(blend, "learn_sizes", lambda *_: None),
    "label effects": replaced(blend, "learn_label_effects", lambda _, __, knots, ___: ((), knots)),
    "fallback": replaced(blend, "learn_fallback", lambda *_: None),
    "heavy tails": replaced(refinement, "learn_tails", lambda *_: None),
    "held mean": replaced(refinement, "with_mean", lambda correction, *_: correction),
}


def remembering(learn):
    """Most removals leave the location's learners as they are, so each is fitted only once."""
    known = {}

    def run(*arguments):
        key = joblib.hash([getattr(a, "scores", getattr(a, "labels", a)) for a in arguments])
        if key not in known:
            known[key] = learn(*arguments)
        return known[key]

    return run


def measure(name, table, seed):
    records = []
    for _, case, _ in cases(table, seed):
        once = {each: remembering(getattr(location, each)) for each in LOCATION_LEARNERS}
        found = {}
        for part, removal in REMOVALS.items():
            with patch.multiple(location, **once), removal():
                quantiles = ours(qr.AutoRecalibrator(n_jobs=1), case)
            found[part] = np.log(score(case.split.y_test, quantiles)[:2])
        records += [(part, name, *(logs - found[WHOLE])) for part, logs in found.items()]
    return records


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables")
    parser.add_argument("--quick", action="store_true", help="two tables of 400 rows, on one split")
    given = parser.parse_args()
    tables, seeds = read_tables(given.tables, given.quick), range(1 if given.quick else 2)
    jobs = (joblib.delayed(measure)(*named, seed) for named in tables.items() for seed in seeds)
    records = [record for part in joblib.Parallel(-1)(jobs) for record in part]
    rises = pd.DataFrame(records, columns=["without", "table", "CRPS", "IS"])
    by_table = rises.groupby(["without", "table"], sort=False).mean().clip(-0.1, 0.1)
    by_part = by_table.drop(WHOLE).groupby("without", sort=False)
    means, errors = by_part.mean().map("{:+.2%}".format), by_part.sem().map(" ± {:.2%}".format)
    show("What each part gains", means + errors)


if __name__ == "__main__":
    main()
