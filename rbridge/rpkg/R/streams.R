#' Follow a model over time
#'
#' A model that was recalibrated with `time` can take in new outcomes, and then follows drift in
#' the level and the spread of its errors. There is nothing to tune.
#'
#' Rows may come in any order, in any batches, and late. A repeated batch is an error. An outcome
#' beyond an inferred bound removes the bound. With `groups`, the rows need their series.
#'
#' @param object The result of [recalibrate()] with `time`.
#' @param newdata,new_data New rows, with the response and their time, under either name.
#' @param ... Row inputs and labels, as in [recalibrate()].
#' @param na.action As in [recalibrate()].
#' @return `update()` gives a new object, which [saveRDS()] keeps, and leaves `object` as it was.
#'
#'   `backtest()` gives the [distributions][distribution] of the rows as they would have been
#'   forecast, with an update after every time. A row with NA, in its response too, gives NA.
#'   [diagnose()] takes the result as it is. A long backtest shows a progress bar.
#' @examplesIf reticulate::py_module_available("quantrecal")
#' river <- data.frame(year = 1872:1970, flow = Nile[-1], last = Nile[-100])
#' fit <- lm(flow ~ last, river[1:25, ])
#' rec <- recalibrate(fit, river[26:65, ], "global", time = "year")
#' coverage(river$flow[66:99], backtest(rec, river[66:99, ]))
#'
#' rec <- update(rec, river[66:98, ])
#' predict(rec, river[99, ], interval = "prediction")
#' @export
backtest <- function(object, newdata = NULL, ..., new_data = NULL) {
  rows <- later_rows(object, newdata, new_data)
  observed <- new_outcomes(object, rows, list(...))
  dist <- with_recalibration(observed, object$recalibration, stage = "backtest")
  # The work is done now, so that its errors and its progress show here.
  python_dist(dist)
  dist
}

#' @rdname backtest
#' @export
update.recalibrated <- function(object, newdata = NULL, ..., new_data = NULL,
                                na.action = getOption("na.action")) { # nolint: object_name_linter.
  rows <- later_rows(object, newdata, new_data)
  observed <- new_outcomes(object, rows, list(...))
  dropped_rows(observed$complete, na.action)
  object$recalibration <- updated_recalibration(object$recalibration, observed)
  object$updated <- sum(object$updated, observed$complete)
  object
}

later_rows <- function(object, newdata, new_data) {
  check_recalibrated(object)
  if (is.null(object$labels$time)) {
    refuse("update and backtest need an object that was recalibrated with time =.")
  }
  rows_needed(newdata, new_data, "later rows, with their outcomes")
}

new_outcomes <- function(object, rows, dots) {
  given <- new_arguments(object, rows, dots, needs_groups = TRUE)
  observed <- observed_dist(object$model, rows, given$inputs, given$labels)
  if (!any(observed$complete)) refuse("newdata has no complete rows.")
  check_one_clock(observed$labels, object$calibration$labels)
  observed
}
