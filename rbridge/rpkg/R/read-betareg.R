# betareg.

#' @export
read_fit.betareg <- function(fit) {
  loadNamespace("betareg")
  if (isFALSE(fit$converged)) refuse_unconverged("See betareg.control().")
  # A response with exact zeros or ones makes betareg() fit an extended distribution.
  if (!identical(fit[["dist"]] %||% "beta", "beta")) refuse_family(fit$dist, "beta")
  offset <- fit$call[["offset"]]
  fit$call$offset <- NULL
  forecast <- function(rows, inputs) {
    mean <- mean_with_offset(stats::predict(fit, rows, "link"), fit$link$mean$linkinv, inputs)
    precision <- stats::predict(fit, rows, "precision")
    list(family = "beta", params = list(mean = mean, precision = precision))
  }
  c(read_two_parts(fit), list(forecast = forecast, family = "beta", offset = offset))
}
