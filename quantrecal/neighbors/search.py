"""The interface of a search back end, and the list of those that exist."""

from collections.abc import Iterator
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import NamedTuple, Protocol

from quantrecal.checks import Array
from quantrecal.neighbors.rule import Rule

SEARCHES = {
    "exact": "quantrecal.neighbors.exact:ExactSearch",
    "hnsw": "quantrecal.neighbors.hnsw:HnswSearch",
    "cuda": "quantrecal.neighbors.cuda:CudaSearch",
}


class Candidates(NamedTuple):
    """For some of the queries, calibration rows that include all of each one's neighbours."""

    #: Positions among the queries.
    rows: Array
    #: Calibration rows (int32) and their squared distances, in any order: (rows, width), with a
    #: width that is a whole number of `scan.BLOCK`s.
    ranks: Array
    dist2: Array
    #: How many entries of each row are filled.
    counts: Array

    def where(self, chosen: Array) -> "Candidates":
        return self if chosen.all() else Candidates(*(part[chosen] for part in self))


class Search(Protocol):
    def __init__(self, points: Array, eps: float) -> None: ...

    def block_rows(self, rule: Rule) -> int:
        """How many queries to hand over at once."""

    def candidates(self, queries: Array, rule: Rule) -> Iterator[Candidates]:
        """For each query once, every row up to and including the rule's bandwidth."""


def hnsw_effort(k: int, eps: float) -> int:
    """The length of the candidate list with which HNSW looks for k neighbours."""
    return int((k + 33) * (1 + 2 / (1 + 4 * eps)))


def choose_search(rows: int, features: int, rule: Rule, eps: float) -> str:
    """HNSW if `eps` allows it and `rows` queries save the time of its build, or else exact.

    The costs are microseconds a row, fitted to `benchmarks/approximate.py`. With few features the
    exact search rules out most rows without computing their distances, and is always faster.
    """
    exact = rows * (3.5e-4 + 1.2e-5 * features)
    graph, build = hnsw_effort(rule.k, eps) * (0.4 + 0.004 * features), 100 + 1.2 * features
    allowed = eps > 0 and rule.radius == 0 and features > 12
    # nmslib is not installed where it has no wheel.
    return "hnsw" if allowed and graph + build < exact and find_spec("nmslib") else "exact"


def build_search(name: str, points: Array, eps: float) -> Search:
    return resolve_name(SEARCHES[name])(points, eps)
