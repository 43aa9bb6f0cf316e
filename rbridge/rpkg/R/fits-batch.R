# Terms, weights and offsets whose value for one row depends on the other rows.
#
# poly() and scale() remember the training rows, but I(x - mean(x)) would use the new rows' mean.

# Each row that is tried costs an evaluation, and the invented extremes do most of the finding.
rows_to_try <- 3

check_terms_stand_alone <- function(model, data) {
  for (term in Filter(is.call, model[["variables"]])) {
    if (depends_on_batch(term, data, home_of(model))) {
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
  batch <- with_extremes(tried)
  together <- on(batch)
  if (is.null(together)) {
    batch <- tried
    together <- on(batch)
  }
  if (is.null(together) || nrow(together) != nrow(batch)) {
    return(!is.null(together))
  }
  for (row in seq_len(nrow(batch))) {
    alone <- on(batch[row, , drop = FALSE])
    if (!is.null(alone) && !are_close(bare(alone), bare(together[row, ]), tolerance)) {
      return(TRUE)
    }
  }
  FALSE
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
