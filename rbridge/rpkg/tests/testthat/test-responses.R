with_rate <- function(rows) cbind(rows, rate = rows$count / rows$w)

test_that("a rate with its exposure as weights is the offset form, over the exposure", {
  rows <- with_rate(train)
  for (family in list(quasipoisson, poisson, MASS::negative.binomial(3))) {
    rates <- suppressWarnings(glm(rate ~ x, family, rows, weights = w))
    mean <- predict(rates, new, type = "response")
    size <- switch(substr(stats::family(rates)$family, 1, 1),
      q = new$w * mean / (summary(rates)$dispersion - 1),
      p = Inf,
      N = 3 * new$w
    )
    found <- predict(predict_dist(rates, new), type = "probability", at = 4 / new$w)
    expect_equal(found, pnbinom(4, size, mu = new$w * mean), tolerance = 1e-5, ignore_attr = TRUE)
  }
  counts <- glm(count ~ x + offset(log(w)), quasipoisson, rows)
  expected <- intervals(recalibrate(counts, calibration, "global"), test) / test$w
  for (formula in c(rate ~ x, count / w ~ x, I(count / w) ~ x)) {
    rates <- glm(formula, quasipoisson, rows, weights = w)
    model <- recalibrate(rates, with_rate(calibration), "global")
    expect_equal(intervals(model, test), expected, tolerance = 0.02)
    expect_error(recalibrate(rates, rows), "trained on")
  }
})

test_that("a quasi-Poisson fit to amounts has its own mean and variance", {
  one <- glm(amount ~ x, quasipoisson, train, weights = w)
  dist <- predict_dist(one, new)
  mean <- predict(one, new, type = "response")
  expect_equal(mean(dist), mean)
  expect_equal(read_rows("sd", dist)^2, summary(one)$dispersion * mean / new$w, tolerance = 1e-5)
  model <- recalibrate(one, calibration, "global")
  expect_equal(coverage(test$amount, predict_dist(model, test)), 0.95, tolerance = 0.02)
})

test_that("a factor response is scored by the fit's own levels", {
  labelled <- function(rows) transform(rows, won = factor(wins > 3, labels = c("lost", "won")))
  one <- glm(won ~ x, binomial, labelled(train))
  rows <- labelled(test)[1:50, ]
  dist <- predict_dist(one, rows)
  brier <- (predict(one, rows, type = "response") - (rows$won == "won"))^2
  for (y in list(rows$won, relevel(rows$won, "won"), as.character(rows$won))) {
    expect_equal(crps(y, dist), brier)
    expect_equal(crps(y[3:1], dist[3:1]), brier[3:1])
    expect_equal(compare(y, list(a = dist), clusters = c(NA, 2:50))$crps, mean(brier[-1]))
  }
  expect_error(crps(rep("drew", 50), dist), "new level 'drew'")
  expect_error(crps(rows$won, predict_dist(fit, rows)), "y must be numeric")
})

test_that("distributions have fitted values but no residuals", {
  dist <- predict_dist(fit, new)
  expect_equal(fitted(dist), predict(fit, new))
  expect_error(residuals(dist), "no residuals")
})
