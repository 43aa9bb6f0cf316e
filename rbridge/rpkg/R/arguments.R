# No argument is ignored in silence.

check_unused <- function(...) {
  if (...length() > 0) {
    refuse("Unused argument ", listed(...names() %||% "(unnamed)"), ".")
  }
}

# The dots that have a value. Of two with one name, the second would never be read.
named_once <- function(dots) {
  dots <- without_null(dots)
  twice <- names(dots)[duplicated(names(dots), incomparables = "")]
  if (length(twice) > 0) refuse("The argument ", listed(twice), " is given twice.")
  dots
}

# The rows under either of their names, base R's or tidymodels', or NULL if there are none.
rows_given <- function(newdata, new_data) {
  if (!is.null(newdata) && !is.null(new_data)) refuse("Give newdata or new_data, but not both.")
  rows <- newdata %||% new_data
  if (!is.null(rows)) as_rows(rows)
}

rows_needed <- function(newdata, new_data, what) {
  rows_given(newdata, new_data) %||% refuse("newdata is needed: ", what, ".")
}

check_recalibrated <- function(object) {
  if (!inherits(object, "recalibrated")) {
    refuse("object must come from recalibrate(), but it is ", class(object)[[1]], ".")
  }
}

# As match.arg(), with an error that names the argument.
one_of <- function(value, name, choices) {
  chosen <- if (is.character(value) && length(value) == 1) pmatch(value, choices) else NA
  if (is.na(chosen)) refuse(name, " must be one of ", listed(choices), ".")
  choices[[chosen]]
}
