import io
import os
import subprocess
import sys
import threading
from graphlib import TopologicalSorter

import grimp
import numpy as np
import pytest

from quantrecal.blocks import run_blocks, slices
from quantrecal.sample.overlap import reused, row_keys


def run(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_importing_prints_nothing_and_leaves_the_frameworks_alone():
    heavy = "statsmodels numba lightgbm nmslib matplotlib jinja2 rpy2 torch keras dask polars"
    code = f"import sys, quantrecal; print(*set({heavy!r}.split()) & set(sys.modules), end='')"
    assert run(code) == ""


def test_kernels_run_where_no_cache_can_be_written():
    code = (
        "from numba.core.caching import CacheImpl; CacheImpl._locator_classes = [];"
        "from quantrecal.neighbors.scan import padded; print(padded(65))"
    )
    assert run(code) == "128\n"


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_interrupt_drops_the_blocks_that_have_not_started(n_jobs):
    started = []

    def work(block):
        started.append(block)
        threading.Event().wait(0.01)
        if block.start == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_blocks(work, slices(10_000, 1), n_jobs)
    assert len(started) < 5000


def test_one_job_stays_in_the_callers_thread():
    threads = set()
    run_blocks(lambda _: threads.add(threading.current_thread()), slices(100, 1), n_jobs=1)
    assert threads == {threading.current_thread()}


BLAS_THREADS = """
import threading, quantrecal, threadpoolctl
from quantrecal.blocks import in_threads, one_blas_thread

def blas_threads(_=None):
    found = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
    return max(each["num_threads"] for each in found)

before = blas_threads()
"""
TWO_THREADS = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}


def test_blas_has_one_thread_in_each_of_ours():
    code = BLAS_THREADS + "print(in_threads(blas_threads, 3, n_jobs=2), blas_threads() == before)"
    assert run(code, **TWO_THREADS) == "[1, 1, 1] True\n"


def test_blas_gets_its_threads_back_when_the_first_of_two_callers_leaves_first():
    overlapping = """
entered, left = threading.Event(), threading.Event()

def second():
    with one_blas_thread():
        entered.set()
        left.wait()

thread = threading.Thread(target=second)
with one_blas_thread():
    thread.start()
    entered.wait()
left.set()
thread.join()
print(blas_threads() == before)
"""
    assert run(BLAS_THREADS + overlapping, **TWO_THREADS) == "True\n"


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_on_a_terminal_only(monkeypatch, terminal):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr("quantrecal.blocks.PATIENCE", 0)
    run_blocks(lambda _: None, slices(100, 10))
    assert ("/100" in stream.getvalue()) == terminal


@pytest.mark.parametrize("distinct", [5, 500, 5000, 10**9])
def test_reuse_is_told_from_honest_duplicates(distinct):
    values = np.random.default_rng(0).integers(distinct, size=3000).astype(float)
    keys = row_keys(values, values)
    assert not reused(keys[2000:], keys[:2000])
    assert reused(keys[:1000], keys[:2000]) == (distinct > 500)


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("quantrecal", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("quantrecal.checks") < order.index("quantrecal.models.recalibrated")
