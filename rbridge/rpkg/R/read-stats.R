# lm, glm and nls. MASS::glm.nb gives a glm.

#' @export
read_fit.lm <- function(fit) {
  # Robust, multivariate and other fits inherit from lm, but not its distribution.
  if (!class(fit)[[1]] %in% c("lm", "aov")) {
    return(read_fit.default(fit))
  }
  fit <- precomputed(fit)
  forecast <- function(rows, inputs) {
    mean <- predict_linear(fit, rows, se.fit = TRUE, scale = sqrt(fit$sig2), df = fit$df.residual)
    variance <- mean$se.fit^2 + fit$sig2 / (inputs$var_weights %||% 1)
    loc <- bare(mean$fit) + (inputs$offset %||% 0)
    list(family = "student_t", params = list(loc = loc, scale = sqrt(variance), df = mean$df))
  }
  y <- function() fit$fitted.values + fit$residuals
  c(read_linear(fit, y, fit[["weights"]]), list(
    family = "student_t", weighting = "variance", forecast = forecast
  ))
}

#' @export
read_fit.glm <- function(fit) {
  if (isFALSE(fit[["converged"]])) {
    refuse_unconverged("Refit it with other starting values (start) or more iterations (maxit).")
  }
  if (!is.null(fit[["th.warn"]])) {
    refuse_unconverged("For theta: ", fit$th.warn, ". If theta is huge, fit a Poisson model.")
  }
  family <- read_family(fit$family)
  fit <- precomputed(fit)
  given <- function(mean, inputs) family$forecast(mean, fit$sig2, inputs)
  forecast <- function(rows, inputs) {
    link <- predict_linear(fit, rows, type = "link")
    given(mean_with_offset(link, fit$family$linkinv, inputs), inputs)
  }
  c(read_linear(fit, function() response_of_glm(fit), fit$prior.weights), list(
    family = family$name, weighting = family$weighting, link = fit$family$link,
    given = given, forecast = forecast
  ))
}

# What lm, glm and gam have in common. `y()` and `weights` stand in for a frame that was not kept.
read_linear <- function(fit, y, weights) {
  list(
    fit = fit,
    formula = fit$terms,
    frame = fit[["model"]] %||% response_frame(y(), weights, fit[["offset"]]),
    fitted = function() fit$fitted.values,
    data = fit[["data"]],
    levels = fit[["xlevels"]],
    offset = fit[["call"]][["offset"]],
    weights = fit[["call"]][["weights"]]
  )
}

# The fit with what each prediction would otherwise compute again: its dispersion, under mgcv's
# name for it, and the polynomials of its ordered factors.
precomputed <- function(fit) {
  if (!is.null(fit[["sig2"]])) {
    return(fit)
  }
  fit$sig2 <- sum((fit[["weights"]] %||% 1) * fit$residuals^2, na.rm = TRUE) / fit$df.residual
  for (name in names(fit[["xlevels"]])) {
    if (identical(fit$contrasts[[name]], "contr.poly")) {
      fit$contrasts[[name]] <- stats::contr.poly(length(fit$xlevels[[name]]))
    }
  }
  fit
}

response_of_glm <- function(fit) {
  # With y = FALSE, the outcome comes back from the working residuals, up to rounding.
  slope <- fit$family$mu.eta(fit$linear.predictors)
  y <- fit[["y"]] %||% round(fit$fitted.values + fit$residuals * slope, 10)
  has_two_columns <- startsWith(attr(fit$terms, "dataClasses")[[1]], "nmatrix.2")
  if (has_two_columns) round(cbind(y, 1 - y) * fit$prior.weights) else y
}

predict_linear <- function(fit, rows, ...) {
  # predict.gam() ignores the offset argument, so it is added afterwards for every kind of fit.
  fit$call$offset <- NULL
  # conform() has already set the factors' levels, far faster than model.frame() would. C() keeps
  # its column's levels, where model.frame() would warn that it drops the contrasts.
  columns <- sub("^C[(]([^,)]*).*", "\\1", names(fit$xlevels))
  has_levels <- function(column, levels) identical(levels(rows[[column]]), levels)
  fit$xlevels[as.logical(Map(has_levels, columns, fit$xlevels))] <- NULL
  # predict.gam() would take a formula's constants for columns.
  if (!all(all.vars(fit[["pred.formula"]]) %in% names(rows))) {
    fit$pred.formula <- formula_of(NULL, lapply(names(rows), as.name), baseenv())[-2]
  }
  stats::predict(fit, rows, ...)
}

#' @export
read_fit.nls <- function(fit) {
  if (isFALSE(fit$convInfo$isConv)) refuse_unconverged(fit$convInfo$stopMessage, ".")
  # The fit hides its formula in a closure, where `with_formula_environment` would not find it.
  if (!inherits(fit$call$formula, "formula")) fit$call$formula <- stats::formula(fit)
  formula <- fit$call$formula
  # The fit's environment holds its parameters and constants beside its columns.
  values <- as.list(fit$m$getEnv())
  is_column <- names(values) %in% names(fit$dataClasses)
  right <- do.call(substitute, list(formula[[3]], values[!is_column]))
  forecast <- function(rows, inputs) {
    called <- setdiff(all.names(formula[[3]]), all.vars(formula[[3]]))
    functions <- mget(called, environment(formula), "function", list(NULL), inherits = TRUE)
    mean <- as.vector(fit$m$predict(c(rows, functions)))
    sd <- stats::sigma(fit) / sqrt(inputs$var_weights %||% 1)
    list(family = "normal", params = list(mean = mean, sd = sd))
  }
  frame <- response_frame(as.vector(fit$m$lhs()), fit[["weights"]])
  frame[names(values)[is_column]] <- values[is_column]
  list(
    fit = fit,
    formula = formula_of(formula[[2]], list(call("I", right)), environment(formula)),
    forecast = forecast,
    family = "normal",
    frame = frame,
    fitted = function() as.vector(fit$m$fitted()),
    weights = fit$call[["weights"]],
    weighting = "variance"
  )
}
