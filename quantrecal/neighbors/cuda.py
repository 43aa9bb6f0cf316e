"""Exact search on a CUDA card, through torch, for wide layers and many calibration rows."""

from collections.abc import Iterator
from threading import Lock

import numpy as np

from quantrecal.blocks import slices
from quantrecal.checks import Array
from quantrecal.neighbors.exact import rounding_margin
from quantrecal.neighbors.rule import Rule
from quantrecal.neighbors.scan import FAR, padded
from quantrecal.neighbors.search import Candidates

try:
    import torch
except ImportError as error:
    raise ImportError('search="cuda" needs torch: install quantrecal\'s `torch` extra.') from error


class CudaSearch:
    """Ranks the points by a matrix product, and computes exact distances for the nearest few.

    Where rounding error may have left a neighbour off a query's list, the list is lengthened.
    """

    def __init__(self, points: Array, eps: float = 0.0) -> None:
        device, free_bytes = self.card()
        self.points = torch.tensor(points, device=device)
        self.margin = rounding_margin(points)
        self.floors = (1 - self.margin) * self.points.square().sum(dim=1)
        #: The most floats in one tile, beside the points and a copy of them in double precision.
        #: Threads take turns, so one tile exists at a time.
        self.tile_values = (free_bytes - 3 * points.nbytes) // (8 * points.itemsize)
        self.turn = Lock()

    @staticmethod
    def card() -> tuple[str, int]:
        """The torch device and its free bytes."""
        if not torch.cuda.is_available():
            raise RuntimeError('search="cuda" needs a CUDA device, but torch finds none.')
        return "cuda", torch.cuda.mem_get_info()[0]

    def block_rows(self, rule: Rule) -> int:
        return max(1, min(2048, 2**22 // (rule.k + 1)))

    def candidates(self, queries: Array, rule: Rule) -> Iterator[Candidates]:
        rows, features = self.points.shape
        pending, count = np.arange(len(queries)), padded(rule.k + 32)
        while len(pending):
            count, unsure = min(count, rows), []
            size = min(self.tile_values // max(rows, count * features), 2**22 // count)
            for block in slices(len(pending), max(1, size)):
                with self.turn:
                    ranks, dist2, sure = self._nearest(queries[pending[block]], count, rule)
                unsure.append(pending[block][~sure])
                if sure.any():
                    room = ((0, 0), (0, padded(count) - count))
                    lists = np.pad(ranks[sure], room), np.pad(dist2[sure], room)
                    yield Candidates(pending[block][sure], *lists, np.full(sure.sum(), count))
            pending, count = np.concatenate(unsure), 4 * count

    def _nearest(self, tile: Array, count: int, rule: Rule) -> tuple[Array, Array, Array]:
        """The `count` nearest points, their squared distances, and whether those are enough."""
        queries = torch.tensor(tile, device=self.points.device)
        bounds, ranks = self._product(queries).topk(count, largest=False, sorted=False)
        dist2 = self.points[ranks].sub_(queries[:, None]).square_().sum(dim=2)
        others_at_least = bounds.amax(dim=1) + (1 - self.margin) * queries.square().sum(dim=1)
        width2 = dist2.kthvalue(min(rule.k + 1, count)).values.clamp(min=min(rule.radius**2, FAR))
        sure = (others_at_least > width2 * (1 + 1e-5)) | (count == len(self.points))
        return ranks.int().cpu().numpy(), dist2.cpu().numpy(), sure.cpu().numpy()

    def _product(self, queries: torch.Tensor) -> torch.Tensor:
        """A lower bound on each squared distance, less the query's own squared norm.

        The rounding error must stay within `margin`, which that of TF32 does not. TF32 is a setting
        of the whole process, so it is left as it is, and double precision is used when it is on.
        """
        dtype = torch.float64 if _allows_tf32() else queries.dtype
        factors = (each.to(dtype) for each in (self.floors, queries, self.points.T))
        with torch.autocast(queries.device.type, enabled=False):
            return torch.addmm(*factors, alpha=-2)


def _allows_tf32() -> bool:
    matmul = torch.backends.cuda.matmul
    # From torch 2.9, the older switch cannot be read once the newer one has been set.
    if hasattr(matmul, "fp32_precision"):
        return matmul.fp32_precision not in ("none", "ieee")
    return matmul.allow_tf32
