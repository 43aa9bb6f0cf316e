#' Predict from a recalibrated model
#'
#' Everything is on the response's own scale. A row with NA in a column that the model uses
#' gives NA, unless a recipe imputes it.
#'
#' Without `newdata` the forecasts are for the calibration rows, and so are in-sample for the
#' correction. With `time`, a forecast uses only earlier outcomes, so the earlier half of those rows
#' get the model's own forecast back. Rows that are much older than the latest [update()][backtest]
#' are an error.
#'
#' @param object The result of [recalibrate()]. `predict()` also takes
#'   [distributions][distribution].
#' @param newdata,new_data A data frame, under either name. The default is the calibration rows.
#' @param type `"response"` is the mean. `"quantile"` gives the quantiles at `probs`,
#'   `"probability"` the probability of `at` or less, and `"density"` the density at `at`, or the
#'   mass for counts. The default is `"quantile"` if `probs` is given, and else `"response"`.
#' @param interval `"prediction"` adds an interval to the mean.
#' @param level The probability that the interval holds, 0.95 by default.
#' @param probs Probabilities, one for each column of the result: by default 0.025, 0.5 and 0.975.
#' @param at Values of the response: one, or one a row.
#' @param side `"both"` leaves equal tails out. `"upper"` gives an upper limit and `"lower"` a
#'   lower one, with the other end at the limit of the support.
#' @param ... Row inputs and labels, as in [recalibrate()]. For a mixed model, `re.form = NA`
#'   forecasts every row as one of a new group.
#' @return A vector, or a matrix for quantiles and for intervals (columns `fit`, `lwr` and `upr`).
#'   Row names are kept.
#'
#'   `fitted()` gives the means of the calibration rows. `residuals()` gives normal scores, also
#'   known as quantile residuals, which are standard normal under a calibrated forecast. For counts
#'   they are randomised, and [set.seed()] governs them.
#' @seealso [predict_total()] for totals and draws, and [augment.recalibrated()] for a tibble.
#' @examplesIf reticulate::py_module_available("quantrecal")
#' fit <- lm(stations ~ mag, quakes[1:400, ])
#' rec <- recalibrate(fit, quakes[401:900, ], method = "local")
#' new <- quakes[901:903, ]
#' predict(rec, new, interval = "prediction", level = 0.9)
#' predict_quantiles(rec, new, probs = c(0.1, 0.5, 0.9))
#' predict(rec, new, type = "probability", at = 30)
#' residuals(rec, new)
#' @export
predict.recalibrated <- function(object, newdata = NULL, type = NULL, interval = "none",
                                 level = NULL, probs = NULL, at = NULL, side = "both", ...,
                                 new_data = NULL) {
  dist <- recalibrated_dist(object, rows_given(newdata, new_data), list(...))
  predict.quantrecal_dist(dist, type, interval, level, probs, at, side)
}

#' @rdname predict.recalibrated
#' @export
predict.quantrecal_dist <- function(object, type = NULL, interval = "none", level = NULL,
                                    probs = NULL, at = NULL, side = "both", ...) {
  check_unused(...)
  type <- type %||% if (is.null(probs)) "response" else "quantile"
  type <- one_of(type, "type", c("response", "quantile", "probability", "density"))
  side <- one_of(side, "side", c("both", "upper", "lower"))
  if (one_of(interval, "interval", c("none", "prediction")) == "prediction") {
    if (type != "response") refuse("An interval needs type = \"response\", and no probs.")
    type <- "interval"
  } else if (side != "both" || !is.null(level)) {
    refuse(if (is.null(level)) "side" else "level", " needs interval = \"prediction\".")
  }
  if (!is.null(probs) && type != "quantile") refuse("probs needs type = \"quantile\".")
  if (xor(type %in% c("probability", "density"), !is.null(at))) {
    refuse("at is needed for type = \"probability\" or \"density\", and for no other type.")
  }
  switch(type,
    response = read_rows("mean", object),
    interval = read_rows(
      "mean_and_interval", object,
      level = to_scalar(level %||% 0.95, "level"), side = side, columns = c("fit", "lwr", "upr")
    ),
    quantile = quantile_table(object, probs %||% c(0.025, 0.5, 0.975)),
    probability = score_rows("cdf", at, object, name = "at"),
    density = exp(score_rows("logpdf", at, object, name = "at"))
  )
}

#' @rdname predict.recalibrated
#' @export
predict_quantiles <- function(object, newdata = NULL, probs = NULL, ..., new_data = NULL) {
  stats::predict(predict_dist(object, newdata, ..., new_data = new_data), "quantile", probs = probs)
}

quantile_table <- function(dist, probs) {
  values <- to_array(probs, "probs")
  if (length(probs) == 0 || !isTRUE(all(probs >= 0 & probs <= 1))) {
    refuse("probs must be between 0 and 1.")
  }
  read_rows("quantiles", dist, values, columns = paste0(100 * probs, "%"))
}

#' @rdname predict.recalibrated
#' @export
fitted.recalibrated <- function(object, ...) {
  check_unused(...)
  as_na_action(object, stats::predict(object))
}

#' @rdname predict.recalibrated
#' @export
residuals.recalibrated <- function(object, newdata = NULL, ..., new_data = NULL) {
  rows <- rows_given(newdata, new_data)
  dist <- recalibrated_dist(object, rows, list(...))
  scores <- score_rows("normal_scores", outcomes_of(object, rows, list(...)), dist, draw_seed())
  if (is.null(rows)) as_na_action(object, scores) else scores
}

# Values of the calibration rows, with NA for those that were dropped only under na.exclude().
as_na_action <- function(object, values) {
  stats::naresid(object$na.action, values[object$calibration$complete])
}
