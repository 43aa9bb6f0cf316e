#' Predictive distributions, one a row
#'
#' `distribution()` makes them from a family's parameters or from draws. `predict_dist()` gets
#' them from a fit or a recalibrated model. Either result can be scored, and has `predict()`
#' and `simulate()` methods.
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
#' @param family A name from the table.
#' @param ... For `distribution()`, the parameters by name, each with one value or one a row.
#'   For `predict_dist()`, row inputs and labels as in [recalibrate()].
#' @param object A fit that [recalibrate()] accepts, or its result.
#' @param newdata A data frame. A row with NA in a column that the model uses gives NA.
#' @return An object of class `quantrecal_dist`.
#' @examplesIf reticulate::py_module_available("quantrecal")
#' predict(distribution("gamma", mean = c(10, 20), shape = 2), interval = "prediction")
#'
#' fit <- glm(breaks ~ wool + tension, poisson, warpbreaks)
#' predict(predict_dist(fit, warpbreaks[1:3, ]), type = "probability", at = 40)
#' @export
distribution <- function(family, ...) {
  params <- list(...)
  if (is.null(names(params)) || !all(nzchar(names(params)))) {
    refuse("Give the parameters by name, as in distribution(\"normal\", mean = 0, sd = 1).")
  }
  made <- in_python("distribution", family, to_params(params))
  new_distribution(list(family = family, params = params), rep(TRUE, made$size), made$dist)
}

#' @rdname distribution
#' @export
predict_dist <- function(object, newdata, ...) {
  if (!inherits(object, "recalibrated")) {
    return(base_dist(describe_fit(object), as_rows(newdata), list(...)))
  }
  if (missing(newdata)) {
    return(with_recalibration(object$calibration, object$recalibration))
  }
  rows <- as_rows(newdata)
  given <- new_arguments(object, list(...))
  dist <- base_dist(object$model, rows, given$inputs, given$labels)
  dist$labels$groups <- known_groups(object, rows, list(...)[["groups"]], dist$complete)
  with_recalibration(dist, object$recalibration)
}

with_recalibration <- function(dist, recalibration) {
  dist$recalibration <- recalibration
  dist$cache <- new_cache()
  dist
}

#' @export
print.quantrecal_dist <- function(x, ...) {
  cat(
    "Predictive distributions for ", format(length(x$complete), big.mark = ","), " rows: ",
    family_label(x), if (!is.null(x$recalibration)) ", recalibrated", "\n",
    sep = ""
  )
  invisible(x)
}

family_label <- function(dist) {
  paste0(dist$family, if (!is.null(dist$transform)) paste(" on the", dist$transform, "scale"))
}

# `forecast` covers the rows at which `complete` is TRUE, whose names are the row names.
new_distribution <- function(forecast, complete, handle = NULL) {
  forecast$complete <- complete
  forecast$cache <- new_cache(handle)
  structure(forecast, class = "quantrecal_dist")
}

# The handle of the Python distribution for the complete rows.
python_dist <- function(dist) {
  step <- dist$recalibration
  corrects <- !is.null(step$bytes)
  cached(dist$cache, in_python(
    "forecast", dist$family, to_params(dist$params), dist$transform, sum(dist$complete),
    bounds = step$bounds,
    recalibrator = if (corrects) cached(step$cache, in_python("load", step$bytes)),
    covariates = if (corrects) to_covariates(dist$covariates),
    labels = if (corrects) to_labels(needed_labels(dist$labels)),
    row_names = kept_names(dist$complete)
  ))
}

to_params <- function(params) Map(to_array, params, names(params))

check_dist <- function(dist, name = "dist") {
  if (!inherits(dist, "quantrecal_dist")) {
    refuse(
      name, " must come from predict_dist() or distribution(), but it is ", class(dist)[[1]], "."
    )
  }
  dist
}
