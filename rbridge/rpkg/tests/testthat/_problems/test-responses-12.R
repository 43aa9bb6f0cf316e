# Extracted from test-responses.R:12

# setup ------------------------------------------------------------------------
library(testthat)
test_env <- simulate_test_env(package = "quantrecal", path = "..")
attach(test_env, warn.conflicts = FALSE)

# prequel ----------------------------------------------------------------------
with_rate <- function(rows) transform(rows, rate = count / w)

# test -------------------------------------------------------------------------
rows <- with_rate(train)
for (family in list(quasipoisson, poisson, MASS::negative.binomial(3))) {
    rates <- suppressWarnings(glm(rate ~ x, family, rows, weights = w))
    mean <- predict(rates, new, type = "response")
    size <- switch(substr(family(rates)$family, 1, 1),
      q = new$w * mean / (summary(rates)$dispersion - 1),
      p = Inf,
      N = 3 * new$w
    )
    found <- predict(predict_dist(rates, new), type = "probability", at = 4 / new$w)
    expect_equal(found, pnbinom(4, size, mu = new$w * mean), tolerance = 1e-5, ignore_attr = TRUE)
  }
