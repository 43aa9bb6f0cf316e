# What the variance of a row's random effects does to its forecast.

# The trapezoid rule on these normal scores is accurate to many digits for a smooth inverse link.
effect_scores <- seq(-6, 6, by = 0.5)

# The forecast `given(mean)`, averaged over a linear predictor that is N(link, variance).
#
# It is the member of the family with the right mean and variance. Poisson has no such member, so
# it becomes a negative binomial, and a binomial of several trials becomes a mixture.
marginal_forecast <- function(given, link, variance, glm_family) {
  fitted <- glm_family$linkinv(link)
  forecast <- given(fitted)
  is_unbounded <- forecast$family %in% c("normal", "student_t")
  if (is_unbounded && glm_family$link == "identity") {
    forecast <- with_moments(forecast, fitted, variance_of(forecast) + variance)
  } else if (any(variance > 0)) {
    links <- link + outer(rep_len(sqrt(variance), length(link)), effect_scores)
    means <- matrix(suppressWarnings(glm_family$linkinv(links)), length(link))
    # The identity and inverse links can leave a positive family's range.
    is_valid <- is.finite(means) & (means > 0 | is_unbounded)
    means[!is_valid] <- fitted[row(means)[!is_valid]]
    weights <- is_valid * stats::dnorm(effect_scores)[col(means)]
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

variance_of <- function(forecast) {
  p <- forecast$params
  switch(forecast$family,
    normal = p$sd^2,
    student_t = p$scale^2,
    gamma = p$mean^2 / p$shape,
    inverse_gaussian = p$dispersion * p$mean^3,
    tweedie = p$dispersion * p$mean^p$power,
    beta = p$mean * (1 - p$mean) / (1 + p$precision),
    poisson = p$mean,
    negative_binomial = p$mean + p$mean^2 / p$size
  )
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
