#' Recalibrate a fitted model on held-out rows
#'
#' Learns where the model's predictive distributions are wrong, from rows that it was **not**
#' trained on, and corrects them for new rows. The fit is never changed. The result can be kept
#' with [saveRDS()].
#'
#' @section Fits:
#' `lm` gives Student's t, as [predict.lm()] does. `glm`, `MASS::glm.nb` and `mgcv::gam` give
#' their family: gaussian, Gamma, inverse.gaussian, poisson, binomial, negative binomial or
#' Tweedie. quasipoisson gives the negative binomial of the same mean and variance, and the other
#' quasi families are refused. Predictions are on the response's own scale, so `log(y) ~ x`
#' predicts `y`, and a binomial model predicts the number of successes.
#'
#' @section Row inputs:
#' Offsets, prior weights and binomial trials are computed from `newdata` as the fit computed
#' them. Where they cannot be, pass `offset` (or `exposure`), `var_weights` or `trials`, as values
#' or as a column's name, here and to every later call. A name given here is remembered.
#'
#' @param fit An `lm`, `glm`, `MASS::glm.nb` or `mgcv::gam` fit. Give any other model as a
#'   function that takes a data frame and returns a [distribution()].
#' @param newdata The calibration rows, with the response.
#' @param method `"auto"` needs no tuning. `"local"` is the method of Torres (2023), and
#'   `"global"` makes one correction for all rows.
#' @param ... The method's options, and row inputs. `"local"` takes one of `n_neighbors`,
#'   `fraction` and `radius`, and `kernel`, `search`, `eps`, `standardize` and `smooth`. `"auto"`
#'   and `"global"` take `guarantee = TRUE` for conformal intervals. All take `random_state`.
#' @param response The name of the outcome's column, when `fit` is a function.
#' @param features The columns in which to find neighbours. By default they are the fit's
#'   covariates, or for a function every column but the response.
#' @param bounds `c(low, high)` censors the forecast, and `NULL` leaves it open. By default a
#'   bound is set where the response piles up on its smallest or largest value.
#' @param sample_weight Importance weights, as values or a column's name.
#' @param na.action [na.omit()] drops the rows with NA in a column that is used, and [na.fail()]
#'   refuses them.
#' @return An object of class `recalibrated`.
#' @seealso [predict.recalibrated()], [summary.recalibrated()], [scores]
#' @examplesIf reticulate::py_module_available("quantrecal")
#' fit <- lm(stations ~ mag, quakes[1:400, ])
#' rec <- recalibrate(fit, quakes[401:900, ], method = "local", fraction = 0.3)
#' predict(rec, quakes[901:903, ], interval = "prediction")
#'
#' # Any other model, here from draws.
#' draws <- function(rows) {
#'   mean <- predict(fit, rows)
#'   distribution("empirical", samples = outer(mean, qnorm(ppoints(100), sd = 5), "+"))
#' }
#' recalibrate(draws, quakes[401:900, ], "global", response = "stations")
#' @export
recalibrate <- function(fit, newdata, method = c("auto", "local", "global"), ...,
                        response = NULL, features = NULL, bounds = "auto", sample_weight = NULL,
                        na.action = getOption("na.action")) { # nolint: object_name_linter.
  method <- match.arg(method)
  if (missing(newdata)) refuse("newdata is needed: rows that the model was not trained on.")
  rows <- as_rows(newdata)
  dots <- Filter(Negate(is.null), list(...))
  is_input <- (names(dots) %||% character(length(dots))) %in% row_inputs
  inputs <- dots[is_input]
  model <- describe_model(fit, rows, response, features)
  y <- outcomes(model, rows, inputs)
  weights <- row_values(sample_weight %||% 1, "sample_weight", rows)
  base <- base_dist(model, rows, inputs, wanted = !is.na(y) & !is.na(weights))
  kept <- base$complete
  dropped <- if (!all(kept)) match.fun(na.action %||% "na.omit")(ifelse(kept, 0, NA))
  if (!any(kept)) refuse("newdata has no complete rows to calibrate on.")

  recalibration <- in_python(rows = names(kept)[kept], {
    result <- module()$recalibrate(
      computed(model, python_dist(base)), to_frame(base$covariates), as.array(y[kept]),
      recalibrator(method, dots[!is_input]),
      sample_weight = if (!is.null(sample_weight)) as.array(weights[kept]),
      bounds = if (is.character(bounds)) bounds else open_ends(bounds)
    )
    list(
      bytes = to_bytes(result$recalibrator),
      cache = new_cache(result$recalibrator),
      bounds = from_python(result$reader$bounds)
    )
  })
  structure(class = "recalibrated", list(
    model = model,
    method = method,
    options = dots[!is_input],
    inputs = lapply(inputs, function(value) if (is.character(value)) value else NA),
    recalibration = recalibration,
    calibration = base,
    y = y,
    na.action = attr(dropped, "na.action")
  ))
}

# What Python takes for the model: its forecast, and enough to recognise its training rows.
computed <- function(model, base) {
  training <- if (!is.function(model$fit)) lapply(training_rows(model), as.array)
  module("quantrecal.adapters.r")$Computed(base, model$transform, training)
}

recalibrator <- function(method, options) {
  class <- c(auto = "AutoRecalibrator", local = "LocalRecalibrator", global = "GlobalRecalibrator")
  make <- module()[[class[[method]]]]
  known <- names(from_python(make()$get_params()))
  unknown <- setdiff(names(options) %||% character(length(options)), known)
  if (length(unknown) > 0) {
    refuse(
      "method = \"", method, "\" has no option ", listed(unknown), ". Its options are ",
      toString(known), ", and the row inputs are ", toString(row_inputs), "."
    )
  }
  do.call(make, Map(to_scalar, options, names(options)))
}

# reticulate would send a logical NA as True, and a seed of 1 as 1.0.
to_scalar <- function(value, name) {
  if (length(value) != 1 || is.na(value)) refuse(name, " must be a single value that is not NA.")
  whole <- is.numeric(value) && value == round(value) && abs(value) <= .Machine$integer.max
  if (whole) as.integer(value) else value
}

open_ends <- function(bounds) {
  if (!is.null(bounds)) lapply(unname(bounds), function(end) if (!anyNA(end)) end)
}

#' @export
print.recalibrated <- function(x, ...) {
  fit <- x$model$fit
  options <- paste(names(x$options), vapply(x$options, deparse1, ""), sep = " = ")
  bounds <- unlist(Map(`%||%`, x$recalibration$bounds, c(-Inf, Inf)))
  lines <- c(
    Model = if (is.function(fit)) "a function" else deparse1(stats::formula(fit)),
    Family = family_label(x$calibration),
    Method = toString(c(x$method, options)),
    Features = if (x$method != "global") toString(names(x$calibration$covariates), width = 200),
    Bounds = if (any(is.finite(bounds))) toString(bounds),
    Rows = format(sum(x$calibration$complete), big.mark = ",")
  )
  cat("Recalibrated model", paste(format(paste0(names(lines), ":")), lines), sep = "\n")
  if (!is.null(x$na.action)) cat("(", stats::naprint(x$na.action), ")\n", sep = "")
  invisible(x)
}
