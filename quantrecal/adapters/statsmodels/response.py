"""What the left side of a statsmodels formula does to y."""

import re

import numpy as np

from quantrecal.adapters.base import Model
from quantrecal.response.recognition import NAMES, from_name
from quantrecal.response.transforms import IDENTITY, Transform

_COLUMN = r"""(?:[^\W\d]\w*|Q\((?:'[^']*'|"[^"]*")\))"""
_NUMBER = r"\d*\.?\d+\.?(?:e-?\d+)?"
#: A named function of one column, to which a number may be added on either side.
_CALL = re.compile(
    rf"(?:np\.|numpy\.)?(?P<name>{'|'.join(NAMES)})"
    rf"\((?:(?P<before>{_NUMBER})\+)?{_COLUMN}(?:\+(?P<after>{_NUMBER}))?\)"
)


def response_transform(model: Model, binomial: bool = False) -> Transform:
    """The transform in the model's formula. One that is not recognised is an error."""
    if not hasattr(model, "formula"):
        return IDENTITY
    names = np.atleast_1d(model.endog_names).tolist()
    if len(names) > 1 and names[0].endswith("]"):
        raise ValueError(
            f"The response is not numeric, and statsmodels models its first level, {names[0]}. "
            "Code it as 0 and 1, and fit again."
        )
    side = re.sub(r"^I\((.*)\)$", r"\1", names[0].replace(" ", ""))
    # A binomial's response may also be successes and failures, or successes over trials.
    counted = binomial and (len(names) == 2 or re.fullmatch(f"{_COLUMN}/.+", side))
    if counted or re.fullmatch(_COLUMN, side) or names[0] in model.data.frame:
        return IDENTITY
    if call := _CALL.fullmatch(side):
        return from_name(call["name"], float(call["before"] or 0) + float(call["after"] or 0))
    raise ValueError(
        f"The response {names[0]!r} is a transform of y that is not recognised: only "
        f"{', '.join(NAMES)} are undone. Fit to a column that holds it, and pass "
        "target_transform=(forward, inverse)."
    )
