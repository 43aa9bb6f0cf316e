"""The diamonds data, and the dissertation's three synthetic problems."""

from quantrecal.datasets.diamonds import fit_diamonds_glm, load_diamonds, split_diamonds
from quantrecal.datasets.simulations import (
    Simulation,
    simulate_nonlinear,
    simulate_quadratic,
    simulate_rosenbrock,
)

__all__ = [
    "Simulation",
    "fit_diamonds_glm",
    "load_diamonds",
    "simulate_nonlinear",
    "simulate_quadratic",
    "simulate_rosenbrock",
    "split_diamonds",
]
