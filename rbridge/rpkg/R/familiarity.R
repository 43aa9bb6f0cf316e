#' How far calibration had rows like the new ones
#'
#' Calibration cannot vouch for the forecast of a row that is unlike all its own: one far outside
#' their range or in a gap, with a new level, or with a new combination of known values. This shows
#' such rows before any outcome arrives. It compares the covariates and the model's prediction. The
#' global method compares only the latter.
#'
#' @param object The result of [recalibrate()].
#' @param newdata,new_data A data frame, under either name. The default is the calibration rows.
#' @param ... Row inputs and labels, as in [recalibrate()].
#' @return A number from 0 to 1 for each row. It is near 1 for almost all rows like calibration's
#'   and near 0 far outside them, so it is no p-value.
#' @examplesIf reticulate::py_module_available("quantrecal")
#' fit <- lm(stations ~ mag, quakes[1:400, ])
#' rec <- recalibrate(fit, quakes[401:900, ], method = "local")
#' familiarity(rec, data.frame(mag = c(4.5, 9)))
#' @export
familiarity <- function(object, newdata = NULL, ..., new_data = NULL) {
  check_recalibrated(object)
  dist <- recalibrated_dist(object, rows_given(newdata, new_data), list(...))
  batch <- list(kept = dist$complete)
  per_row(
    batch, "familiarity", python_recalibration(dist$recalibration),
    to_base(dist), to_covariates(dist$covariates)
  )
}
