#' Survival probabilities and their score
#'
#' A fit of `survreg`, `coxph`, flexsurv or ranger goes to [recalibrate()] like any other, and its
#' `Surv` response says which outcomes are censored. It may be right-, left- or interval-censored,
#' and `Surv(start, stop, event)` is late entry. Any other model needs a `Surv` column as
#' `response`. [diagnose()], [compare()], [pit()], [log_score()] and [coverage()] take one too.
#'
#' Censoring must be independent of the outcome, given the features. Past the last calibration
#' time, the model's own hazard is kept. A Cox model's or a forest's curve stays level after its
#' last time, so it has no mean, and its quantiles beyond that are infinite.
#'
#' @param object The result of [recalibrate()], or a fit.
#' @param newdata,new_data A data frame, under either name. The default is the calibration rows.
#' @param times The times, one for each column of the result.
#' @param entry A time that each row is known to have survived: one, or one a row. `times` are
#'   still measured from the origin.
#' @param ... Row inputs and labels, as in [recalibrate()].
#' @param y Right-censored outcomes, as a `Surv` object, or exact ones.
#' @param dist The result of [predict_dist()] or [distribution()].
#' @return A matrix of rows by times. `predict_survival()` gives the probability of no event by
#'   then. `brier_score()` gives Graf's weighted squared errors, whose column means are the score.
#' @examplesIf reticulate::py_module_available("quantrecal") && requireNamespace("survival")
#' rows <- split(survival::gbsg, rep_len(1:3, nrow(survival::gbsg)))
#' fit <- survival::coxph(survival::Surv(rfstime, status) ~ nodes + pgr, rows[[1]])
#' rec <- recalibrate(fit, rows[[2]], method = "global")
#' new <- rows[[3]]
#' predict_survival(rec, head(new), times = c(365, 1825))
#' y <- survival::Surv(new$rfstime, new$status)
#' colMeans(brier_score(y, predict_dist(rec, new), times = c(365, 1825)))
#' @export
predict_survival <- function(object, newdata = NULL, times, entry = NULL, ..., new_data = NULL) {
  dist <- predict_dist(object, newdata, ..., new_data = new_data)
  values <- to_array(times, "times")
  if (is.null(entry)) {
    return(read_rows("survival", dist, values, columns = as.character(times)))
  }
  batch <- complete_batch(list(dist), entry, "entry")
  per_row(batch, "survival", batch$dists[[1]], values, batch$y, columns = as.character(times))
}

# parsnip has a generic of the same name, which masks ours if tidymodels is attached later.
#' @rawNamespace S3method(parsnip::predict_survival, recalibrated, predict_survival)
#' @rawNamespace S3method(parsnip::predict_survival, quantrecal_dist, predict_survival)
NULL

#' @rdname predict_survival
#' @export
brier_score <- function(y, dist, times) {
  score_rows("brier_score", y, dist, to_array(times, "times"), columns = as.character(times))
}

# Complete outcomes for Python: an array, or for a Surv object the handle of an `Outcome`.
to_outcome <- function(y) {
  if (!inherits(y, "Surv")) {
    return(as.array(y))
  }
  ranges <- lapply(without_null(surv_ranges(y)), as.array)
  in_python("outcome", ranges$lower, ranges$upper, ranges$entry)
}

# Outcomes as a vector of numbers, or as the Surv object that they are.
as_outcomes <- function(y, name) {
  if (!inherits(y, "Surv")) {
    return(as.vector(to_array(y, name)))
  }
  # Its methods make it act as a vector of rows.
  loadNamespace("survival")
  y
}
