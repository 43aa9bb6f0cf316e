#' Read a fitted model
#'
#' [recalibrate()] and [predict_dist()] learn all that they know about a model from this generic.
#' Write a method to add a class of your own.
#'
#' | fit | forecast |
#' | --- | --- |
#' | `lm` | Student's t, as in [predict.lm()] |
#' | `glm`, `MASS::glm.nb`, mgcv | the family; also `gaulss`, `scat`, `betar` |
#' | lme4, glmmTMB, `nlme::lme`, `mgcv::gamm` | the family, mixed over the random effects |
#' | `nls`, `nlme::gls` | normal |
#' | betareg | beta |
#' | pscl | zero-inflated or hurdle counts |
#' | quantreg with several `tau`, ranger with `quantreg = TRUE` | the curve through the quantiles |
#' | tidymodels' workflows and parsnip fits, ranger | a point prediction |
#' | the name of a column of predictions | a point prediction, which is its own only feature |
#' | any other object whose `predict(fit, rows)` gives numbers | a point prediction |
#'
#' quasipoisson gives the negative binomial of the same mean and variance, and the other quasi
#' families are refused. A point prediction gets its family and its dispersion from the calibration
#' rows. [predict_survival()] has the survival models.
#'
#' @section Rates:
#' A family of counts may be fitted to `claims / exposure`, with `weights = exposure`. The forecast
#' is then that of the claims, divided by the row's exposure. If the training responses times their
#' weights are not whole numbers, it is the Tweedie distribution of the same mean and variance.
#'
#' @section Mixed models:
#' A row from a group that the fit has seen is forecast with that group's effects, and the
#' uncertainty left in them. A row is from a new group if it has any other label, if its column is
#' left out, or with `re.form = NA`. It is forecast with the family mixed over the effects' whole
#' distribution, as the fit simulates it. The outermost grouping is the default of `groups` in
#' [recalibrate()]. Crossed effects have no outermost, so `groups` must be given.
#'
#' mgcv's `s(g, bs = "re")` is a grouping too. Its known levels have just their estimated effects,
#' as in `predict()`, and of crossed ones that with the most levels is the default. Pass the whole
#' result of `gamm()`, since its `$gam` lacks the random effects. Neither records which column held
#' the weights, so a weighted one needs `var_weights`.
#'
#' Known and new groups get separate corrections, and can share a data frame. Known groups need 100
#' calibration rows, or half of them all. New ones need 8 new groups, or 50 of any kind, or `time`.
#' A kind that has too few keeps the fit's own forecast.
#'
#' @param fit A fitted model.
#' @return A list. Only `forecast` is required.
#' \describe{
#'   \item{`forecast`}{A function of `rows`, a data frame of complete rows, and `inputs`, which may
#'     hold their `offset`, `var_weights` and `trials`. It gives a number for each row, or
#'     `list(family =, params =)` with the names that [distribution()] takes, on the scale of the
#'     formula's left side. `zero_prob` among the parameters adds zeros to any family.}
#'   \item{`formula`}{A formula or terms object with the response and every variable that
#'     `forecast` reads. Without it the model is treated as a function is, and needs `response`.}
#'   \item{`family`}{The family's name. `"binomial"` makes the response a number of successes.}
#'   \item{`frame`, `fitted`}{The model frame, and a function that gives the prediction for its
#'     rows. They reveal training rows, and new columns are given the frame's types.}
#'   \item{`data`, `levels`}{The training data and the factors' levels, where the fit keeps them.}
#'   \item{`offset`, `weights`}{The expressions that the fit was given for these arguments.}
#'   \item{`weighting`}{`"variance"` if a weight divides the variance, or `"cases"` if it says how
#'     many rows a row stands for.}
#'   \item{`link`}{The link's name. `"log"` lets `exposure` stand for the offset.}
#'   \item{`groups`}{A list of the groupings, such as `quote(school)` or `quote(school:class)`.}
#'   \item{`covariates`}{With `groups`: the names of the variables that are not just labels.}
#'   \item{`imputed`}{The columns whose NA the fit fills in itself, and so is given.}
#'   \item{`leaves`}{For a forest: a function of rows that gives each tree's prediction in a
#'     column. It reveals training rows where there is no `frame`.}
#'   \item{`fit`}{A copy of the fit to keep in its place.}
#' }
#' The method runs at every prediction, so it should be quick. A saved object holds the fit and
#' not this list, so the method must be registered in the session that reads it.
#' @examples
#' read_fit.loess <- function(fit) {
#'   forecast <- function(rows, inputs) {
#'     list(family = "normal", params = list(mean = predict(fit, rows), sd = fit$s))
#'   }
#'   list(formula = terms(fit), forecast = forecast)
#' }
#' read_fit(loess(dist ~ speed, cars))$forecast(data.frame(speed = 10))
#' @export
read_fit <- function(fit) UseMethod("read_fit")

#' @export
read_fit.function <- function(fit) {
  list(forecast = function(rows, inputs) do.call(fit, c(list(rows), inputs)))
}

#' @export
read_fit.character <- function(fit) {
  if (length(fit) != 1) refuse("fit must be a model or one column's name, but it is a text vector.")
  list(forecast = function(rows, inputs) {
    values <- take_columns(rows, fit)[[1]]
    if (is.null(inputs$trials)) {
      return(values)
    }
    params <- list(mean = as_points(values, nrow(rows)), trials = inputs$trials)
    list(family = "point", params = params)
  })
}

#' @export
read_fit.default <- function(fit) {
  if (length(method_environments(fit, "predict")) == 0) {
    refuse(
      "The fit's class, ", listed(class(fit)[[1]]), ", has no predict method. Load its package, ",
      "or give the model as a function of the rows."
    )
  }
  formula <- or_null(stats::terms(fit)) %||% or_null(stats::formula(fit))
  if (!inherits(formula, "formula") || length(formula) != 3) formula <- NULL
  offset <- or_null(stats::getCall(fit))[["offset"]]
  if (!is.null(formula) && !is.null(offset)) {
    # predict() finds this offset by itself, once it has the columns.
    terms <- list(formula[[3]], call("offset", offset))
    formula <- formula_of(formula[[2]], terms, environment(formula))
  }
  fitted <- function() as.vector(or_null(stats::fitted(fit) %||% stats::predict(fit)))
  list(
    formula = formula,
    forecast = function(rows, inputs) stats::predict(fit, rows),
    frame = kept_frame(fit),
    fitted = fitted,
    levels = if (is.list(fit)) fit[["xlevels"]]
  )
}

# The model frame, or just its response, under the names that most modelling functions use.
kept_frame <- function(fit) {
  if (!is.list(fit)) {
    return(NULL)
  }
  if (is.data.frame(fit[["model"]])) {
    return(fit[["model"]])
  }
  # Rounding restores the exact zeros that the sum of the two parts loses.
  y <- fit[["y"]] %||% or_null(round(fit[["fitted.values"]] + fit[["residuals"]], 10))
  if (is.numeric(y) && length(y) > 0) response_frame(y)
}

# A stand-in for a model frame that a fit did not keep.
response_frame <- function(y, weights = NULL, offset = NULL) {
  frame <- list2DF(nrow = NROW(y))
  frame[["(response)"]] <- y
  frame[["(weights)"]] <- weights
  frame[["(offset)"]] <- offset
  frame
}

# The environments in which the methods of `generic` for the fit's classes were defined.
method_environments <- function(fit, generic) {
  find <- function(class) utils::getS3method(generic, class, TRUE, environment())
  lapply(Filter(is.function, lapply(.class2(fit), find)), environment)
}

# The packages that a later session must load before it can read the fit.
packages_of <- function(fit) {
  homes <- c(method_environments(fit, "predict"), method_environments(fit, "read_fit"))
  unique(vapply(Filter(isNamespace, homes), environmentName, ""))
}

# What betareg's and pscl's fits have in common, whose formulas are y ~ x | z.
read_two_parts <- function(fit) {
  list(
    formula = fit$terms$full,
    frame = kept_frame(fit),
    fitted = function() fit$fitted.values,
    levels = fit$levels[lengths(fit$levels) > 0],
    weights = fit$call[["weights"]],
    weighting = "cases"
  )
}
