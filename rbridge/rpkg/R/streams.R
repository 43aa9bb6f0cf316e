#' Follow a model over time
#'
#' A model that was recalibrated with `time` can take in new outcomes, and then follows drift in
#' the level and the spread of its errors. There is nothing to tune.
#'
#' Rows may come in any order, in any batches, and late. They need their series and their cutoffs
#' if calibration had those. A row with a known series, cutoff and time replaces the old one, so a
#' revised outcome can simply be sent again. Where calibration had several rows for one series and
#' time, every row is new, and a repeated batch of ten or more is an error. An inferred bound goes
#' with the second outcome beyond it.
#'
#' A forecast from fable goes in by the name of its column of distributions, as in
#' `recalibrate("sales", rows, response = "actual", time = "month", groups = "shop")`.
#'
#' @param object The result of [recalibrate()] with `time`.
#' @param newdata,new_data New rows, with the response and their time, under either name.
#' @param fit The base after retraining: a model of the same kind, a function or a column's name.
#' @param ... Row inputs and labels, as in [recalibrate()].
#' @param na.action As in [recalibrate()].
#' @return `update()` gives a new object, which [saveRDS()] keeps, and leaves `object` as it was.
#'
#'   `backtest()` gives the [distributions][distribution] of the rows as they would have been
#'   forecast, with an update after every time. A row with NA, in its response too, gives NA.
#'   [diagnose()] takes the result as it is. A long backtest shows a progress bar.
#'
#'   `retrained()` gives a stream for the new base. It forgets the old base's bias and corrections,
#'   and expects errors as large as the old base's own until outcomes of the new one arrive.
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

#' @rdname backtest
#' @export
retrained <- function(object, fit) {
  check_stream(object)
  old <- object$model
  model <- describe_fit(fit, if (is.null(old[["formula"]])) all.vars(old$response$outcome))
  if (!identical(all.vars(model$response$outcome), all.vars(old$response$outcome))) {
    refuse("fit must predict the same response as the old model did, and in the same way.")
  }
  if (is.character(fit)) model[c("columns", "covariates")] <- fit
  for (name in c("features", "calibration_types", "group_columns")) model[[name]] <- old[[name]]
  # Other covariates have levels and types that only rows could tell, so they go unused.
  has_same_features <- !is.null(old[["features"]]) || identical(model$covariates, old$covariates)
  covariates <- if (has_same_features) to_covariates(object$calibration$covariates)
  handle <- in_python("retrained", python_recalibration(object$recalibration), covariates)
  object[c("model", "recalibration")] <- list(model, new_recalibration(handle))
  object$updated <- NULL
  object
}

# Its size, its forward gain or loss, and its last outcome's time.
stream_account <- function(object) {
  are_dates <- inherits(object$calibration$labels$time, "POSIXct")
  in_python("account", python_recalibration(object$recalibration), are_dates)
}

default_cutoff <- function(cutoff, rows, is_stream) {
  if (!isFALSE(cutoff)) cutoff %||% if (is_stream && "cutoff" %in% names(rows)) "cutoff"
}

check_stream <- function(object) {
  check_recalibrated(object)
  if (is.null(object$labels$time)) {
    refuse("update, backtest and retrained need an object that was recalibrated with time =.")
  }
}

later_rows <- function(object, newdata, new_data) {
  check_stream(object)
  rows_needed(newdata, new_data, "later rows, with their outcomes")
}

new_outcomes <- function(object, rows, dots) {
  given <- new_arguments(object, rows, dots, needs_groups = TRUE)
  observed <- observed_dist(object$model, rows, given$inputs, given$labels)
  if (!any(observed$complete)) refuse("newdata has no complete rows.")
  check_one_clock(observed$labels, object$calibration$labels)
  observed
}
