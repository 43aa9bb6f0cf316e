# quantreg's rq: a point prediction for one tau, and the curve through the quantiles for several.

#' @export
read_fit.rq <- function(fit) {
  loadNamespace("quantreg")
  reading <- read_fit.default(fit)
  reading$fitted <- function() stats::predict(fit, type = "none")
  reading
}

#' @export
read_fit.rqs <- function(fit) {
  loadNamespace("quantreg")
  reading <- read_fit.default(fit)
  reading$forecast <- function(rows, inputs) {
    values <- matrix(stats::predict(fit, rows), nrow(rows))
    params <- list(probs = fit$tau, values = values)
    list(family = "quantile_grid", params = params, fitted = values[, 1])
  }
  reading$fitted <- function() fit$fitted.values[, 1]
  reading
}
