"""What the left side of a statsmodels formula does to y."""

import re
from typing import Any

import numpy as np

from quantrecal.response.transforms import IDENTITY, Affine, Log, Transform

_COLUMN = r"""(?:[^\W\d]\w*|Q\((?:'[^']*'|"[^"]*")\))"""
_NUMBER = r"\d*\.?\d+\.?(?:e-?\d+)?"
_LOG = re.compile(
    rf"(?:np\.|numpy\.)?log(?P<kind>|2|10|1p)"
    rf"\((?:(?P<before>{_NUMBER})\+)?{_COLUMN}(?:\+(?P<after>{_NUMBER}))?\)"
)
_BASES = {"2": np.log(2), "10": np.log(10)}


def response_transform(model: Any, binomial: bool = False) -> Transform:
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
    if log := _LOG.fullmatch(side):
        offset = float(log["before"] or 0) + float(log["after"] or 0) + (log["kind"] == "1p")
        return Log(offset).then(Affine(0, _BASES.get(log["kind"], 1)))
    raise ValueError(
        f"The response {names[0]!r} is a transform of y that is not recognised: only logarithms "
        "are undone. Fit to a column that holds it, and pass target_transform=(forward, inverse)."
    )
