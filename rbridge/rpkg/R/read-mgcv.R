# mgcv's gam, bam and gamm()$gam.

#' @export
read_fit.gam <- function(fit) {
  loadNamespace("mgcv")
  if (identical(fit[["outer.info"]][["conv"]], "iteration limit reached")) {
    refuse_unconverged("The search for its smoothing parameters reached its iteration limit.")
  }
  reading <- switch(sub("[(].*", "", fit$family$family),
    gaulss = read_gaulss(fit),
    `Scaled t` = read_extended(fit, "student_t", function(mean, theta) {
      list(loc = mean, scale = theta[[2]], df = theta[[1]])
    }),
    `Beta regression` = read_extended(fit, "beta", function(mean, theta) {
      list(mean = mean, precision = theta)
    }),
    read_fit.glm(fit)
  )
  offset <- fit$model[["(offset)"]]
  if (inherits(fit, "bam") && !is.null(offset)) {
    # bam() may leave its offset argument out of the fitted values.
    reading$fitted <- function() fit$family$linkinv(stats::predict(fit) + offset)
  }
  reading
}

read_gaulss <- function(fit) {
  reading <- read_linear(fit)
  reading$fitted <- function() fit$fitted.values[, 1]
  # gaulss uses neither argument.
  reading[c("offset", "weights")] <- NULL
  c(reading, family = "normal", forecast = function(rows, inputs) {
    predicted <- matrix(predict_linear(fit, rows, type = "response"), nrow(rows))
    list(family = "normal", params = list(mean = predicted[, 1], sd = 1 / predicted[, 2]))
  })
}

# A family with further parameters `theta`, from which and the mean `params` gives its own.
read_extended <- function(fit, family, params) {
  forecast <- function(rows, inputs) {
    mean <- mean_with_offset(predict_linear(fit, rows, type = "link"), fit$family$linkinv, inputs)
    list(family = family, params = params(mean, fit$family$getTheta(TRUE)))
  }
  c(read_linear(fit), list(
    family = family, weighting = "cases", link = fit$family$link, forecast = forecast
  ))
}
