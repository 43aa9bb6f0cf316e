#' Predict or simulate from a recalibrated model
#'
#' Everything is on the response's own scale. A row with NA in a column that the model uses
#' gives NA.
#'
#' @param object The result of [recalibrate()], [predict_dist()] or [distribution()].
#' @param newdata A data frame. The default is the calibration rows.
#' @param type `"response"` is the mean. `"quantile"` gives the quantiles at `probs`,
#'   `"probability"` the probability of `at` or less, and `"density"` the density at `at`, or the
#'   mass for counts.
#' @param interval `"prediction"` adds an interval to the mean.
#' @param level The probability that the interval holds.
#' @param probs Probabilities, one for each column of the result.
#' @param at Values of the response: one, or one a row.
#' @param side `"both"` leaves equal tails out. `"upper"` gives an upper limit and `"lower"` a
#'   lower one, with the other end at the limit of the support.
#' @param nsim The number of draws for each row.
#' @param seed A whole number that fixes the draws. By default [set.seed()] governs them.
#' @param ... Row inputs and labels, as in [recalibrate()].
#' @return `predict()` gives a vector, or a matrix for quantiles and for intervals (columns `fit`,
#'   `lwr` and `upr`). `simulate()` gives a data frame with `nsim` columns. Row names are kept.
#' @examplesIf reticulate::py_module_available("quantrecal")
#' fit <- lm(stations ~ mag, quakes[1:400, ])
#' rec <- recalibrate(fit, quakes[401:900, ], method = "local")
#' new <- quakes[901:903, ]
#' predict(rec, new, interval = "prediction", level = 0.9)
#' predict(rec, new, type = "quantile", probs = c(0.1, 0.5, 0.9))
#' predict(rec, new, type = "probability", at = 30)
#' simulate(rec, nsim = 2, seed = 1, newdata = new)
#' @export
predict.recalibrated <- function(object, newdata, type = "response", interval = "none",
                                 level = 0.95, probs = c(0.025, 0.5, 0.975), at = NULL,
                                 side = "both", ...) {
  stats::predict(predict_dist(object, newdata, ...), type, interval, level, probs, at, side)
}

#' @rdname predict.recalibrated
#' @export
predict.quantrecal_dist <- function(object, type = "response", interval = "none", level = 0.95,
                                    probs = c(0.025, 0.5, 0.975), at = NULL, side = "both", ...) {
  chkDots(...)
  type <- match.arg(type, c("response", "quantile", "probability", "density"))
  if (match.arg(interval, c("none", "prediction")) == "prediction") {
    if (type != "response") refuse("An interval needs type = \"response\".")
    type <- "interval"
  }
  side <- match.arg(side, c("both", "upper", "lower"))
  if (side != "both" && type != "interval") refuse("side needs interval = \"prediction\".")
  needs_at <- type %in% c("probability", "density")
  if (xor(needs_at, !is.null(at))) {
    refuse("at is needed for type = \"probability\" or \"density\", and for no other type.")
  }
  if (!isTRUE(all(probs >= 0 & probs <= 1))) refuse("probs must be between 0 and 1.")
  switch(type,
    response = read_rows("mean", object),
    interval = read_rows(
      "mean_and_interval", object,
      level = to_scalar(level, "level"), side = side, columns = c("fit", "lwr", "upr")
    ),
    quantile = read_rows(
      "quantiles", object, to_array(probs, "probs"),
      columns = paste0(100 * probs, "%")
    ),
    probability = score_rows("cdf", at, object, name = "at"),
    density = exp(score_rows("logpdf", at, object, name = "at"))
  )
}

#' @rdname predict.recalibrated
#' @importFrom stats simulate
#' @export
simulate.recalibrated <- function(object, nsim = 1, seed = NULL, newdata, ...) {
  simulate(predict_dist(object, newdata, ...), nsim, seed)
}

#' @rdname predict.recalibrated
#' @export
simulate.quantrecal_dist <- function(object, nsim = 1, seed = NULL, ...) {
  chkDots(...)
  nsim <- to_scalar(nsim, "nsim")
  if (!is.integer(nsim) || nsim < 1) refuse("nsim must be a whole number, 1 or more.")
  seed <- if (is.null(seed)) draw_seed() else to_scalar(seed, "seed")
  draws <- read_rows("sample", object, nsim, seed, columns = paste0("sim_", seq_len(nsim)))
  structure(as.data.frame(draws), seed = seed)
}
