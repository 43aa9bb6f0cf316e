# From a GLM's mean and dispersion to a family's parameters.

family_names <- c(
  gaussian = "normal", Gamma = "gamma", inverse.gaussian = "inverse_gaussian", poisson = "poisson",
  binomial = "binomial", Tweedie = "tweedie", `Negative Binomial` = "negative_binomial",
  quasipoisson = "negative_binomial"
)

refuse_family <- function(label, known) {
  refuse(
    "The family ", listed(label), " has no distribution to recalibrate here. Refit with one of ",
    toString(known), ", or give the model as a function of the rows."
  )
}

# Reads a `family` object, and gives the distribution's `name`, the meaning of its weights, and the
# function `forecast(mean, dispersion, inputs)`.
read_family <- function(family) {
  label <- sub("[(].*", "", family$family)
  if (!label %in% names(family_names)) refuse_family(label, names(family_names))
  name <- family_names[[label]]
  forecast <- function(mean, dispersion, inputs) {
    dispersion <- dispersion / (inputs$var_weights %||% 1)
    # MASS, mgcv and statmod each store theta and the power in their own way, so both are read
    # from the variance function.
    params <- switch(label,
      gaussian = list(mean = mean, sd = sqrt(dispersion)),
      Gamma = list(mean = mean, shape = 1 / dispersion),
      inverse.gaussian = list(mean = mean, dispersion = dispersion),
      Tweedie = list(mean = mean, dispersion = dispersion, power = log2(family$variance(2))),
      poisson = list(mean = mean),
      binomial = list(trials = inputs$trials %||% 1, prob = mean),
      quasipoisson = list(mean = mean, size = size_for(mean, dispersion * mean)),
      `Negative Binomial` = list(mean = mean, size = theta_of(family))
    )
    list(family = name, params = params)
  }
  counts_cases <- label %in% c("poisson", "binomial", "Negative Binomial")
  list(name = name, weighting = if (counts_cases) "cases" else "variance", forecast = forecast)
}

# The negative binomial's size: the solution of variance = mean + mean^2 / size.
size_for <- function(mean, variance) {
  # No size gives less than Poisson's variance, so a smaller one becomes one just above it.
  least_excess <- 1e-6
  mean / pmax(variance / mean - 1, least_excess)
}

theta_of <- function(family) {
  # At a large mean the quadratic term dominates, so the subtraction loses few digits.
  large_mean <- 1e6
  large_mean^2 / (family$variance(large_mean) - large_mean)
}

# The mean of new rows from a fit whose predict() is not shown its offset argument.
mean_with_offset <- function(link, linkinv, inputs) linkinv(bare(link) + (inputs$offset %||% 0))

# The variance of a forecast. Student's t may have none, so its squared scale stands in.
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
