"""Chapter 4 of Torres (2023): which layer, which k, how approximate.

Writes one row for each setting. `vignettes/layers.md` describes the study and reads the results.
"""

import argparse
import copy
import time
import tracemalloc
from functools import partial
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import nn
from tqdm import tqdm

import quantrecal as qr

SIZES = [10**3, 10**4, 10**5, 10**6]
WIDTHS = {"small": [20, 5, 5, 5, 5], "big": [20, 200, 200, 200, 5]}
#: The dissertation counts the input as the first layer. Hidden layers are read after their ReLU.
LAYERS = {"input": "input", "fourth": "5", "fifth": "7", "output": "output"}
NEIGHBOURS = [100, 500, 1000]
EPS = [0.0, 0.5, 1.0]
TEST_ROWS = 2000
RATES = {"small": 1e-2, "big": 2e-3}
STEPS, BATCH, CHECK_EVERY, PATIENCE = 10_000, 256, 100, 20
RESULTS = Path(__file__).parent / "results" / "layers.csv"


def split(size):
    """80% of the rows to train, 10% to stop the training and 10% to calibrate, each as (X, y)."""
    X, y, _ = qr.datasets.simulate_nonlinear(size, rng=size)
    cuts = [size * 8 // 10, size * 9 // 10]
    return zip(np.split(X.to_numpy(np.float32), cuts), np.split(y, cuts), strict=True)


def untrained(name):
    torch.manual_seed(0)
    hidden = [part for pair in pairwise(WIDTHS[name]) for part in (nn.Linear(*pair), nn.ReLU())]
    for linear in hidden[::2]:
        # torch's own start leaves most of a five-unit layer dead.
        nn.init.kaiming_normal_(linear.weight)
        nn.init.constant_(linear.bias, 0.1)
    return nn.Sequential(*hidden, nn.Linear(WIDTHS[name][-1], 1))


def trained_weights(name, training, stopping):
    """Adam on the squared error of the standardised y, with early stopping."""
    centre, scale = training[1].mean(), training[1].std()
    (X, y), (X_stop, y_stop) = (
        (torch.tensor(X), torch.tensor((y[:, None] - centre) / scale).float())
        for X, y in (training, stopping)
    )
    net, losses = untrained(name), []
    optimizer = torch.optim.Adam(net.parameters(), RATES[name], fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS // CHECK_EVERY)
    for _ in range(STEPS // CHECK_EVERY):
        for rows in torch.randint(len(y), (CHECK_EVERY, BATCH)):
            optimizer.zero_grad()
            nn.functional.mse_loss(net(X[rows]), y[rows]).backward()
            optimizer.step()
        schedule.step()
        with torch.no_grad():
            losses.append(nn.functional.mse_loss(net(X_stop[:5000]), y_stop[:5000]).item())
        if losses[-1] == min(losses):
            best = copy.deepcopy(net)
        elif len(losses) - np.argmin(losses) > PATIENCE:
            break
    with torch.no_grad():
        best[-1].weight.mul_(scale)
        best[-1].bias.mul_(scale).add_(centre)
    return best.state_dict()


def network(name, size, folder, training, stopping):
    file = folder / f"{name}-{size}.pt"
    if not file.exists():
        torch.save(trained_weights(name, training, stopping), file)
    net = untrained(name)
    net.load_state_dict(torch.load(file))
    return net


def tries_hnsw(size, name, k):
    """Each setting builds its own graph on one thread, so the largest size gets only a few."""
    return size <= 10**5 or (name == "big" and k == 100)


def constant(X):
    """A model that knows nothing. Its weighted samples are the neighbours' own y."""
    return np.zeros(len(X))


def alone(net, X, y):
    """A network's own forecast: normal, with the variance of its errors on X and y."""
    errors = y - qr.predict_dist(net, X, dispersion=1).mean()
    return partial(qr.predict_dist, net, dispersion=np.mean(errors**2))


def recalibrated(model, recalibrator, X, y, **keywords):
    return qr.recalibrate(model, X, y, recalibrator, **keywords).predict_dist


def settings(size, nets):
    """Each setting's labels, and a function from the calibration rows to a forecaster."""
    for name, net in nets.items():
        yield {"model": name, "method": "alone"}, partial(alone, net)
    places = [*product(nets, LAYERS), ("none", "input")]
    for (name, layer), k, eps in product(places, NEIGHBOURS, EPS):
        if k > size // 10 or (eps > 0 and not tries_hnsw(size, name, k)):
            continue
        labels = {"model": name, "layer": layer, "k": k, "eps": eps}
        local = partial(qr.LocalRecalibrator, k, search="hnsw" if eps > 0 else "exact", eps=eps)
        if name in nets:
            fit = partial(recalibrated, nets[name], local(), layer=LAYERS[layer])
            yield labels | {"method": "recalibrated"}, fit
        else:
            yield labels | {"method": "knn"}, partial(recalibrated, constant, local(smooth=False))


def timed(job):
    start = time.perf_counter()
    return job(), time.perf_counter() - start


def peak_megabytes(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def measure(fit, calibration, X, y, exact):
    forecaster, fit_time = timed(lambda: fit(*calibration))
    (mean, _, lower, upper), predict_time = timed(lambda: forecaster(X).summary())
    missed_by = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
    figures = {
        "mse": np.mean((y - mean) ** 2),
        "coverage": np.mean(missed_by == 0),
        "interval_score": np.mean(upper - lower + 2 / 0.05 * missed_by),
        "fit_s": fit_time,
        "predict_ms_per_1000": 1e6 * predict_time / len(y),
    }
    if exact:  # tracemalloc cannot see nmslib's memory.
        figures["fit_mb"] = peak_megabytes(lambda: fit(*calibration))
        figures["predict_mb"] = peak_megabytes(lambda: forecaster(X).summary())
    return figures


def study(size, nets, calibration):
    X, y, _ = qr.datasets.simulate_nonlinear(TEST_ROWS, rng=0)
    X, warm = X.to_numpy(np.float32), set()
    for labels, fit in tqdm(list(settings(size, nets)), f"N = {size:,}", disable=None):
        exact = not labels.get("eps")
        path = labels["method"], labels.get("layer"), exact
        if path not in warm:  # Imports and compiled code load on first use.
            # The exact engine picks its route by the number of rows, so it gets them all.
            rows = slice(None if exact else 1000)
            fit(*(part[rows] for part in calibration))(X[:100]).summary()
            warm.add(path)
        yield {"N": size} | labels | measure(fit, calibration, X, y, exact)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", type=Path, help="a folder that keeps the trained networks")
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES, help="values of N")
    parser.add_argument("--output", type=Path, default=RESULTS, help="the CSV file to write")
    parser.add_argument("--train-only", action="store_true", help="fill the folder and stop")
    options = parser.parse_args()
    options.networks.mkdir(parents=True, exist_ok=True)
    rows = []
    for size in options.sizes:
        training, stopping, calibration = split(size)
        nets = {name: network(name, size, options.networks, training, stopping) for name in WIDTHS}
        if not options.train_only:
            rows += study(size, nets, calibration)
    if rows:
        table = pd.DataFrame(rows).set_index(["N", "method", "model", "layer", "k", "eps"])
        table.to_csv(options.output, float_format="%.5g")


if __name__ == "__main__":
    main()
