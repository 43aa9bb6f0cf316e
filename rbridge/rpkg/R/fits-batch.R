# Terms, weights and offsets whose value for one row depends on the other rows.
#
# poly() and scale() remember the training rows, but I(x - mean(x)) would use the new rows' mean.

# Each row that is tried costs an evaluation. A few are enough, since the extreme rows that
# `with_extremes` adds reveal most such terms.
rows_to_try <- 3

check_terms_are_rowwise <- function(model, data) {
  for (term in Filter(is.call, model[["variables"]])) {
    if (depends_on_batch(term, data, environment_of(model))) {
      refuse(
        "The term ", shown(term), " depends on the other rows, so it means something else on ",
        "new data. Compute it as a column before fitting."
      )
    }
  }
}

depends_on_batch <- function(expression, rows, home) {
  rows <- rows[intersect(names(rows), variables_in(expression))]
  is.call(expression) && differs_alone(function(rows) eval(expression, rows, home), rows)
}

# Whether `compute` gives some row another value on its own than among others. An error is left
# for the prediction itself to report.
differs_alone <- function(compute, rows, tolerance = 1e-8) {
  on <- function(rows) or_null(as.matrix(suppressWarnings(compute(rows))))
  tried <- rows[unique(round(seq(1, nrow(rows), length.out = rows_to_try))), , drop = FALSE]
  # Whether the `compared` rows change when computed alone, or NA if the batch cannot be computed.
  differs_in <- function(batch, compared = seq_len(nrow(batch))) {
    together <- on(batch)
    if (is.null(together)) {
      return(NA)
    }
    differs <- function(row) {
      alone <- on(batch[row, , drop = FALSE])
      !is.null(alone) && !are_close(bare(alone), bare(together[row, ]), tolerance)
    }
    nrow(together) != nrow(batch) || any(vapply(compared, differs, TRUE))
  }
  extremes <- with_extremes(tried)
  found <- differs_in(extremes)
  if (is.na(found)) found <- differs_in(tried)
  isTRUE(found) || (ncol(rows) > 1 && isTRUE(differs_in(with_near_copies(extremes), 1)))
}

are_close <- function(x, y, tolerance) {
  # identical() is far quicker, and nearly always decides.
  identical(x, y) || isTRUE(all.equal(y, x, tolerance = tolerance, check.attributes = FALSE))
}

# The rows, and two copies of the first with every number made smaller and larger. A mean, a
# minimum or a sum then changes, however few or alike the rows are.
with_extremes <- function(rows) {
  size <- nrow(rows)
  rows <- rows[c(seq_len(size), 1, 1), , drop = FALSE]
  rows[] <- lapply(rows, function(values) {
    numbers <- unclass(values)
    if (is.factor(values)) {
      numbers[size + 2] <- numbers[[1]] %% nlevels(values) + 1L
    } else if (is.numeric(numbers) && !is.matrix(numbers)) {
      # Halving keeps a positive number positive, as log() and sqrt() need.
      least <- min(numbers)
      lower <- if (isTRUE(least > 0)) least / 2 else least - 1
      numbers[size + 1:2] <- c(lower, max(numbers) + abs(max(numbers)) / 2 + 1)
    }
    `oldClass<-`(numbers, oldClass(values))
  })
  rows
}

# The rows, and for each column a copy of the first row with the last row's value in that column.
# The first row then shares its group with a different row, which changes x - ave(x, id).
with_near_copies <- function(rows) {
  size <- nrow(rows)
  longer <- rows[c(seq_len(size), rep(1, ncol(rows))), , drop = FALSE]
  for (column in which(!vapply(rows, is.matrix, TRUE))) {
    longer[[column]][size + column] <- rows[[column]][size]
  }
  longer
}
