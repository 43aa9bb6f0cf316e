"""Exact search for many rows or features, with a matrix product as a first filter.

A random sample of the points gives each query a radius, its `reach`, that very likely holds its
neighbours. The points are kept in the leaves of a k-d tree, and each leaf is multiplied by the
queries whose radius meets its bounding box. That product has rounding error, so it is used only to
rule points out, with a margin, and the distances of the others are computed directly. A query whose
radius held too few points is tried again with a larger one.
"""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import cKDTree

from quantrecal.blocks import slices
from quantrecal.checks import Array
from quantrecal.compiled import compiled, trailing_zeros
from quantrecal.neighbors.rule import Rule
from quantrecal.neighbors.scan import FAR, padded
from quantrecal.neighbors.search import Candidates

_LEAF = 256
#: Beyond this many features, bounding boxes rule out too few points to be worth their cost.
_BOXED_FEATURES = 32
#: The most list entries that one call holds.
_ENTRIES = 2**21


class ExactSearch:
    def __init__(self, points: Array, eps: float = 0.0) -> None:
        rows, width = points.shape
        if width <= _BOXED_FEATURES:
            self.ranks, self.edges = _leaves(points)
            self.points = points[self.ranks]
            self.boxes = np.stack(
                [end.reduceat(self.points, self.edges[:-1]) for end in (np.minimum, np.maximum)], 1
            )
        else:
            self.ranks, self.points = np.arange(rows, dtype=np.int32), points
            self.edges = np.append(np.arange(0, rows, _LEAF), rows)
            self.boxes = np.empty((len(self.edges) - 1, 2, 0), points.dtype)
        self.margin = rounding_margin(points)
        norms = np.einsum("ij,ij->i", self.points, self.points)
        self.floors = (1 - self.margin) * norms
        drawn = np.random.default_rng(0).choice(rows, max(rows // 16, min(rows, 1024)), False)
        self.sample = np.column_stack([-2 * self.points[drawn], norms[drawn]])

    def block_rows(self, rule: Rule) -> int:
        return 512

    def candidates(self, queries: Array, rule: Rule) -> Iterator[Candidates]:
        needed, pending = min(rule.k + 1, len(self.points)), np.arange(len(queries))
        # A second pass over the points costs far more than a few spare candidates.
        for standard_errors in (3.8, 12, np.inf):
            reach, width = self._guess_reach(queries[pending], rule, standard_errors)
            short = []
            for found in self._within(queries[pending], reach, width):
                found, enough = found._replace(rows=pending[found.rows]), found.counts >= needed
                short.append(found.rows[~enough])
                if enough.any():
                    yield found.where(enough)
            if not len(pending := np.concatenate(short)):
                return

    def _guess_reach(self, queries: Array, rule: Rule, standard_errors: float) -> tuple[Array, int]:
        """Each query's squared radius, and the expected length of its list of candidates.

        The radius is estimated from a sample, and is enlarged by `standard_errors` to be safe.
        """
        rows = len(self.points)
        sample = self.sample[: max(256, 48 * rows // (rule.k + 1))]
        inside = (rule.k + 1) * len(sample) / rows
        rank = int(min(len(sample), inside + standard_errors * np.sqrt(inside) + 1))
        if rank == len(sample):
            return np.full(len(queries), FAR, queries.dtype), rows
        ones = np.ones((len(queries), 1), queries.dtype)
        partial = np.hstack([queries, ones]) @ sample.T
        partial.partition(rank, axis=1)
        norms = np.einsum("ij,ij->i", queries, queries)
        reach = np.maximum(partial[:, rank] + norms, 0)
        reach += 4 * self.margin * (reach + norms)
        expected = (rank + 5 * np.sqrt(rank) + 4) * rows / len(sample)
        return np.maximum(reach, min(1.001 * rule.radius**2, FAR)), int(expected)

    def _within(self, queries: Array, reach: Array, width: int) -> Iterator[Candidates]:
        """Every point within each query's reach. Lists that overflow `width` are made again."""
        leaves = (self.points, self.floors, self.ranks, self.edges, self.boxes)
        width = padded(min(width, len(self.points)))
        for block in slices(len(queries), max(1, _ENTRIES // width)):
            rows = np.arange(block.start, block.stop)
            ranks, dist2 = (np.empty((len(rows), width), kind) for kind in (np.int32, reach.dtype))
            counts = _collect(*leaves, queries[rows], reach[rows], self.margin, ranks, dist2)
            yield Candidates(rows, ranks, dist2, counts).where(counts <= width)
            if len(long := rows[counts > width]):
                for found in self._within(queries[long], reach[long], counts.max()):
                    yield found._replace(rows=long[found.rows])


def rounding_margin(points: Array) -> float:
    """Bounds the error of a squared distance from a product, as a share of the squared norms."""
    return float(np.finfo(points.dtype).eps) * (points.shape[1] + 8)


def _leaves(points: Array) -> tuple[Array, Array]:
    """The points' order in a k-d tree, and the edges of its leaves in that order."""
    tree = cKDTree(points, leafsize=_LEAF, compact_nodes=False)
    starts: list[int] = []
    nodes = [tree.tree]
    while nodes:
        node = nodes.pop()
        if node.split_dim < 0:  # A leaf of identical points can be of any size.
            starts.extend(range(node.start_idx, node.end_idx, _LEAF))
        else:
            nodes += [node.greater, node.lesser]
    return tree.indices.astype(np.int32), np.array([*starts, len(points)])


@compiled
def _collect(
    points: Array,
    floors: Array,
    point_ranks: Array,
    edges: Array,
    boxes: Array,
    queries: Array,
    reach: Array,
    margin: float,
    ranks: Array,
    dist2: Array,
) -> Array:
    """List the points within each query's `reach`. The counts go on past a list's width."""
    real = points.dtype.type
    counts, active = np.zeros(len(queries), np.int64), np.empty(len(queries), np.int64)
    limits = reach - real(1 - margin) * (queries * queries).sum(axis=1)
    doubled, tile = real(-2) * queries, np.empty_like(queries)
    columns = np.ascontiguousarray(queries.T)
    buffer = np.empty(len(queries) * _LEAF, points.dtype)
    flags = np.zeros(_LEAF, np.uint8)
    words, hits = flags.view(np.uint64), np.empty(_LEAF, np.uint32)
    for leaf in range(len(boxes)):
        start, stop = edges[leaf], edges[leaf + 1]
        leaf_points, leaf_floors = points[start:stop], floors[start:stop]
        leaf_ranks, size = point_ranks[start:stop], stop - start
        reaching = _reaching(columns, reach, boxes[leaf], active)
        if reaching == 0:
            continue
        if reaching < len(queries):
            for a in range(reaching):
                for j in range(queries.shape[1]):
                    tile[a, j] = doubled[active[a], j]
        products = buffer[: reaching * size].reshape(reaching, size)
        np.dot(doubled if reaching == len(queries) else tile[:reaching], leaf_points.T, products)
        flags[size:] = 0
        for a in range(reaching):
            q = np.uint64(active[a])
            limit = limits[q]
            for i in range(size):
                flags[i] = products[a, i] + leaf_floors[i] <= limit
            count = np.uint64(counts[q])
            for hit in range(_flagged(words, hits)):
                point, exact = hits[hit], real(0)
                for j in range(queries.shape[1]):
                    exact += (leaf_points[point, j] - queries[q, j]) ** 2
                if count < np.uint64(ranks.shape[1]):
                    ranks[q, count], dist2[q, count] = leaf_ranks[point], exact
                count += np.uint64(exact <= reach[q])
            counts[q] = count
    return counts


@compiled
def _reaching(columns: Array, reach: Array, box: Array, active: Array) -> int:
    """Write the queries, given by column, that can reach `box` into `active`, and count them."""
    found = 0
    gap2, zero = np.zeros_like(reach), reach.dtype.type(0)
    for j in range(box.shape[1]):
        low, high, values = box[0, j], box[1, j], columns[j]
        for q in range(len(reach)):
            gap2[q] += max(low - values[q], values[q] - high, zero) ** 2
    for q in range(len(reach)):
        active[found] = q
        found += 0.9999 * gap2[q] <= reach[q]
    return found


@compiled
def _flagged(words: Array, hits: Array) -> np.int64:
    """Write the positions of the bytes that are 1 into `hits`, and count them."""
    found = np.uint64(0)
    for group in range(_LEAF // 64):
        bits = np.uint64(0)
        for w in range(8):
            # The product gathers the low bits of eight bytes into its top byte.
            packed = (words[8 * group + w] * np.uint64(0x0102040810204080)) >> np.uint64(56)
            bits |= packed << np.uint64(8 * w)
        while bits:
            hits[found] = np.uint64(64 * group) + trailing_zeros(bits)
            found += np.uint64(1)
            bits &= bits - np.uint64(1)
    return np.int64(found)
