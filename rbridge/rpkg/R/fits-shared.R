# Small tools for the fits-*.R files, which read a fitted model.
#
# Python's rbridge sources those files by themselves, so they use nothing else in the package.

`%||%` <- function(x, y) if (is.null(x)) y else x

refuse <- function(...) stop(..., call. = FALSE)

listed <- function(names) toString(sQuote(names, FALSE), width = 200)

# The values without names. as.vector() is slower, since it first turns row numbers into text.
bare <- function(values) c(values, use.names = FALSE)

is_call_to <- function(expression, names) {
  is.call(expression) && is.name(expression[[1]]) && as.character(expression[[1]]) %in% names
}
