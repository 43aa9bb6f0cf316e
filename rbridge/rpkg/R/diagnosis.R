#' Is the model calibrated? If not, where and how?
#'
#' Tests a model's predictive distributions on test rows. The model may be a fit as it is. A
#' recalibrated one is shown beside the model as it was, and its `summary()` is the same thing.
#' Without `newdata` that shows what was wrong with the original model on the calibration rows,
#' since those rows cannot also test the correction.
#'
#' glmmTMB has a `diagnose()` too. In either order of attaching, a glmmTMB fit goes to that one if
#' there is neither `newdata` nor `cv`, and otherwise to this.
#'
#' @param object,x Any model that [recalibrate()] accepts, its result, or
#'   [distributions][distribution], such as those of [backtest()]. `plot()` takes a recalibrated
#'   model or a diagnosis.
#' @param newdata,new_data Test rows, with the response, that were used for neither fitting nor
#'   calibration, under either name. A backtest knows its own. Without them a fit is judged on its
#'   own rows, out of fold.
#' @param cv,refit As in [recalibrate()]: the model was trained on `newdata`, and is judged out of
#'   fold. A mixed model is then judged on further rows of the groups that it knows.
#' @param level The level of the intervals whose coverage is tested.
#' @param along What to plot coverage against: `"prediction"`, `"time"` or the name of a feature.
#' @param clusters,time The rows' dependence, as values or a column's name: rows that share a label
#'   are dependent, and so are rows near in time. They default to the object's own `groups` and
#'   `time`. Without either, dependence is allowed for where the rows show it. With a
#'   time, the verdict dates any spell in which the model was worse than at other times.
#' @param response The name of the outcome's column, for a model without a formula or for
#'   distributions.
#' @param features The columns in which to look for faults. The default is the model's covariates.
#' @param report A path at which to write a report for any reader, as one self-contained HTML page.
#'   It calls the outcome by its name in the formula.
#' @param unit The outcome's unit in that report, such as `"$"` or `"kWh"`.
#' @param ... Row inputs and labels, as in [recalibrate()].
#' @return A list that prints as a verdict. It has `verdict`,
#'   `calibrated` (`TRUE`, `FALSE`, or `NA` for "Undecided"), `nobs`, `drift` and `drift_end`
#'   (the first and last time of the latest faulty spell, each `NULL` if there is none),
#'   `gap` (the mean distance of the calibration curve from the diagonal), Frosini's `p.value`, and
#'   the data frames `findings`, `pit_histogram`, `calibration_curve` and `coverage`. `plot()` draws
#'   the last three with each forecast's band, in which a calibrated one falls 95% of the time,
#'   and returns the diagnosis invisibly. With a time there is also `bias`, the outcomes' distance
#'   above their forecasts in sds, which `plot(along = "time")` draws too, with the `spells` marked.
#' @seealso [augment.recalibrated()] for tibbles and ggplot2.
#' @examplesIf reticulate::py_module_available("quantrecal")
#' fit <- lm(stations ~ mag, quakes[1:300, ])
#' diagnose(fit, quakes[701:1000, ])
#'
#' rec <- recalibrate(fit, quakes[301:700, ], method = "local")
#' plot(diagnose(rec, quakes[701:1000, ]), along = "mag")
#' @export
diagnose <- function(object, newdata = NULL, level = 0.95, clusters = NULL, time = NULL, ...) {
  UseMethod("diagnose")
}

#' @rdname diagnose
#' @export
diagnose.default <- function(object, newdata = NULL, level = 0.95, clusters = NULL, time = NULL,
                             ..., response = NULL, features = NULL, report = NULL, unit = "",
                             cv = NULL, refit = NULL, new_data = NULL) {
  rows <- rows_given(newdata, new_data)
  if (are_several(object, response)) {
    arguments <- c(mget(c("level", "clusters", "time", "features", "cv", "refit")), list(...))
    return(diagnose_fits(object, rows, response, arguments, report, unit))
  }
  if (is.null(rows)) {
    rows <- rows_of_fit(object, response)
    cv <- cv %||% default_folds
  }
  inputs <- named_once(list(...))
  model <- describe_model(object, rows, inputs, response, features)
  page <- report_page(report, outcome_name(model), unit)
  diagnose_model(model, rows, inputs, level, clusters, time, page, cv, refit)
}

# The diagnosis of a model as it is, on held-out `rows` or with `cv` on its training rows.
diagnose_model <- function(model, rows, inputs, level, clusters, time, page, cv, refit) {
  # Crossed effects leave it to the diagnosis to find any dependence.
  clusters <- clusters %||% or_null(groups_for(model, rows))
  labels <- without_null(list(clusters = clusters, time = time))
  dist <- observed_dist(model, rows, inputs, labels)
  batch <- list(kept = dist$complete, y = to_outcome(dist$outcomes), labels = dist$labels)
  forecast <- overall(batch, "as_model", to_base(dist), to_training(model, dist, rows))
  folds <- to_folds(cv, refit, model, rows, inputs, dist, dist$outcomes)
  title <- paste("The model as it is,", if (is.null(cv)) "on newdata." else "out of fold.")
  new_diagnosis(title, batch, forecast, dist$covariates, level, page, folds)
}

#' @rdname diagnose
#' @export
diagnose.recalibrated <- function(object, newdata = NULL, level = 0.95, clusters = NULL,
                                  time = NULL, ..., report = NULL, unit = "", new_data = NULL) {
  page <- report_page(report, outcome_name(object$model), unit)
  rows <- rows_given(newdata, new_data)
  if (is.null(rows)) {
    check_no_inputs(list(...))
    own <- object[["training"]]
    if (!is.null(own)) {
      known <- lapply(object$calibration$labels, on_all_rows, object$calibration$complete)
      return(diagnose_model(
        object$model, own$rows, own$inputs, level, clusters %||% known$groups,
        time %||% known$time, page, own$cv, own$refit
      ))
    }
    dist <- with_recalibration(object$calibration, object$recalibration, stage = "before")
    title <- "Before recalibration, on the calibration rows. Pass newdata to test the result."
    rows <- list2DF(nrow = length(dist))
    return(diagnose_rows(title, dist, object$y, rows, level, clusters, time, page))
  }
  dots <- list(..., time = if (!is.null(object$labels$time)) time)
  y <- outcomes_of(object, rows, dots)
  dist <- recalibrated_dist(object, rows, dots, wanted = !is.na(y))
  check_held_out(object$model, dist, rows, y)
  diagnose_rows("After recalibration, on newdata.", dist, y, rows, level, clusters, time, page)
}

#' @rdname diagnose
#' @export
diagnose.quantrecal_dist <- function(object, newdata = NULL, level = 0.95, clusters = NULL,
                                     time = NULL, ..., response = NULL, features = NULL,
                                     report = NULL, unit = "", new_data = NULL) {
  check_unused(...)
  page <- report_page(report, if (is.character(response)) response else object$outcome_name, unit)
  rows <- rows_given(newdata, new_data) %||% list2DF(nrow = length(object))
  if (length(object) == 1) object <- rep(object, nrow(rows))
  if (length(object) != nrow(rows)) {
    refuse("There are ", length(object), " distributions, but newdata has ", nrow(rows), " rows.")
  }
  y <- if (is.null(response)) {
    on_all_rows(known_of_rows(object)$outcomes, object$complete)
  } else {
    row_values(response, "response", rows)
  }
  if (is.null(y)) refuse("response must name the outcome's column in newdata.")
  features <- if (!is.null(features)) as_covariates(take_columns(rows, features))
  title <- "The distributions as they are."
  diagnose_rows(title, object, y, rows, level, clusters, time, page, features)
}

#' @export
diagnose.distribution <- function(object, ...) diagnose(from_distributional(object), ...)

#' @export
diagnose.glmmTMB <- function(object, newdata = NULL, level = 0.95, clusters = NULL, time = NULL,
                             ..., cv = NULL, new_data = NULL) {
  if (is.null(newdata %||% new_data %||% cv)) glmmTMB::diagnose(object, ...) else NextMethod()
}

# glmmTMB's diagnose() is no generic, so it must not mask this one, which passes its calls on.
.onAttach <- function(libname, pkgname) {
  if (is.null(conflictRules("glmmTMB"))) conflictRules("glmmTMB", exclude = "diagnose")
}

#' @rdname diagnose
#' @export
summary.recalibrated <- function(object, newdata = NULL, level = 0.95, clusters = NULL,
                                 time = NULL, ...) {
  diagnose(object, newdata, level, clusters, time, ...)
}

# The diagnosis of `dist`. `features` has all the rows, and defaults to those that `dist` carries.
diagnose_rows <- function(title, dist, y, rows, level, clusters, time, page, features = NULL) {
  batch <- dependent_batch(list(dist), y, dependence(list(dist), rows, clusters, time))
  features <- if (is.null(features)) {
    carried <- known_of_rows(dist)$covariates %||% list2DF(nrow = sum(dist$complete))
    carried[batch$kept[dist$complete], , drop = FALSE]
  } else {
    features[batch$kept, , drop = FALSE]
  }
  new_diagnosis(title, batch, batch$dists[[1]], features, level, page)
}

new_diagnosis <- function(title, batch, forecast, features, level, page, folds = NULL) {
  has_dates <- inherits(batch$labels$time, "POSIXct")
  found <- overall(
    batch, "diagnose", batch$y, forecast, to_covariates(features), to_labels(batch$labels),
    has_dates, level, page, folds
  )
  if (!is.null(page$collect)) page$collect(found$handle, batch$kept)
  as_time <- function(time) if (has_dates && !is.null(time)) .POSIXct(time, "UTC") else time
  spells <- if (length(found$spells$start)) from_table(found$spells)
  if (!is.null(spells)) spells[c("start", "end")] <- lapply(spells[c("start", "end")], as_time)
  structure(class = "summary.recalibrated", list(
    title = title,
    calibrated = found$calibrated %||% NA,
    verdict = found$verdict,
    drift = as_time(found[["drift"]]),
    drift_end = as_time(found$drift_end),
    spells = spells,
    gap = found$gap,
    p.value = found$p_value,
    nobs = sum(batch$kept),
    findings = from_table(found$findings),
    pit_histogram = from_table(found$pit_histogram),
    calibration_curve = from_table(found$calibration_curve),
    coverage = do.call(rbind, lapply(found$coverage, from_table)),
    bias = if (!is.null(found$bias)) from_table(found$bias),
    time_name = found$time_name,
    dates = if (has_dates) found$time_name
  ))
}

# The outcome's name, and the path and unit of any report.
report_page <- function(path, response, unit) {
  if (is.null(path) || inherits(path, "collector")) {
    return(list(response = response, collect = unclass(path)))
  }
  is_text <- function(value) is.character(value) && length(value) == 1 && !is.na(value)
  if (!is_text(path) || !dir.exists(dirname(path)) || dir.exists(path)) {
    refuse("report must be the path of one file, in a folder that exists.")
  }
  if (!is_text(unit)) refuse("unit must be one string, such as \"$\".")
  list(path = path.expand(path), response = response, unit = unit)
}

outcome_name <- function(model) deparse1(model$response$outcome)

check_held_out <- function(model, dist, rows, y) {
  training <- to_training(model, dist, rows)
  if (is.null(training) || !any(dist$complete)) {
    return()
  }
  if (in_python("are_training_rows", to_outcome(y[dist$complete]), to_base(dist), training)) {
    refuse("newdata holds rows that the model was trained on. Test it on held-out rows.")
  }
}

#' @export
print.summary.recalibrated <- function(x, ...) {
  chkDots(...)
  cat(x$title, "", x$verdict, sep = "\n")
  invisible(x)
}
