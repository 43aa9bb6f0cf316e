"""Recalibrate the dissertation's Gamma GLM on diamonds: `python -m quantrecal.demo`."""

from importlib.util import find_spec

import numpy as np
import pandas as pd

import quantrecal as qr
from quantrecal.checks import Array

_BANDS = [0, 1000, 2500, 5000, 10_000, np.inf]
_BAND_NAMES = ["under $1,000", "$1,000-2,500", "$2,500-5,000", "$5,000-10,000", "over $10,000"]


def main() -> None:
    train, calibration, test = qr.datasets.split_diamonds()
    print(
        f"Diamonds: a Gamma GLM fitted to {len(train):,} stones, recalibrated on "
        f"{len(calibration):,} and tested on {len(test):,}.\n"
    )
    fit = qr.datasets.fit_diamonds_glm(train)
    local = qr.recalibrate(fit, calibration, "price", qr.LocalRecalibrator(fraction=0.2))
    default = qr.recalibrate(fit, calibration, "price")
    forecasts = {
        "GLM (before)": default.base_dist(test),
        "local, 20%": local.predict_dist(test),
        "default": default.predict_dist(test),
    }
    price, scale = test["price"].to_numpy(), calibration["price"].mean()
    bands = np.digitize(forecasts["GLM (before)"].mean(), _BANDS[1:])
    table = {name: _scores(price, dist, scale, bands) for name, dist in forecasts.items()}
    print(pd.DataFrame(table).to_string())

    diagnosis = qr.diagnose(default, test, "price")
    print(f"\nBefore: {diagnosis.before}\n\nAfter: {diagnosis}\n")
    if find_spec("matplotlib") and find_spec("jinja2"):
        diagnosis.to_html("diamonds.html", title="Diamond prices", unit="$")
        print("Open diamonds.html for the full report.")
    else:
        print("With the `plot` extra, this also writes a report with figures.")


def _scores(price: Array, dist: qr.Distribution, scale: float, bands: Array) -> dict[str, str]:
    size = None if dist.origin is None else dist.origin.size
    frosini = qr.frosini_test(qr.pit(price, dist), calibration_size=size)
    by_band = {
        f"  predicted {name}": f"{qr.coverage(price[bands == band], dist[bands == band]):.1%}"
        for band, name in enumerate(_BAND_NAMES)
    }
    return {
        "MSE": f"{np.mean((price - dist.mean()) ** 2):,.0f}",
        "sMIS": f"{qr.smis(price, dist, scale=scale):.4f}",
        "Frosini's B": f"{frosini.statistic:.3f}",
        "  p-value": f"{frosini.pvalue:.2g}",
        "Coverage of 95% intervals": f"{qr.coverage(price, dist):.1%}",
        **by_band,
    }


if __name__ == "__main__":
    main()
