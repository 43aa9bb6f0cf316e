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
#' * `weighted_interval_score()` averages the scores of several intervals and of the median, as
#'   forecast hubs do (Bracher, Ray, Gneiting and Reich, 2021). It is close to the CRPS.
#' * `coverage()` is the share of outcomes inside the interval. An interval of counts holds more
#'   than `level`, so an outcome on one of its ends counts only in part: by the chance that its
#'   randomised PIT lies in the middle `level`. A right forecast then has a coverage of `level`.
#' * `kl_divergence()` is the Kullback-Leibler divergence of `q` from `p`.
#' * `compare()` tabulates several forecasts' mean scores, with standard errors. A mass cannot be
#'   ranked against a density, so where the first forecast gives one and another gives the other,
#'   the latter's `log_score` is NaN, with a warning. Their `crps` can be compared.
#'
#' @param y The outcomes, on the response's own scale. The forecasts of a binomial fit to a factor
#'   also take its labels. `pit()`, `log_score()`, `coverage()` and `compare()` take a `Surv`.
#' @param dist,p,q Results of [predict_dist()] or [distribution()], or vectors from the package
#'   distributional.
#' @param dists A named list of them.
#' @param level The probability that the interval holds.
#' @param levels Those of the intervals. The default is the hubs'.
#' @param clusters,time The rows' dependence, one value a row, for which the standard errors allow.
#'   They default to the `groups` and `time` of a recalibrated model among `dists`.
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
pit <- function(y, dist) score_rows("pit", y, dist, draw_seed())

#' @rdname scores
#' @export
crps <- function(y, dist) score_rows("crps", y, dist)

#' @rdname scores
#' @export
log_score <- function(y, dist) score_rows("log_score", y, dist)

#' @rdname scores
#' @export
interval_score <- function(y, dist, level = 0.95) {
  score_rows("interval_score", y, dist, level = level)
}

#' @rdname scores
#' @export
weighted_interval_score <- function(y, dist, levels = c(1:9 / 10, 0.95, 0.98)) {
  score_rows("weighted_interval_score", y, dist, to_array(levels, "levels"))
}

#' @rdname scores
#' @export
coverage <- function(y, dist, level = 0.95) {
  score_overall("coverage", y, dist, level = level)
}

#' @rdname scores
#' @export
smis <- function(y, dist, level = 0.95, scale = NULL) {
  score_overall("smis", y, dist, level = level, scale = scale)
}

#' @rdname scores
#' @export
kl_divergence <- function(p, q) {
  batch <- complete_batch(list(p, q))
  per_row(batch, "kl_divergence", batch$dists[[1]], batch$dists[[2]])
}

#' @rdname scores
#' @export
compare <- function(y, dists, level = 0.95, clusters = NULL, time = NULL) {
  labels <- names(dists)
  is_one <- inherits(dists, c("quantrecal_dist", "distribution"))
  if (is_one || is.null(labels) || !all(nzchar(labels)) || anyDuplicated(labels)) {
    refuse("dists must be a list of distributions, each with a name of its own.")
  }
  dists <- lapply(dists, check_dist)
  rows <- list2DF(nrow = length(y))
  batch <- dependent_batch(dists, y, dependence(dists, rows, clusters, time))
  result <- overall(batch, "compare", batch$y, batch$dists, to_labels(batch$labels), level)
  table <- from_table(result$table)
  row.names(table) <- result$names
  unranked <- labels[is.nan(table$log_score)]
  if (length(unranked) > 0) {
    warning(
      "log_score is NaN for ", listed(unranked), ": a forecast needs a density or a mass, and a ",
      "mass cannot be ranked against a density. Compare their crps.",
      call. = FALSE
    )
  }
  table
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
  result <- in_python(
    "frosini_test", as.array(values[kept]), calibration_size,
    row_names = as.character(kept)
  )
  structure(class = "htest", list(
    statistic = c(B = result$statistic),
    p.value = result$p_value,
    alternative = "the values are not uniform",
    method = "Frosini's test of uniformity",
    data.name = deparse1(substitute(pits))
  ))
}
