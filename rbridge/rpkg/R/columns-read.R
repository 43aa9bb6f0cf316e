# Which columns a function model reads. Python shuffles them, and watches the forecast.

columns_read <- function(model, rows, inputs) {
  candidates <- which(names(rows) != as.character(model$response$outcome))
  inputs <- list2DF(input_values(inputs, rows), nrow(rows))
  # The function is never given NA in a column that it reads, and any column may be one of those.
  found <- try_shuffling(model, fill_missing(rows), fill_missing(inputs), candidates)
  if (is.null(found)) {
    # Filling in may have made rows that the function refuses.
    complete <- rowSums(is.na(rows)) + rowSums(is.na(inputs)) == 0
    rows <- rows[complete, , drop = FALSE]
    found <- try_shuffling(model, rows, inputs[complete, , drop = FALSE], candidates)
  }
  # If the function fails on these too, calibration goes on to show its error.
  names(rows)[found %||% candidates]
}

# Those of the positions `candidates` that are read, or NULL if the function fails on the rows.
try_shuffling <- function(model, rows, inputs, candidates) {
  # Each call gets the same random numbers, and the user's stream is left where it was.
  if (!exists(".Random.seed", globalenv())) set.seed(NULL)
  seed <- get(".Random.seed", globalenv())
  rewind <- function() assign(".Random.seed", seed, globalenv()) # nolint: object_name_linter.
  on.exit(rewind())

  forecast <- function(chosen, columns, order) {
    chosen <- reticulate::py_to_r(chosen)
    table <- rows[chosen, , drop = FALSE]
    shuffled <- candidates[reticulate::py_to_r(columns)]
    table[shuffled] <- table[reticulate::py_to_r(order), shuffled, drop = FALSE]
    rewind()
    made <- suppressWarnings(call_model(model, table, inputs[chosen, , drop = FALSE]))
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
