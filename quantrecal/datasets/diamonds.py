"""The prices of 53,940 diamonds, from ggplot2, and the model that Torres (2023) fits to them."""

from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd

_LEVELS = {
    "cut": ["Fair", "Good", "Very Good", "Premium", "Ideal"],
    "color": ["D", "E", "F", "G", "H", "I", "J"],
    "clarity": ["I1", "SI2", "SI1", "VS2", "VS1", "VVS2", "VVS1", "IF"],
}
_COVARIATES = "carat + cut + color + clarity + depth + table + x + y + z"


def load_diamonds() -> pd.DataFrame:
    """All 53,940 rows of ggplot2's `diamonds`, with its names and ordered categories.

    The data are by Hadley Wickham and the ggplot2 authors, under the MIT licence in the file
    `diamonds.LICENSE` beside this one.
    """
    types = {name: pd.CategoricalDtype(levels, ordered=True) for name, levels in _LEVELS.items()}
    with files(__package__).joinpath("diamonds.csv.gz").open("rb") as file:
        return pd.read_csv(file, compression="gzip", dtype=types)


def split_diamonds(seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The 53,917 stones of plausible size, split 70/20/10: training, calibration and test."""
    stones = load_diamonds().query("x > 0 and 0 < y < 20 and 0 < z < 20")
    stones = stones.iloc[np.random.default_rng(seed).permutation(len(stones))]
    first, second = round(0.7 * len(stones)), round(0.9 * len(stones))
    return stones.iloc[:first], stones.iloc[first:second], stones.iloc[second:]


def fit_diamonds_glm(train: pd.DataFrame) -> Any:
    """The dissertation's Gamma GLM, with a log link, of price on the other nine columns."""
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM

    family = families.Gamma(families.links.Log())
    model = GLM.from_formula(f"price ~ {_COVARIATES}", train, family=family)
    # The default start and iteration diverge on these data.
    start = np.linalg.lstsq(model.exog, np.log(model.endog), rcond=None)[0]
    return model.fit(start_params=start, method="newton", disp=False)
