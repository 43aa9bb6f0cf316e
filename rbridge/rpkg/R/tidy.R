#' Tibbles and ggplot2
#'
#' Methods for the generics of broom or tidymodels, and for ggplot2's `autoplot()`. Attach one of
#' those packages to call them.
#'
#' @param x,object The result of [recalibrate()]. All but `augment()` also take that of
#'   [diagnose()].
#' @param newdata,new_data A data frame, under either name. The default is the calibration rows, on
#'   which `tidy()` and `autoplot()` assess the model as it was before recalibration.
#' @param level,side The interval, as in [predict.recalibrated()].
#' @param type The figure: the intervals' `"coverage"`, the `"bias"` over time, the `"pit"`
#'   histogram or the calibration `"curve"`.
#' @param along What to plot coverage against, as in [diagnose()].
#' @param ... For `augment()` and `glance()`, row inputs and labels. For `tidy()` and `autoplot()`
#'   of a model, any argument of [diagnose()].
#' @return
#' * `augment()`: the rows, with the mean `.pred` and the interval `.pred_lower` to `.pred_upper`.
#'   Of the calibration rows only the features are kept, with the outcome as `.outcome`.
#' * `tidy()`: one row for each fault that [diagnose()] finds.
#' * `glance()`: one row. For a model it has `method`, `family` and `nobs`, and with `newdata` the
#'   mean scores of [compare()]. For a diagnosis it has `calibrated`, `gap`, `p.value` and `nobs`.
#' * `autoplot()`: a ggplot. A calibrated forecast falls in its own band 95% of the time.
#' @examplesIf reticulate::py_module_available("quantrecal")
#' fit <- lm(stations ~ mag, quakes[1:300, ])
#' rec <- recalibrate(fit, quakes[301:700, ], method = "local")
#' test <- quakes[701:1000, ]
#' generics::augment(rec, new_data = test, level = 0.9)
#' generics::glance(rec, test)
#' ggplot2::autoplot(rec, test, along = "mag")
#' @exportS3Method generics::augment
augment.recalibrated <- function(x, newdata = NULL, level = 0.95, side = "both", ...,
                                 new_data = NULL) {
  dist <- recalibrated_dist(x, rows_given(newdata, new_data), list(...))
  table <- unname(stats::predict(dist, interval = "prediction", level = level, side = side))
  rows <- newdata %||% new_data
  if (is.null(rows)) {
    rows <- cbind(dist$covariates, .outcome = x$y[dist$complete])
    table <- table[dist$complete, , drop = FALSE]
  }
  if (!tibble::is_tibble(rows)) rows <- tibble::as_tibble(as_rows(rows))
  rows[c(".pred", ".pred_lower", ".pred_upper")] <- as.data.frame(table)
  rows
}

#' @rdname augment.recalibrated
#' @exportS3Method generics::tidy
tidy.recalibrated <- function(x, ...) tidy.summary.recalibrated(diagnose(x, ...))

#' @exportS3Method generics::tidy
tidy.summary.recalibrated <- function(x, ...) {
  check_unused(...)
  tibble::as_tibble(x$findings)
}

#' @rdname augment.recalibrated
#' @exportS3Method generics::glance
glance.recalibrated <- function(x, newdata = NULL, level = 0.95, ..., new_data = NULL) {
  family <- family_label(x$calibration, x$recalibration$description)
  about <- list(method = x$method, family = family, nobs = stats::nobs(x))
  rows <- rows_given(newdata, new_data)
  if (is.null(rows)) {
    check_no_inputs(list(..., level = if (!missing(level)) level))
    return(tibble::as_tibble(about))
  }
  dist <- recalibrated_dist(x, rows, list(...))
  scores <- compare(outcomes_of(x, rows, list(...)), list(model = dist), level)
  tibble::as_tibble(c(about, scores[!endsWith(names(scores), "_se")]))
}

#' @exportS3Method generics::glance
glance.summary.recalibrated <- function(x, ...) {
  check_unused(...)
  tibble::as_tibble(x[c("calibrated", "gap", "p.value", "nobs")])
}

#' @exportS3Method stats::nobs
nobs.recalibrated <- function(object, ...) {
  check_unused(...)
  sum(object$calibration$complete, object$updated)
}

#' @rdname augment.recalibrated
#' @exportS3Method ggplot2::autoplot
autoplot.recalibrated <- function(object, newdata = NULL, type = "coverage", along = NULL, ...) {
  autoplot.summary.recalibrated(diagnose(object, newdata, ...), type, along)
}

#' @exportS3Method ggplot2::autoplot
autoplot.summary.recalibrated <- function(object, type = "coverage", along = NULL, ...) {
  check_unused(...)
  type <- one_of(type, "type", c("coverage", "bias", "pit", "curve"))
  if (type %in% c("pit", "curve") && !is.null(along)) refuse("along needs type = \"coverage\".")
  panel <- panel_of(object, type, along)
  table <- panel$table
  # The columns are given as symbols, which R CMD check does not take for unknown variables.
  mapped <- function(...) do.call(ggplot2::aes, lapply(list(...), as.name))
  ggplot2::ggplot(table, mapped(x = "x", group = "forecast")) +
    ggplot2::geom_ribbon(
      mapped(ymin = "band_low", ymax = "band_high", fill = "forecast", colour = "forecast"),
      alpha = band_opacity, linetype = "dotted"
    ) +
    (if (length(panel$edges)) ggplot2::geom_vline(xintercept = panel$edges, linetype = 2)) +
    ggplot2::geom_line(mapped(y = "y", colour = "forecast"), linewidth = 0.8) +
    ggplot2::scale_discrete_manual(c("colour", "fill"), name = NULL, values = forecast_colours) +
    ggplot2::labs(x = panel$xlab, y = panel$ylab)
}
