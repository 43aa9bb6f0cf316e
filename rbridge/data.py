"""Read R's data sets and saved objects."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from rbridge.frames import to_pandas
from rbridge.session import call, exclusive, function

_DATASET = """
function(name, package) {
  if (!nzchar(system.file(package = package))) {
    stop("The R package '", package, "' is not installed: run install.packages() for it in R.")
  }
  items <- utils::data(package = package)$results[, "Item"]
  # An object that shares a file with others is listed as "object (file)".
  item <- items[sub(" [(].*", "", items) == name]
  if (length(item) == 0) stop("The R package '", package, "' has no data set '", name, "'.")
  found <- new.env()
  utils::data(list = gsub(".* [(]|[)]$", "", item[[1]]), package = package, envir = found)
  as.data.frame(found[[name]])
}
"""


@exclusive()
def load_dataset(name: str, package: str = "datasets") -> pd.DataFrame:
    """A data set from an installed R package, such as `load_dataset("quine", "MASS")`.

    Factors become categories, in the same order. Integer and logical columns that hold NA
    become pandas' nullable types.
    """
    return to_pandas(call(function(_DATASET), name, package))


def load_diamonds() -> pd.DataFrame:
    """All 53,940 rows of `diamonds`, read from ggplot2 itself."""
    return load_dataset("diamonds", "ggplot2")


@exclusive()
def read_rds(path: str | os.PathLike[str]) -> Any:
    """What `saveRDS` wrote: a data frame as pandas' own, and a fit or anything else as rpy2's.

    Like a pickle, an .rds file can run code. Read only files that you trust.
    """
    file = Path(path).expanduser().resolve(strict=True)
    try:
        value = call(function("readRDS"), str(file))
    except ValueError as error:
        raise ValueError(f"{file} is not a file that saveRDS wrote: {error}.") from None
    if "data.frame" in value.rclass:
        return to_pandas(value)

    from rpy2.robjects import default_converter

    with default_converter.context():
        return default_converter.rpy2py(value)
