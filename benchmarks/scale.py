"""Growth with the rows, peak memory, start-up, Dask and CUDA."""

import importlib.util
from pathlib import Path
from tempfile import TemporaryDirectory

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from sklearn.linear_model import LinearRegression
from timing import Problem, best_time, duration, in_new_process, print_table

import quantrecal as qr


def growth():
    for rows in (10**3, 10**4, 10**5, 10**6):
        problems = [Problem.make(rows, 10_000, width) for width in (2, 5, 20)]
        times = [best_time(lambda p=p: p.summary(1000), 0.3)[1] for p in problems]
        middle = problems[1]
        _, default = best_time(
            lambda p=middle: p.predict(p.fit(qr.AutoRecalibrator())).summary(), 0
        )
        yield f"{rows:,}", *map(duration, [*times, default])


def many_new_rows():
    for new in (10**5, 10**6):
        seconds, kilobytes = in_new_process(f"""
import sys, time
sys.path.insert(0, {str(Path(__file__).parent)!r})
from timing import Problem
Problem.make(100_000, 100, 5).summary(1000)
problem = Problem.make(100_000, {new}, 5)
start = time.perf_counter()
problem.summary(1000)
print(time.perf_counter() - start, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
""")
        yield f"{new:,}", duration(seconds), f"{kilobytes / 1e3:.0f} MB"


def start_up():
    job = "qr.LocalRecalibrator(2).fit(d, [1, 2, 3], [1, 2, 3]).predict_dist(d, [1]).summary()"
    cases = [
        ("`import sklearn.ensemble`", "", "import sklearn.ensemble"),
        ("`import quantrecal`", "", "import quantrecal"),
        ("the first call after that", "import quantrecal as qr; d = qr.Normal(mean=0, sd=1)", job),
    ]
    for name, before, timed in cases:
        code = f"import time\n{before}\nt = time.time()\n{timed}\nprint(time.time() - t)"
        yield name, duration(min(in_new_process(code)[0] for _ in range(5)))


def dask_workers():
    problem = Problem.make(50_000, 200_000, 5)
    X, new = (pd.DataFrame(part).add_prefix("x") for part in problem[2::2])
    fit = LinearRegression().fit(X[:10_000], problem.y[:10_000])
    model = qr.recalibrate(fit, X[10_000:], problem.y[10_000:], qr.LocalRecalibrator(1000))
    expected, times = model.predict_interval(new), []
    with TemporaryDirectory() as folder:
        dd.from_pandas(new, 16).to_parquet(folder)
        for workers in (1, 2):
            local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
            with (
                LocalCluster(n_workers=workers, threads_per_worker=1, **local) as cluster,
                Client(cluster),
            ):
                # A new graph each time, or the cluster would hand back its last result.
                found, seconds = best_time(
                    lambda: model.predict_interval(dd.read_parquet(folder)).compute(), 8
                )
            # The linear model's own last bit depends on how a partition lies in memory.
            np.testing.assert_allclose(found, expected, rtol=0, atol=1e-14)
            times.append(seconds)
            yield workers, duration(seconds), f"{times[0] / seconds:.2f}×"


def cuda():
    problem = Problem.make(1_000_000, 100_000, 200)
    found, seconds = best_time(lambda: problem.summary(1000, search="cuda"))
    expected = problem.predict(problem.fit(qr.LocalRecalibrator(1000)), slice(500)).summary()
    np.testing.assert_allclose(np.array(found)[:, :500], expected, atol=1e-3)
    yield "1,000,000 calibration rows, 100,000 new rows, 200 features", duration(seconds)


def main():
    header = ["calibration rows", "2 features", "5 features", "20 features", "default, 5 features"]
    print_table("Growth: 10,000 new rows, k = 1000", header, growth())
    title = "Many new rows: 100,000 calibration rows, 5 features, k = 1000"
    print_table(title, ["new rows", "time", "the process's peak memory"], many_new_rows())
    print_table("Start-up in a new process", ["step", "time"], start_up())
    print_table("Dask: 200,000 new rows", ["workers", "time", "speed-up"], dask_workers())
    if importlib.util.find_spec("torch") and importlib.import_module("torch").cuda.is_available():
        print_table("CUDA", ["job", "time"], cuda())


if __name__ == "__main__":
    main()
