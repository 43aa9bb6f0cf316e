#' Score predictive distributions
#'
#' The outcome comes first, and lower scores are better. Rows with NA give NA in the scores of
#' single rows, and are left out of `coverage()`, `smis()` and `compare()`.
#'
#' * `pit()` is the probability integral transform, uniform under a calibrated forecast. For
#'   counts it is randomised, and [set.seed()] governs it.
#' * `crps()` is the continuous ranked probability score.
#' * `log_score()` is minus the log density.
#' * `interval_score()` is the interval's width plus a penalty for a miss, and `smis()` is its
#'   mean over `scale`.
#' * `coverage()` is the share of outcomes inside the interval.
#' * `kl_divergence()` is the Kullback-Leibler divergence of `q` from `p`.
#' * `compare()` tabulates several forecasts' mean scores, with standard errors.
#'
#' @param y The outcomes, on the response's own scale.
#' @param dist,p,q Results of [predict_dist()] or [distribution()].
#' @param dists A named list of them.
#' @param level The probability that the interval holds.
#' @param scale The default is the mean of `abs(y)`.
#' @return One number a row, but a single number from `coverage()` and `smis()`, and a data frame
#'   from `compare()`.
#' @examplesIf reticulate::py_module_available("quantrecal")
#' fit <- lm(stations ~ mag, quakes[1:400, ])
#' rec <- recalibrate(fit, quakes[401:800, ], method = "local")
#' test <- quakes[801:1000, ]
#' mean(crps(test$stations, predict_dist(rec, test)))
#' compare(test$stations, list(lm = predict_dist(fit, test), local = predict_dist(rec, test)))
#' @name scores
NULL

#' @rdname scores
#' @export
pit <- function(y, dist) per_row(dist, function(dist, y) module()$pit(y, dist, draw_seed()), y)

#' @rdname scores
#' @export
crps <- function(y, dist) per_row(dist, function(dist, y) module()$crps(y, dist), y)

#' @rdname scores
#' @export
log_score <- function(y, dist) per_row(dist, function(dist, y) module()$log_score(y, dist), y)

#' @rdname scores
#' @export
interval_score <- function(y, dist, level = 0.95) {
  per_row(dist, function(dist, y) module()$interval_score(y, dist, level = level), y)
}

#' @rdname scores
#' @export
coverage <- function(y, dist, level = 0.95) {
  overall(list(dist), y, function(parts, y) module()$coverage(y, parts[[1]], level = level))
}

#' @rdname scores
#' @export
smis <- function(y, dist, level = 0.95, scale = NULL) {
  overall(list(dist), y, function(parts, y) {
    module()$smis(y, parts[[1]], level = level, scale = scale)
  })
}

#' @rdname scores
#' @export
kl_divergence <- function(p, q) {
  pad(on_complete_rows(list(p, q), function(parts, y) do.call(module()$kl_divergence, parts)))
}

#' @rdname scores
#' @export
compare <- function(y, dists, level = 0.95) {
  labels <- names(dists)
  if (is.null(labels) || !all(nzchar(labels)) || anyDuplicated(labels)) {
    refuse("dists must be a list of distributions, each with a name of its own.")
  }
  overall(dists, y, function(parts, y) {
    table <- module()$compare(y, parts, level = level)
    `row.names<-`(from_frame(table), from_python(table$index$tolist()))
  })
}

overall <- function(dists, y, f) {
  found <- on_complete_rows(dists, f, y)
  if (!any(found$kept)) refuse("There are no complete rows to judge.")
  from_python(found$value)
}

#' Frosini's test of uniformity
#'
#' Tests whether PIT values are uniform, as those of a calibrated forecast are.
#'
#' @param pits Values between 0 and 1, as from [pit()]. NA is dropped.
#' @param calibration_size For a recalibrated forecast, the number of calibration rows, whose own
#'   noise the test then allows for.
#' @return An object of class `htest`.
#' @examplesIf reticulate::py_module_available("quantrecal")
#' frosini_test(pit(precip, distribution("normal", mean = 35, sd = 5)))
#' @export
frosini_test <- function(pits, calibration_size = NULL) {
  values <- to_array(pits, "pits")
  kept <- which(!is.na(values))
  result <- in_python(rows = as.character(kept), {
    module()$frosini_test(as.array(values[kept]), calibration_size)
  })
  structure(class = "htest", list(
    statistic = c(B = from_python(result$statistic)),
    p.value = from_python(result$pvalue),
    alternative = "the values are not uniform",
    method = "Frosini's test of uniformity",
    data.name = deparse1(substitute(pits))
  ))
}
