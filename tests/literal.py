"""Algorithm 1 of Torres (2023), slowly and obviously. Every back end must agree with it."""

import numpy as np

KERNELS = {
    "epanechnikov": lambda u: 1 - u**2,
    "triangular": lambda u: 1 - u,
    "uniform": np.ones_like,
}


def weights(features, row, k=None, radius=None, kernel="epanechnikov", importance=1.0):
    """The weight of every calibration row for one new row."""
    distances = np.sqrt(((features - row) ** 2).sum(axis=1))
    n = len(distances)
    if radius is not None:
        bandwidth = max(radius, np.sort(distances)[10])
    else:
        bandwidth = np.sort(distances)[k] if k < n else distances.max() * (n + 1) / n
    inside = distances < bandwidth * (1 - 1e-12)
    if inside.any():
        weight = np.where(inside, KERNELS[kernel](distances / bandwidth), 0) * importance
    else:
        weight = np.isclose(distances, distances.min(), rtol=1e-12, atol=0) * importance
    return weight / weight.sum()


def quantile(values, weight, p):
    """The smallest value whose cumulative weight reaches p."""
    order = np.argsort(values)
    return values[order][np.argmax(np.cumsum(weight[order]) >= p - 1e-12)]


def smooth_quantile(values, weight, p):
    """Interpolation between the weighted plotting positions."""
    order = np.argsort(values[weight > 0])
    values, weight = values[weight > 0][order], weight[weight > 0][order]
    typical = (weight**2).sum() / weight.sum()
    positions = (np.cumsum(weight) - weight / 2 + typical / 2) / (weight.sum() + typical)
    return np.interp(p, positions, values)
