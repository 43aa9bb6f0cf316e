# pscl's zeroinfl and hurdle.

#' @export
read_fit.zeroinfl <- function(fit) {
  read_pscl(fit, fit$dist, fit[["theta"]], function(fit, rows, count) {
    count$params$zero_prob <- stats::predict(fit, rows, type = "zero")
    count$fitted <- (1 - count$params$zero_prob) * count$params$mean
    count
  })
}

#' @export
read_fit.hurdle <- function(fit) {
  read_pscl(fit, fit$dist$count, fit[["theta"]]["count"], function(fit, rows, count) {
    mean <- count$params$mean
    size <- count$params$size %||% Inf
    count$family <- paste0("truncated_", count$family)
    count$params$zero_prob <- stats::predict(fit, rows, type = "prob", at = 0:1)[, 1]
    above_zero <- stats::pnbinom(0, size, mu = mean, lower.tail = FALSE)
    count$fitted <- (1 - count$params$zero_prob) * mean / above_zero
    count
  })
}

# `add_zeros(fit, rows, count)` completes the forecast of the count part.
read_pscl <- function(fit, dist, theta, add_zeros) {
  loadNamespace("pscl")
  if (isFALSE(fit$converged)) refuse_unconverged("Refit it with other starting values.")
  family <- if (dist == "poisson") "poisson" else "negative_binomial"
  size <- switch(dist, negbin = theta, geometric = 1)
  offset <- fit$call[["offset"]]
  fit$call$offset <- NULL
  forecast <- function(rows, inputs) {
    params <- list(mean = stats::predict(fit, rows, type = "count") * exp(inputs$offset %||% 0))
    params$size <- size
    add_zeros(fit, rows, list(family = family, params = params))
  }
  c(read_two_parts(fit), list(forecast = forecast, family = family, offset = offset, link = "log"))
}
