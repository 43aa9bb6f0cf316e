"""Features of awkward kinds, shared by the back ends' tests."""

import numpy as np

import quantrecal as qr

FEATURES = {
    "heavy-tailed": lambda rng, size: rng.standard_t(2, size),
    "clustered": lambda rng, size: (
        0.05 * rng.normal(size=size) + rng.integers(4, size=(size[0], 1))
    ),
    "grid": lambda rng, size: rng.integers(4, size=size).astype(float),
}


def problem(rows, width, kind, seed=0, new=40):
    rng = np.random.default_rng(seed)
    features = FEATURES[kind](rng, (rows + new, width))
    y = np.tanh(features[:, 0]) + rng.normal(size=rows + new)
    standard = features / np.where(features[:rows].std(0) > 0, features[:rows].std(0), np.inf)
    return features[:rows], y[:rows], features[rows:], standard[:rows], standard[rows:]


def recalibrated(y, features, new, sample_weight=None, **options):
    base = qr.Normal(mean=0, sd=1)
    fitted = qr.LocalRecalibrator(**options).fit(base, y, features, sample_weight)
    return fitted.predict_dist(base, new)
