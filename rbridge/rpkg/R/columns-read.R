# The columns that a function reads, which are those whose shuffling changes its forecast.

# The features of a model that does not say what it reads: those `given`, or else what it reads.
opaque_features <- function(model, rows, inputs, given) {
  is_outcome <- names(rows) %in% all.vars(model$response$outcome)
  found <- columns_read(model, rows, inputs, which(is_outcome | is.null(given)))
  for (name in intersect(found, names(rows)[is_outcome])) {
    refuse("The model reads the outcome, ", listed(name), ", which a forecast cannot know.")
  }
  # If the function fails on every trial, calibration goes on to show its error.
  given %||% setdiff(found %||% names(rows)[!is_outcome], model[["groupings"]])
}

# The names of those of the positions `candidates` that are read, or NULL if that is unknown.
columns_read <- function(model, rows, inputs, candidates) {
  inputs <- list2DF(input_values(inputs, rows), nrow(rows))
  # The function is never given NA in a column that it reads, and any column may be one of those.
  found <- try_shuffling(model, fill_missing(rows), fill_missing(inputs), candidates)
  if (is.null(found)) {
    # Filling in may have made rows that the function refuses.
    complete <- rowSums(is.na(rows)) + rowSums(is.na(inputs)) == 0
    rows <- rows[complete, , drop = FALSE]
    found <- try_shuffling(model, rows, inputs[complete, , drop = FALSE], candidates)
  }
  if (!is.null(found)) names(rows)[found]
}

# Those of the positions `candidates` that are read, or NULL if the function fails on the rows.
try_shuffling <- function(model, rows, inputs, candidates) {
  forecast <- function(chosen, columns, order) {
    chosen <- reticulate::py_to_r(chosen)
    table <- rows[chosen, , drop = FALSE]
    shuffled <- candidates[reticulate::py_to_r(columns)]
    table[shuffled] <- table[reticulate::py_to_r(order), shuffled, drop = FALSE]
    given <- as.list(inputs[chosen, , drop = FALSE])
    made <- keeping_seed(suppressWarnings(
      forecast_rows(model, table, given, check = FALSE, convert = as_own_forecast)
    ))
    to_base(new_distribution(made, rep(TRUE, nrow(table))))
  }
  found <- in_python("find_columns_read", forecast, nrow(rows), length(candidates))
  if (!is.null(found)) candidates[unlist(found)]
}

# Each NA replaced by a value from another row of its column.
fill_missing <- function(rows) {
  for (column in seq_along(rows)) {
    missing <- rowSums(is.na(rows[column])) > 0
    if (any(missing) && !all(missing)) {
      donors <- rep_len(which(!missing), sum(missing))
      rows[missing, column] <- rows[donors, column, drop = FALSE]
    }
  }
  rows
}
