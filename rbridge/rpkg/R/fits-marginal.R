# The forecast of a row whose random effects are uncertain: the family, mixed over those effects.

# The standardised effects at which Python's RandomEffectMixture needs the family's parameters.
effect_scores <- seq(-7, 7, by = 0.5)

# The forecast `given(mean)`, where the linear predictor is N(link, variance).
#
# A parameter that depends on the mean gets a column for each of `effect_scores`, and `effect_sd`
# tells Python to integrate over them.
marginal_forecast <- function(given, link, variance, glm_family) {
  fitted <- glm_family$linkinv(link)
  forecast <- given(fitted)
  if (forecast$family == "normal" && glm_family$link == "identity") {
    forecast$params$sd <- sqrt(forecast$params$sd^2 + variance)
  } else if (any(variance > 0)) {
    sd <- rep_len(sqrt(variance), length(link))
    is_unbounded <- forecast$family %in% c("normal", "student_t")
    forecast <- given(conditional_means(link, sd, glm_family, is_unbounded))
    forecast$params$effect_sd <- sd
  }
  c(forecast, list(fitted = fitted))
}

# Each row's mean at each of `effect_scores`, in increasing order.
#
# Under the identity, square-root and inverse links, a large effect can take the linear predictor
# through zero, where the model has no distribution. Such effects are winsorised at the last score
# that is at least one step short of zero.
conditional_means <- function(link, sd, glm_family, is_unbounded) {
  scores <- matrix(effect_scores, length(link), length(effect_scores), byrow = TRUE)
  ends_at_zero <- grepl("inverse|mu\\^|sqrt", glm_family$link) ||
    (glm_family$link == "identity" && !is_unbounded)
  if (ends_at_zero) {
    step <- diff(effect_scores)[[1]]
    reach <- pmax(step * floor(abs(link) / (sd * step)) - step, 0)
    scores <- sign(link) * pmax(sign(link) * scores, -reach)
  }
  means <- matrix(glm_family$linkinv(link + sd * scores), length(link))
  is_falling <- any(means[, 1] > means[, ncol(means)])
  if (is_falling) means[, rev(seq_along(effect_scores)), drop = FALSE] else means
}

# The mean of `linkinv(link + effect)` over a normal effect with this variance.
marginal_mean <- function(link, variance, linkinv) {
  links <- link + outer(rep_len(sqrt(variance), length(link)), effect_scores)
  weights <- stats::dnorm(effect_scores)
  c(linkinv(links) %*% weights) / sum(weights)
}
