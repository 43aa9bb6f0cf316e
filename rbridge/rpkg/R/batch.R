# Python is given only complete rows. These functions pick them out, and put NA back for the rest.

# The rows that are complete in every distribution and in y: the mask `kept`, and for those rows `y`
# and the Python handles `dists`. A single distribution or y is recycled.
complete_batch <- function(dists, y = 0, name = "y") {
  dists <- lapply(dists, check_dist)
  y <- outcome_values(y, dists, name)
  masks <- lapply(dists, function(dist) dist$complete)
  masks <- c(masks, list(!is.na(y)))
  sizes <- setdiff(lengths(masks), 1)
  if (length(sizes) > 1) {
    refuse("The distributions and ", name, " must have the same rows, not ", toString(sizes), ".")
  }
  kept <- Reduce(`&`, masks)
  list(
    kept = kept,
    y = to_outcome(y[rep_len(seq_along(y), length(kept))[kept]]),
    dists = if (any(kept)) lapply(dists, on_kept_rows, kept)
  )
}

# Outcomes as numbers. Labels are coded by the levels of the binomial fit that made `dists`.
outcome_values <- function(y, dists, name = "y") {
  if (is.factor(y) || is.character(y)) {
    sources <- do.call(c, lapply(unname(dists), function(dist) dist[]$picked$sources))
    levels <- unique(without_null(lapply(sources, function(source) source$levels)))
    if (length(levels) != 1) {
      refuse(
        name, " must be numeric, unless the forecasts come from binomial fits to one factor. ",
        "Give a success as TRUE or 1."
      )
    }
    y <- as_successes(y, levels[[1]], name)
  }
  as_outcomes(y, name)
}

on_kept_rows <- function(dist, kept) {
  handle <- python_dist(dist)
  if (length(dist$complete) == 1 && sum(kept) > 1) {
    in_python("broadcast", handle, sum(kept))
  } else if (sum(kept) < sum(dist$complete)) {
    in_python("select", handle, as.array(kept[dist$complete]))
  } else {
    handle
  }
}

kept_names <- function(kept) (names(kept) %||% as.character(seq_along(kept)))[kept]

# A task's result for each row of the batch, with NA at the incomplete ones. With `columns` it is
# a matrix.
per_row <- function(batch, task, ..., columns = NULL) {
  kept <- batch$kept
  result <- matrix(NA_real_, length(kept), max(length(columns), 1))
  if (any(kept)) result[kept, ] <- in_python(task, ..., row_names = kept_names(kept))
  if (is.null(columns)) {
    return(stats::setNames(result[, 1], names(kept)))
  }
  dimnames(result) <- list(names(kept), columns)
  result
}

# A task's one result for the whole batch.
overall <- function(batch, task, ...) {
  if (!any(batch$kept)) refuse("There are no complete rows to score.")
  in_python(task, ..., row_names = kept_names(batch$kept))
}

# Shorthands for one distribution: a value for each row, a score for each row, and one score.
read_rows <- function(task, dist, ..., columns = NULL) {
  batch <- complete_batch(list(dist))
  per_row(batch, task, batch$dists[[1]], ..., columns = columns)
}

score_rows <- function(task, y, dist, ..., name = "y") {
  batch <- complete_batch(list(dist), y, name)
  per_row(batch, task, batch$y, batch$dists[[1]], ...)
}

score_overall <- function(task, y, dist, ...) {
  batch <- complete_batch(list(dist), y)
  overall(batch, task, batch$y, batch$dists[[1]], ...)
}
