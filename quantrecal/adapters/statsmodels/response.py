"""What the left side of a statsmodels formula does to y."""

import ast

import numpy as np

from quantrecal.adapters.base import Model
from quantrecal.adapters.statsmodels.training import has_formula
from quantrecal.response.expression import parse
from quantrecal.response.formula import from_formula
from quantrecal.response.transforms import IDENTITY, Transform


def response_transform(model: Model, is_ratio: bool = False) -> Transform:
    """The transform in the model's formula. One that is not recognised is an error.

    `is_ratio` says that y is a proportion or a rate, which the formula may compute itself.
    """
    if not has_formula(model):
        return IDENTITY
    names = np.atleast_1d(model.endog_names).tolist()
    if len(names) > 1 and names[0].endswith("]"):
        raise ValueError(
            f"The response is not numeric, and statsmodels models its first level, {names[0]}. "
            "Code it as 0 and 1, and fit again."
        )
    if names[0] in model.data.frame:
        return IDENTITY
    # A binomial's two columns are its successes and failures.
    if is_ratio and (len(names) == 2 or _is_quotient(names[0])):
        return IDENTITY
    return from_formula(names[0], model.endog)


def _is_quotient(side: str) -> bool:
    try:
        tree, _ = parse(side)
    except SyntaxError:
        return False
    return ast.unparse(tree).removeprefix("I(").startswith("y / ")
