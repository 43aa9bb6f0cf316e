"""What the left side of a statsmodels formula does to y."""

import ast

import numpy as np

from quantrecal.adapters.base import Model
from quantrecal.adapters.statsmodels.training import has_formula
from quantrecal.response.expression import parse
from quantrecal.response.formula import from_formula
from quantrecal.response.transforms import IDENTITY, Transform


def response_transform(model: Model, binomial: bool = False) -> Transform:
    """The transform in the model's formula. One that is not recognised is an error."""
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
    # A binomial's response may also be successes and failures, or successes over trials.
    if binomial and (len(names) == 2 or _is_share(names[0])):
        return IDENTITY
    return from_formula(names[0], model.endog)


def _is_share(side: str) -> bool:
    try:
        tree, _ = parse(side)
    except SyntaxError:
        return False
    return ast.unparse(tree).removeprefix("I(").startswith("y / ")
