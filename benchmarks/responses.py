"""Boxes, regions and the energy score for several responses, beside their peers, as Markdown.

    python benchmarks/responses.py FOLDER
    python benchmarks/responses.py --quick

FOLDER holds Parquet tables whose responses' names begin with `y_`. Each is split 50/30/20 into
training, calibration and test rows. Responses are spread evenly over their rounding step, and
standardised. A box or a region is measured as the side of a cube of its volume, over that of the
split-conformal box, and the energy score over that of a normal with the residuals' covariance.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from markdown_table import show
from scipy.special import gammaln
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import RidgeCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

import quantrecal as qr

LEVEL = 0.9
#: The most test rows that are scored, and the draws that stand for a peer's forecast of each.
TEST_ROWS, DRAWS = 1000, 200
BASES = {
    "linear": RidgeCV,
    "boosted": lambda: MultiOutputRegressor(HistGradientBoostingRegressor(random_state=0)),
}
CONFORMAL, OURS = "conformal box and ellipsoid", "quantrecal"


def simulated() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (1500, 3))
    noise = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], len(X)) * np.exp(X[:, :1])
    return pd.DataFrame(np.c_[X, 3 * X[:, 1:] ** 2 + noise], columns=["a", "b", "c", "y_1", "y_2"])


def prepare(table: pd.DataFrame, rng: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
    """X and Y of the training, calibration and test rows."""
    Y = table.filter(regex="^y_")
    X = pd.get_dummies(table.drop(columns=Y.columns)).to_numpy(float)
    steps = [np.median(np.diff(np.unique(values))) for _, values in Y.items()]
    Y = Y.to_numpy(float) + steps * rng.uniform(-0.5, 0.5, Y.shape)
    train, known, new = np.split(rng.permutation(len(X)), [len(X) // 2, len(X) * 4 // 5])
    X, Y = (StandardScaler().fit(each[train]).transform(each) for each in (X, Y))
    return [(X[rows], Y[rows]) for rows in (train, known, new[:TEST_ROWS])]


def conformal(shapes: list[np.ndarray], errors: list[np.ndarray]) -> dict:
    """Split-conformal boxes and ellipsoids, from the calibration and test rows' covariances."""

    def limit(scores: np.ndarray) -> float:
        return np.sort(scores)[int(np.ceil((len(scores) + 1) * LEVEL)) - 1]

    width = errors[0].shape[1]
    sds = [np.sqrt(np.einsum("rii->ri", each)) for each in shapes]
    largest = [abs(e / sd).max(axis=1) for e, sd in zip(errors, sds, strict=True)]
    radii = [
        np.sqrt(np.einsum("ri,rij,rj->r", e, np.linalg.inv(shape), e))
        for e, shape in zip(errors, shapes, strict=True)
    ]
    log_ball = np.log(np.pi) / 2 - gammaln(width / 2 + 1) / width
    log_shape = np.linalg.slogdet(shapes[1])[1].mean() / width / 2
    return {
        "box": np.exp(np.log(2 * limit(largest[0]) * sds[1]).mean()),
        "region": limit(radii[0]) * np.exp(log_ball + log_shape),
        "box coverage": np.mean(largest[1] <= limit(largest[0])),
        "region coverage": np.mean(radii[1] <= limit(radii[0])),
    }


def energy(Y: np.ndarray, draws: np.ndarray) -> float:
    """Unbiased for the distribution that the draws come from."""
    distance = np.linalg.norm(draws - Y[:, None], axis=2).mean()
    return distance - (distance - qr.energy_score(Y, draws).mean()) * DRAWS / (DRAWS - 1)


def forest_draws(
    X: np.ndarray, Y: np.ndarray, new: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A distributional forest (Ćevid et al., 2022), which splits on Fourier features of Y."""
    waves = RBFSampler(gamma=0.25 / Y.var(axis=0).sum(), n_components=20, random_state=0)
    forest = RandomForestRegressor(50, min_samples_leaf=5, max_features=0.5, random_state=0)
    forest.fit(X, waves.fit_transform(Y))
    known_leaves, new_leaves = forest.apply(X).T, forest.apply(new).T
    draws = []
    for known, leaves in zip(known_leaves, new_leaves, strict=True):
        order = known.argsort()
        first, end = (known[order].searchsorted(leaves, side) for side in ("left", "right"))
        size = DRAWS // len(known_leaves), len(new)
        draws.extend(Y[order[rng.integers(first, end, size)]])
    return np.stack(draws, axis=1)


def peers(model: object, parts: list, rng: np.random.Generator) -> Iterator[tuple[str, dict]]:
    _, (X, Y), (new_X, new_Y) = parts
    centre = model.predict(new_X)
    errors = [Y - model.predict(X), new_Y - centre]
    shocks = rng.standard_normal((len(new_X), DRAWS, Y.shape[1]))

    def normal_energy(shapes: np.ndarray) -> float:
        return energy(errors[1], shocks @ np.linalg.cholesky(shapes).swapaxes(1, 2))

    pooled = np.cov(errors[0].T)
    shapes = [np.broadcast_to(pooled, (len(each), *pooled.shape)) for each in errors]
    yield CONFORMAL, conformal(shapes, errors) | {"energy": normal_energy(shapes[1])}

    # Messoudi, Destercke and Rousseau (2022). A calibration row is not among its own neighbours.
    search = NearestNeighbors(n_neighbors=max(20, len(X) // 20)).fit(X)
    near = [errors[0][search.kneighbors(rows, return_distance=False)] for rows in (None, new_X)]
    shapes = [0.95 * e.swapaxes(1, 2) @ e / e.shape[1] + 0.05 * pooled for e in near]
    found = conformal(shapes, errors) | {"energy": normal_energy(shapes[1])}
    yield "ellipsoids from neighbours' covariance", found
    draws = forest_draws(X, errors[0], new_X, rng)
    yield "distributional forest, on the residuals", {"energy": energy(errors[1], draws)}


def ours(model: object, parts: list, with_timing: bool) -> dict:
    _, (X, Y), (new_X, new_Y) = parts
    method = qr.AutoRecalibrator(n_jobs=1)
    start = time.process_time()
    joint = qr.recalibrate(model, X, Y, method).predict_dist
    together = time.process_time() - start
    found = scores(joint(new_X), new_Y)
    if with_timing:
        start = time.process_time()
        for j, y in enumerate(Y.T):
            qr.recalibrate(lambda X, j=j: model.predict(X)[:, j], X, y, method)
        found["time"] = together / (time.process_time() - start)
    return found


def scores(joint: qr.JointDistribution, Y: np.ndarray) -> dict:
    lower, upper = joint.box(LEVEL)
    return {
        "energy": qr.energy_score(Y, joint).mean(),
        "box": np.exp(np.log(upper - lower).mean()),
        "region": np.exp(np.log(joint.volume(LEVEL)).mean() / Y.shape[1]),
        "box coverage": np.mean(((lower <= Y) & (upper >= Y)).all(axis=1)),
        "region coverage": joint.contains(Y, LEVEL).mean(),
    }


def measure(name: str, table: pd.DataFrame, seed: int, with_timing: bool) -> Iterator[dict]:
    rng = np.random.default_rng(seed)
    parts = prepare(table, rng)
    seen = [np.concatenate(each) for each in zip(*parts[:2], strict=True)]
    retrained = {"energy": energy(parts[2][1], forest_draws(*seen, parts[2][0], rng))}
    for base, make in BASES.items():
        model = make().fit(*parts[0])
        found = dict(peers(model, parts, rng))
        found["distributional forest, retrained"] = retrained
        found[OURS] = ours(model, parts, with_timing)
        units = {key: found[CONFORMAL][key] for key in ("energy", "box")}
        units["region"] = units["box"]
        for method, values in found.items():
            ratios = {key: value / units.get(key, 1) for key, value in values.items()}
            yield {"method": method, "table": name, "base": base, **ratios}


def report(results: pd.DataFrame) -> None:
    def geometric_mean(values: pd.Series) -> float:
        return np.exp(np.log(values).mean())

    sizes, coverages = ["energy", "box", "region"], ["box coverage", "region coverage"]
    how = dict.fromkeys(sizes, geometric_mean) | dict.fromkeys(coverages, "mean")
    show("All tables", results.groupby(["base", "method"], sort=False).agg(how))
    own = results[results["method"] == OURS]
    show("Each table", own.groupby(["base", "table"], sort=False).agg(how))
    if "time" in own:
        # The first fit also loads the compiled kernels.
        print(f"A fit's CPU time over that of the separate fits: {own['time'].median():.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--quick", action="store_true", help="one split of a simulated table")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--timing", action="store_true", help="also time the separate fits")
    given = parser.parse_args()
    if given.quick:
        tables, given.seeds = {"simulated": simulated()}, 1
    elif given.folder and (files := sorted(given.folder.glob("*.parquet"))):
        tables = {file.stem: pd.read_parquet(file) for file in files}
    else:
        parser.error("Give a folder of Parquet tables, or --quick.")
    runs = [(name, table, seed) for name, table in tables.items() for seed in range(given.seeds)]
    report(pd.DataFrame([row for run in runs for row in measure(*run, given.timing)]))


if __name__ == "__main__":
    main()
