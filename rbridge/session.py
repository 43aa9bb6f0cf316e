"""Start R, and call it so that its errors and warnings arrive as Python's.

Calls go through rpy2's low level, which has no converters, so the caller's own converters
neither affect them nor are affected.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_CATCH = """
function(f, arguments) {
  warned <- character()
  note <- function(w) {
    warned <<- c(warned, conditionMessage(w))
    invokeRestart("muffleWarning")
  }
  run <- function() withCallingHandlers(do.call(f, arguments, quote = TRUE), warning = note)
  tryCatch(
    list(run(), character(), warned),
    error = function(e) list(NULL, conditionMessage(e), warned)
  )
}
"""


@cache
def interface() -> Any:
    """`rpy2.rinterface`, with R running."""
    try:
        import rpy2.robjects
    except (ImportError, OSError, RuntimeError) as error:
        raise ImportError(
            "rbridge needs R and rpy2. Install R and put it on the PATH (or set R_HOME), then "
            'run pip install "rpy2>=3.6". From conda-forge, install r-base and rpy2.'
        ) from error
    return rpy2.rinterface


@contextmanager
def exclusive() -> Iterator[None]:
    """Keep other threads out of R, which is not thread-safe, even while values are converted."""
    with interface().openrlib.rlock:
        yield


@cache
def function(code: str) -> Any:
    """The R function that `code` defines. It sees base R ahead of the user's workspace."""
    r = interface()
    return r.baseenv["eval"](r.parse(code), r.baseenv)


def call(callee: Any, *arguments: Any) -> Any:
    """Call an R function. Arguments are passed as values, and are never parsed as code."""
    r = interface()
    packed = r.baseenv["list"](*arguments)
    value, error, warned = function(_CATCH)(callee, packed)
    if len(error):
        raise ValueError(error[0])
    for message in warned:
        warnings.warn(f"R warns: {message}", stacklevel=3)
    return value


def items(values: Any) -> dict[str, Any]:
    """The elements of a named R list."""
    return dict(zip(values.names, values, strict=True)) if values else {}
