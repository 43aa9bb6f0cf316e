"""The fastest pipeline that a good engineer would assemble for Algorithm 1, from libraries."""

import faiss
import numpy as np
from scipy.spatial import cKDTree
from sklearn.neighbors import NearestNeighbors

BLOCK_VALUES = 2**20


def scipy_search(points):
    tree = cKDTree(points)
    return lambda queries, k: tree.query(queries, k, workers=-1 if len(queries) > 1 else 1)


def sklearn_search(points):
    index = NearestNeighbors(algorithm="brute", n_jobs=-1).fit(points.astype(np.float32))
    return lambda queries, k: index.kneighbors(queries.astype(np.float32), k)


def faiss_search(points):
    index = faiss.IndexFlatL2(points.shape[1])
    index.add(points.astype(np.float32))

    def search(queries, k):
        dist2, rows = index.search(queries.astype(np.float32), k)
        return np.sqrt(dist2.clip(0)), rows

    return search


SEARCHES = {"cKDTree": scipy_search, "scikit-learn": sklearn_search, "faiss": faiss_search}


class Baseline:
    """Library neighbours, then vectorised NumPy in blocks. The base is normal."""

    def __init__(self, search, k, mean, sd, y, features):
        self.k, self.scores = k, (y - mean) / sd
        self.centre, self.scale = features.mean(axis=0), features.std(axis=0)
        self.search = SEARCHES[search]((features - self.centre) / self.scale)

    def summary(self, mean, sd, features):
        """Mean, sd, lower and upper, as (4, rows)."""
        queries = (features - self.centre) / self.scale
        step = max(1, BLOCK_VALUES // self.k)
        parts = [self._block(queries[i : i + step]) for i in range(0, len(queries), step)]
        result = sd * np.hstack(parts)
        result[[0, 2, 3]] += mean
        return result

    def _block(self, queries):
        distances, rows = self.search(queries, self.k + 1)
        weights = 1 - np.square(distances[:, :-1] / distances[:, -1:])
        weights /= weights.sum(axis=1, keepdims=True)
        scores = self.scores[rows[:, :-1]]
        mean = np.einsum("ij,ij->i", weights, scores)
        sd = np.sqrt(np.einsum("ij,ij,ij->i", weights, scores, scores) - mean**2)
        order = scores.argsort(axis=1)
        running = np.take_along_axis(weights, order, axis=1).cumsum(axis=1)
        each = np.arange(len(queries))
        ends = [scores[each, order[each, (running < p).sum(axis=1)]] for p in (0.025, 0.975)]
        return np.array([mean, sd, *ends])


def radius_summary(radius, scores, features, new):
    """The mean, sd and 95% interval of the scores within `radius` of each new row."""
    scale, order = features.std(axis=0), scores.argsort()
    tree, parts = cKDTree(features[order] / scale), []
    for start in range(0, len(new), 2000):
        block = cKDTree(new[start : start + 2000] / scale)
        weights = block.sparse_distance_matrix(tree, radius, output_type="coo_matrix").tocsr()
        weights.data = 1 - np.square(weights.data / radius)
        total = np.maximum(weights @ np.ones(len(scores)), 1e-300)
        mean, square = (weights @ scores[order] ** power / total for power in (1, 2))
        running = weights.data.cumsum()
        places = running.searchsorted(total.cumsum() - np.outer([0.975, 0.025], total))
        ends = scores[order][weights.indices.take(places, mode="clip")]
        parts.append([mean, np.sqrt((square - mean**2).clip(0)), *ends])
    return np.hstack(parts)
