# Calibrate or diagnose a fit on its own rows: Python draws the folds, and R fits the copies.

default_folds <- 5

# The rows of a fit that is given without newdata.
rows_of_fit <- function(fit, response) {
  own_rows(describe_fit(fit, response)) %||% refuse(
    "newdata is needed, since this model does not hold its rows. Pass held-out rows, or the ",
    "training rows with cv = ", default_folds, "."
  )
}

# The arguments by which Python cross-validates the complete `rows` of `dist`, or none without `cv`.
to_folds <- function(cv, refit, model, rows, inputs, dist, y) {
  if (is.null(cv)) {
    if (!is.null(refit)) refuse("refit goes with cv, which says that newdata trained the model.")
    return(NULL)
  }
  if (inherits(y, "Surv")) refuse_censored_folds()
  kept <- dist$complete
  inputs <- lapply(input_values(inputs, rows), `[`, kept)
  rows <- rows[kept, , drop = FALSE]
  refitting <- if (is.null(refit)) {
    refitting_of(model, rows, places_in_training(model, dist, y))
  } else {
    by_function(model, refit, rows, y)
  }
  from_python <- function(value) as.vector(reticulate::py_to_r(value))
  copy <- function(train) {
    fitted <- refitting$copy(from_python(train))
    function(test, as_new) {
      test <- from_python(test)
      used <- replace(fitted, "as_new", list(if (from_python(as_new)) fitted$group_columns))
      part <- rows[test, , drop = FALSE]
      to_base(suppressWarnings(base_dist(used, part, lapply(inputs, `[`, test))))
    }
  }
  kind <- if (isTRUE(refitting$is_parametric)) "parametric" else "other"
  list(
    cv = to_splits(cv, kept),
    copy = copy,
    design = refitting$design,
    kind = if (is.null(refit)) kind else "function",
    counts_cases = isTRUE(refitting$counts_cases)
  )
}

places_in_training <- function(model, dist, y) {
  training <- if (!is.null(dist$fitted)) training_in_use(model)
  if (!is.null(training)) {
    training <- lapply(c(training, list(new_fitted = dist$fitted)), as.array)
    as.vector(in_python("places_in_training", as.array(y), to_base(dist), training))
  }
}

# The user's `refit` gets the rows, and their outcomes if it needs a second argument.
by_function <- function(model, refit, rows, y) {
  if (!is.function(refit)) refuse("refit must be a function from a data frame to a fitted model.")
  arguments <- formals(args(refit))
  needs_y <- sum(as.character(arguments) == "" & names(arguments) != "...") > 1
  list(copy = function(train) {
    part <- rows[train, , drop = FALSE]
    with_fit(model, if (needs_y) refit(part, y[train]) else refit(part))
  })
}

# A number of folds, or pairs of positions among the `kept` rows, counted from 0.
to_splits <- function(cv, kept) {
  if (!is.list(cv)) {
    return(to_scalar(cv, "cv"))
  }
  is_positions <- function(rows) is.numeric(rows) && all(rows %in% seq_along(kept))
  is_pair <- function(x) is.list(x) && length(x) == 2 && all(vapply(x, is_positions, NA))
  if (!all(vapply(cv, is_pair, NA))) {
    refuse("cv must be a number of folds, or a list of pairs list(train, test) of row numbers.")
  }
  among_kept <- function(rows) as.array(cumsum(unname(kept))[rows[kept[rows]]] - 1L)
  lapply(unname(cv), function(pair) lapply(unname(pair), among_kept))
}
