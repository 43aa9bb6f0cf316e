draw_claims <- function(n) {
  x <- rnorm(n)
  data.frame(x, y = rbinom(n, 1, plogis(x - 3)))
}

test_that("a fit's case weights weigh the calibration rows that carry them", {
  set.seed(1)
  thin <- function(rows) transform(rows[rows$y == 1 | runif(nrow(rows)) < 0.1, ], w = 10 - 9 * y)
  sampled <- glm(y ~ x, binomial, thin(draw_claims(6000)), weights = w)
  everyone <- draw_claims(6000)
  held_out <- thin(everyone)
  rate <- function(fit, rows, ...) mean(predict(recalibrate(fit, rows, "global", ...), everyone))
  expect_equal(rate(sampled, held_out) / mean(everyone$y), 1, tolerance = 0.15)
  expect_equal(rate(sampled, everyone) / mean(everyone$y), 1, tolerance = 0.15)
  expect_gt(rate(sampled, held_out, sample_weight = 1), 2 * mean(everyone$y))

  balanced <- glm(y ~ x, binomial, draw_claims(500), weights = 1 + 9 * y)
  expect_error(rate(balanced, everyone), "case weights 1 \\+ 9 \\* y.*Pass sample_weight")
})

test_that("a frequency table of other people is accepted, and the fit's own is not", {
  set.seed(1)
  table_of <- function(n) {
    people <- transform(draw_claims(n), x = round(x, 1), age = sample(30, n, TRUE), n = 1)
    aggregate(n ~ x + age + y, people, sum)
  }
  own <- table_of(3000)
  counted <- glm(y ~ x + age, binomial, own, weights = n)
  expect_s3_class(recalibrate(counted, table_of(3000), "global"), "recalibrated")
  expect_error(recalibrate(counted, own[-(1:50), ], "global"), "trained on")
})
