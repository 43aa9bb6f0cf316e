#' Predictive distributions, one a row
#'
#' `distribution()` makes them from a family's parameters or from draws. `predict_dist()` gets
#' them from a fit or a recalibrated model. Either result [is a vector][mean.quantrecal_dist], can
#' be scored, and has `predict()` and `simulate()` methods.
#'
#' A vector from the package distributional is read wherever one of these is. The families below
#' are read exactly, and any other closely, through its quantiles.
#'
#' | `family` | parameters |
#' | --- | --- |
#' | `"normal"` | `mean`, `sd` |
#' | `"student_t"` | `loc`, `scale`, `df` |
#' | `"lognormal"` | `meanlog`, `sdlog` |
#' | `"gamma"` | `mean`, `shape` |
#' | `"inverse_gaussian"` | `mean`, `dispersion` |
#' | `"beta"` | `mean`, `precision` |
#' | `"tweedie"` | `mean`, `dispersion`, `power` |
#' | `"poisson"` | `mean` |
#' | `"negative_binomial"` | `mean`, `size` |
#' | `"binomial"` | `trials`, `prob` |
#' | `"empirical"` | `samples`, a matrix of rows by draws: transpose `posterior_predict()` |
#' | `"quantile_grid"` | `probs`, and `values`, a matrix of rows by `probs` |
#'
#' @param family A name from the table, or a vector from the package distributional.
#' @param ... For `distribution()`, the parameters by name, each with one value or one a row.
#'   For `predict_dist()`, row inputs and labels as in [recalibrate()], or `re.form = NA`.
#' @param object A fit that [recalibrate()] accepts, or its result.
#' @param newdata,new_data A data frame, under either name. A row with NA in a column that the model
#'   uses gives NA.
#' @return An object of class `quantrecal_dist`.
#' @examplesIf reticulate::py_module_available("quantrecal")
#' predict(distribution("gamma", mean = c(10, 20), shape = 2), interval = "prediction")
#'
#' fit <- glm(breaks ~ wool + tension, poisson, warpbreaks)
#' predict(predict_dist(fit, warpbreaks[1:3, ]), type = "probability", at = 40)
#' @export
distribution <- function(family, ...) {
  if (inherits(family, "distribution")) {
    check_unused(...)
    return(from_distributional(family))
  }
  params <- list(...)
  if (is.null(names(params)) || !all(nzchar(names(params)))) {
    refuse("Give the parameters by name, as in distribution(\"normal\", mean = 0, sd = 1).")
  }
  made <- in_python("distribution", family, to_params(params))
  new_distribution(list(family = family, params = params), rep(TRUE, made$size), made$dist)
}

#' @rdname distribution
#' @export
predict_dist <- function(object, newdata = NULL, ..., new_data = NULL) {
  if (inherits(object, "recalibrated_jointly")) {
    return(joint_forecast(object, rows_given(newdata, new_data), list(...)))
  }
  if (inherits(object, "recalibrated")) {
    return(recalibrated_dist(object, rows_given(newdata, new_data), list(...)))
  }
  rows <- rows_needed(newdata, new_data, "the rows to forecast")
  dist <- base_dist(describe_fit(object), rows, list(...))
  if (identical(dist$family, "point")) {
    refuse("This model predicts only a point. recalibrate() gives it a distribution.")
  }
  dist
}

# The forecast for `rows`, or for the calibration rows if they are NULL.
recalibrated_dist <- function(object, rows, dots, needs_groups = FALSE, wanted = TRUE) {
  if (is.null(rows)) {
    check_no_inputs(dots)
    return(with_recalibration(object$calibration, object$recalibration))
  }
  given <- new_arguments(object, rows, dots, needs_groups)
  dist <- base_dist(object$model, rows, given$inputs, given$labels, wanted)
  check_one_clock(dist$labels, object$calibration$labels)
  if (length(given$clusters) > 0) {
    dist$labels$groups <- label_values(given$clusters, rows)$groups[dist$complete]
  }
  with_recalibration(dist, object$recalibration)
}

check_no_inputs <- function(dots) {
  unused <- names_of(without_null(dots))
  if (length(unused) > 0) refuse("Unused argument ", listed(unused), ". New rows go in newdata.")
}

# The outcomes of `rows`, or of the calibration rows if they are NULL.
outcomes_of <- function(object, rows, dots) {
  if (is.null(rows)) {
    return(object$y)
  }
  outcomes(object$model, rows, new_arguments(object, rows, dots)$inputs)
}

# The model's own forecast for the rows whose outcome is known, with those `outcomes`.
observed_dist <- function(model, rows, inputs, labels = list()) {
  y <- outcomes(model, rows, inputs)
  dist <- base_dist(model, rows, inputs, labels, !is.na(y))
  dist$outcomes <- y[dist$complete]
  dist$outcome_name <- outcome_name(model)
  dist
}

# Attaches a recalibration to the model's own forecast. `make_python_dist` lists the stages.
with_recalibration <- function(dist, recalibration, stage = NULL) {
  dist$recalibration <- recalibration
  dist$stage <- stage
  dist$cache <- new_cache()
  dist
}

family_label <- function(dist, description = dist$recalibration$description) {
  if (!is.null(dist$picked)) {
    return(paste(unique(vapply(dist$picked$sources, dist_label, "")), collapse = "; "))
  }
  family <- dist$family
  if (identical(family, "point")) {
    family <- paste(description$family %||% "normal", "around a point")
  }
  if (!is.null(dist$params[["effect_sd"]])) family <- paste(family, "with random effects")
  if (!is.null(dist$params[["exposure"]])) family <- paste(family, "over an exposure")
  paste0(family, if (!is.null(dist$transform)) paste(" on the", dist$transform[[1]], "scale"))
}

# `forecast` covers the rows at which `complete` is TRUE, whose names are the row names.
new_distribution <- function(forecast, complete, handle = NULL) {
  forecast$complete <- complete
  forecast$cache <- new_cache(handle)
  structure(forecast, class = "quantrecal_dist")
}

# The handle of the Python distribution for the complete rows.
python_dist <- function(dist) cached(dist$cache, make_python_dist(dist))

make_python_dist <- function(dist) {
  if (!is.null(dist$joint)) {
    return(python_total(dist))
  }
  if (is.null(dist$recalibration)) {
    return(in_python("own_forecast", to_base(dist), row_names = kept_names(dist$complete)))
  }
  handle <- python_recalibration(dist$recalibration)
  switch(dist$stage %||% "after",
    before = in_python("base_forecast", handle, to_base(dist)),
    after = on_rows("forecast", handle, dist, labels = forecast_labels(dist$labels)),
    backtest = on_rows("backtest", handle, dist, as.array(dist$outcomes)),
    total = on_rows("total", handle, dist$summed, as.array(dist$summed$by))
  )
}

# The model's own forecast for the complete rows, as Python reads it.
to_base <- function(dist) {
  if (is.null(dist$picked)) {
    return(list(
      family = dist$family, params = to_params(dist$params), transform = dist$transform,
      size = sum(dist$complete), is_known = dist$is_known
    ))
  }
  places <- picked_places(dist)
  list(
    transform = dist$transform,
    parts = lapply(places$parts, python_dist),
    part = as.array(places$part - 1L),
    position = as.array(places$position - 1L)
  )
}

to_params <- function(params) Map(to_array, params, names(params))

check_dist <- function(dist, name = "dist") {
  if (inherits(dist, "distribution")) {
    return(from_distributional(dist))
  }
  if (!inherits(dist, "quantrecal_dist")) {
    refuse(
      name, " must come from predict_dist() or distribution(), but it is ", class(dist)[[1]], "."
    )
  }
  dist
}
