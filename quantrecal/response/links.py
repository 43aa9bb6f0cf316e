"""Link functions, for their one use here: to add an offset to a mean on the link's scale."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.special import expit, logit

from quantrecal.checks import Array

#: `link(mean, offset)` is g⁻¹(g(mean) + offset).
Link: TypeAlias = Callable[[Array, Array], Array]

LINKS: dict[str, Link] = {
    "identity": np.add,
    "log": lambda mean, offset: mean * np.exp(offset),
    "logit": lambda mean, offset: expit(logit(mean) + offset),
}
