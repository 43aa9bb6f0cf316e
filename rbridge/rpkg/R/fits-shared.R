# Small tools for the fits-*.R and read-*.R files, which read a fitted model.
#
# Python's rbridge sources those files by themselves, so they use nothing else in the package.

`%||%` <- function(x, y) if (is.null(x)) y else x

refuse <- function(...) stop(..., call. = FALSE)

listed <- function(names) toString(sQuote(names, FALSE), width = 200)

shown <- function(expression) toString(deparse1(expression), width = 60)

# The values without names. as.vector() is slower, since it first turns row numbers into text.
bare <- function(values) c(values, use.names = FALSE)

or_null <- function(value) tryCatch(value, error = function(error) NULL)

is_call_to <- function(expression, names) {
  is.call(expression) && is.name(expression[[1]]) && as.character(expression[[1]]) %in% names
}

# `value`, computed without moving the user's random stream. So each use draws the same numbers.
keeping_seed <- function(value) {
  if (!exists(".Random.seed", globalenv())) set.seed(NULL)
  seed <- get(".Random.seed", globalenv())
  on.exit(assign(".Random.seed", seed, globalenv())) # nolint: object_name_linter.
  value
}

# The formula `left ~ a + b + ...` for a list of terms.
formula_of <- function(left, terms, home) {
  right <- Reduce(function(sum, term) call("+", sum, term), terms, 1)
  stats::as.formula(call("~", left, right), home)
}

refuse_unconverged <- function(...) refuse("The fit did not converge. ", ...)
