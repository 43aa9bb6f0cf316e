# How versions up to 0.2.0 read a fit, for the objects and files that they saved.
#
# A correction holds only for the forecast that it was learned on. Those versions took mgcv's random
# effects for ordinary terms, and gave a mixed model the member of its family with the right mean
# and variance.

read_fit_as_released <- function(fit) {
  if (inherits(fit, "merMod")) {
    return(read_lme4(fit, moment_matched_forecast))
  }
  if (inherits(fit, "glmmTMB")) {
    return(read_glmmtmb(fit, moment_matched_forecast, function(link, ...) stats::plogis(link)))
  }
  if (inherits(fit, "gam")) read_gam_family(fit) else read_fit(fit)
}

# What `marginal_forecast` was. Poisson became a negative binomial, and a binomial of several trials
# a finite mixture.
moment_matched_forecast <- function(given, link, variance, glm_family) {
  scores <- seq(-6, 6, by = 0.5)
  fitted <- glm_family$linkinv(link)
  forecast <- given(fitted)
  is_unbounded <- forecast$family %in% c("normal", "student_t")
  if (is_unbounded && glm_family$link == "identity") {
    forecast <- with_moments(forecast, fitted, variance_of(forecast) + variance)
  } else if (any(variance > 0)) {
    links <- link + outer(rep_len(sqrt(variance), length(link)), scores)
    means <- matrix(suppressWarnings(glm_family$linkinv(links)), length(link))
    # The identity and inverse links can leave a positive family's range.
    is_valid <- is.finite(means) & (means > 0 | is_unbounded)
    means[!is_valid] <- fitted[row(means)[!is_valid]]
    weights <- is_valid * stats::dnorm(scores)[col(means)]
    forecast <- averaged_forecast(given(means), means, weights / rowSums(weights))
  }
  c(forecast, list(fitted = fitted))
}

# The average of a `forecast` that has a column for each of a row's possible `means`.
averaged_forecast <- function(forecast, means, weights) {
  mean <- rowSums(weights * means)
  if (forecast$family != "binomial") {
    variance <- rowSums(weights * (variance_of(forecast) + (means - mean)^2))
    return(with_moments(forecast, mean, variance))
  }
  trials <- forecast$params$trials
  if (all(trials == 1)) {
    return(list(family = "binomial", params = list(trials = 1, prob = mean)))
  }
  params <- list(trials = trials, probs = means, weights = weights)
  list(family = "binomial_mixture", params = params)
}

# The inverse of `variance_of`. Student's t may have no variance, so its squared scale stands in.
with_moments <- function(forecast, mean, variance) {
  family <- if (forecast$family == "poisson") "negative_binomial" else forecast$family
  p <- forecast$params
  list(family = family, params = switch(family,
    normal = list(mean = mean, sd = sqrt(variance)),
    student_t = list(loc = mean, scale = sqrt(variance), df = p$df),
    gamma = list(mean = mean, shape = mean^2 / variance),
    inverse_gaussian = list(mean = mean, dispersion = variance / mean^3),
    tweedie = list(mean = mean, dispersion = variance / mean^p$power, power = p$power),
    beta = list(mean = mean, precision = mean * (1 - mean) / variance - 1),
    negative_binomial = list(mean = mean, size = size_for(mean, variance))
  ))
}
