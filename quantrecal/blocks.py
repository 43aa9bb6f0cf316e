"""Work on rows in blocks: bounded memory, threads, a progress bar and a prompt Ctrl-C."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from threading import Lock
from typing import Any, TypeVar

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

from quantrecal.checks import Array, number

T = TypeVar("T")

#: The most floats that one block's temporary array should hold.
BLOCK_VALUES = 2**18
#: Seconds before a progress bar appears.
PATIENCE = 2


def row_blocks(rows: int, values_per_row: int = 1) -> Iterator[slice]:
    """Slices that cover `rows`, each small enough to keep its temporaries in the CPU's cache."""
    return slices(rows, max(1, BLOCK_VALUES // max(1, values_per_row)))


def slices(rows: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))


def counting_within(sizes: Array) -> Array:
    """Each item's place in its own block, for blocks of these `sizes` laid end to end."""
    return np.arange(sizes.sum()) - (sizes.cumsum() - sizes).repeat(sizes)


def thread_count(n_jobs: Any) -> int:
    """Threads for `n_jobs`, read as scikit-learn does: -1 is every core and None is one."""
    if n_jobs is None:
        return 1
    if n_jobs == 0 or not number("n_jobs", n_jobs).is_integer():
        raise ValueError(f"n_jobs must be a whole number other than 0, but it is {n_jobs}.")
    return max(1, _cores() + 1 + int(n_jobs)) if n_jobs < 0 else min(int(n_jobs), _cores())


_cores = cache(joblib.cpu_count)


def run_blocks(work: Callable[[slice], None], blocks: Iterator[slice], n_jobs: Any = 1) -> None:
    """Call `work` on every block. It runs in threads, so it should release the GIL.

    The pool lives only as long as the call, which keeps callers safe to fork.
    """
    pending, threads = list(blocks), thread_count(n_jobs)
    if len(pending) <= 1:
        for block in pending:
            work(block)
        return

    def work_in_thread(block: slice) -> None:
        with one_blas_thread():
            work(block)

    pool = ThreadPoolExecutor(threads)
    with progress_bar(pending[-1].stop) as advance, one_blas_thread():
        try:
            results = pool.map(work_in_thread, pending) if threads > 1 else map(work, pending)
            for block, _ in zip(pending, results, strict=True):
                advance(block.stop - block.start)
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def progress_bar(total: int) -> Iterator[Callable[[int], object]]:
    """A callback that takes each amount of work done, and shows the progress of a long job.

    The bar appears only on a terminal or in a notebook.
    """
    if total <= 1:  # Even a hidden bar would add a tenth to an update of one row.
        yield lambda done: None
        return

    from tqdm import tqdm

    # `disable=None` means "on terminals only", and a notebook's stream is not one.
    only = {} if "ipykernel" in sys.modules else {"disable": None}
    with tqdm(total=total, unit="", delay=PATIENCE, leave=False, **only) as bar:
        yield bar.update


def in_threads(work: Callable[[int], T], tasks: int, n_jobs: Any = 1) -> list[T]:
    """The results of `work(0)`, `work(1)` and so on, run as `run_blocks` does."""
    results = {}

    def run(block: slice) -> None:
        results[block.start] = work(block.start)

    run_blocks(run, slices(tasks, 1), n_jobs)
    return [results[task] for task in range(tasks)]


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


_blas_lock = Lock()


def one_blas_thread() -> AbstractContextManager[object]:
    """Keep each matrix product on one thread while our own threads fill the cores.

    A BLAS on OpenMP has a limit for each thread, and the others have one for the whole process.
    Both work if only the libraries that have no limit yet get one, since the caller that set a
    limit is then also the one that restores it.
    """
    with _blas_lock:
        unlimited = [each["filepath"] for each in _blas().info() if each["num_threads"] != 1]
        return _blas().select(filepath=unlimited).limit(limits=1)
