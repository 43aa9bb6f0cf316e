#' Distributions as a vector
#'
#' The results of [predict_dist()], [distribution()], [backtest()] and [predict_total()] are vectors
#' with one distribution a row. They have `length()`, `names()`, `[`, `c()`, `rep()` and `is.na()`,
#' and can be a column of a data frame or a tibble. They are formatted as mean and sd, and
#' `summary()` is that of their means.
#'
#' @param x Distributions.
#' @param probs Probabilities.
#' @param na.rm Must be `FALSE`: there is one result a row.
#' @param ... Nothing else is taken.
#' @return One number a row. `quantile()` gives a matrix for several `probs`.
#' @examplesIf reticulate::py_module_available("quantrecal")
#' amounts <- distribution("gamma", mean = c(10, 20, 30), shape = 2)
#' mean(c(amounts[-1], distribution("poisson", mean = 3)))
#' data.frame(amount = amounts, limit = quantile(amounts, 0.9))
#' @export
mean.quantrecal_dist <- function(x, ...) {
  check_unused(...)
  read_rows("mean", x)
}

#' @rdname mean.quantrecal_dist
#' @importFrom stats quantile
#' @export
quantile.quantrecal_dist <- function(x, probs = c(0.025, 0.5, 0.975), ...) {
  check_unused(...)
  table <- quantile_table(x, probs)
  if (length(probs) == 1) stats::setNames(table[, 1], names(x)) else table
}

#' @rdname mean.quantrecal_dist
#' @importFrom stats median
#' @export
median.quantrecal_dist <- function(x, na.rm = FALSE, ...) { # nolint: object_name_linter.
  if (!isFALSE(na.rm)) refuse("na.rm has no use, since there is one median a row.")
  quantile(x, 0.5, ...)
}

#' @export
length.quantrecal_dist <- function(x) length(x$complete)

#' @export
names.quantrecal_dist <- function(x) names(x$complete)

#' @export
`names<-.quantrecal_dist` <- function(x, value) {
  names(x$complete) <- value
  x
}

#' @export
is.na.quantrecal_dist <- function(x) !x$complete

#' @export
`[.quantrecal_dist` <- function(x, i) {
  rows <- positions(x)[i]
  if (is.null(x$picked)) {
    return(pick(list(x), rep(1L, length(rows)), rows))
  }
  pick(x$picked$sources, x$picked$source[rows], stats::setNames(x$picked$row[rows], names(rows)))
}

#' @export
`[[.quantrecal_dist` <- function(x, i) unname(x[positions(x)[[i]]])

#' @export
`[<-.quantrecal_dist` <- function(x, i, value) {
  rows <- positions(x)
  value <- as_dist_or_na(value)
  rows[i] <- length(x) + seq_along(value)
  stats::setNames(c(x, value)[rows], names(rows))
}

#' @export
`[[<-.quantrecal_dist` <- function(x, i, value) replace(x, positions(x)[[i]], value)

#' @export
c.quantrecal_dist <- function(...) {
  dists <- lapply(without_null(list(...)), as_dist_or_na)
  picked <- lapply(dists, function(dist) dist[]$picked)
  sources <- lapply(picked, `[[`, "sources")
  earlier <- cumsum(lengths(sources)) - lengths(sources)
  source <- unlist(Map(function(each, count) each$source + count, picked, earlier))
  rows <- unlist(lapply(picked, `[[`, "row"), use.names = FALSE)
  names(rows) <- names(unlist(lapply(dists, is.na)))
  pick(do.call(c, unname(sources)), source, rows)
}

#' @export
rep.quantrecal_dist <- function(x, ...) x[rep(seq_along(x), ...)]

#' @export
as.list.quantrecal_dist <- function(x, ...) {
  check_unused(...)
  unnamed <- unname(x)
  lapply(positions(x), function(row) unnamed[row])
}

#' @export
as.data.frame.quantrecal_dist <- function(x, ..., nm = deparse1(substitute(x))) {
  as.data.frame.vector(x, ..., nm = nm)
}

#' @export
format.quantrecal_dist <- function(x, digits = NULL, ...) {
  number <- function(values) vapply(values, format, "", digits = digits %||% 3)
  # A survival curve without a tail has no mean.
  families <- unlist(lapply(x[]$picked$sources, function(source) source$family))
  text <- if ("hazard_curve" %in% families) {
    paste("median", number(quantile(x, 0.5)))
  } else {
    sprintf("%s \u00b1 %s", number(mean(x)), number(read_rows("sd", x)))
  }
  format(stats::setNames(replace(text, is.na(x), "NA"), names(x)), ...)
}

#' @export
as.character.quantrecal_dist <- function(x, ...) unname(format(x, justify = "none", ...))

#' @export
summary.quantrecal_dist <- function(object, ...) summary(mean(object), ...)

#' @export
residuals.quantrecal_dist <- function(object, ...) {
  refuse("Distributions hold no outcomes, and so no residuals. Use qnorm(pit(y, dist)).")
}

#' @export
fitted.quantrecal_dist <- function(object, ...) mean(object, ...)

#' @export
duplicated.quantrecal_dist <- function(x, ...) {
  picked <- x[]$picked
  duplicated(paste(picked$source, picked$row), ...)
}

#' @export
unique.quantrecal_dist <- function(x, ...) x[!duplicated(x, ...)]

#' @export
print.quantrecal_dist <- function(x, n = 6, digits = NULL, ...) {
  chkDots(...)
  cat(
    "Predictive distributions for ", format(length(x), big.mark = ","), " rows: ",
    dist_label(x), "\n",
    sep = ""
  )
  shown <- x[seq_len(min(length(x), n))]
  if (length(shown) > 0) print(format(shown, digits, justify = "none"), quote = FALSE)
  invisible(x)
}

#' @exportS3Method utils::str
str.quantrecal_dist <- function(object, ...) {
  cat(" distributions [1:", length(object), "] ", dist_label(object), "\n", sep = "")
}

dist_label <- function(dist) {
  paste0(family_label(dist), if (!is.null(dist$recalibration)) ", recalibrated")
}

positions <- function(dist) stats::setNames(seq_along(dist), names(dist))

as_dist_or_na <- function(value) {
  is_missing <- is.logical(value) && all(is.na(value))
  if (is_missing) pick(list(), value + 0L, value + 0L) else check_dist(value, "Each element")
}
