"""R's data sets and fitted models, from Python.

Importing this package needs neither R nor rpy2. R starts on first use.
"""

from rbridge.data import load_dataset, load_diamonds, read_rds
from rbridge.fits import Fit

__all__ = ["Fit", "load_dataset", "load_diamonds", "read_rds"]
