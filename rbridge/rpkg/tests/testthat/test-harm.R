test_that("expected claims stay in proportion to exposure", {
  set.seed(1)
  rows <- data.frame(x = rnorm(6000), e = runif(6000, 0.02, 1))
  rows$y <- rnbinom(6000, mu = 0.3 * rows$e * exp(0.4 * rows$x), size = 0.5)
  fit <- glm(y ~ x + offset(log(e)), poisson, rows[1:3000, ])
  rec <- recalibrate(fit, rows[3001:6000, ])
  rate <- function(e) sum(predict(rec, data.frame(x = qnorm(ppoints(200)), e = e))) / e
  expect_equal(rate(0.1) / rate(1), 1, tolerance = 0.02)
})

test_that("a rare level keeps a forecast that was right", {
  set.seed(2)
  draw <- function(n, rare) {
    rows <- data.frame(x = rnorm(n), kind = rep(c("rare", "usual"), c(rare, n - rare)))
    rows$y <- rows$x + ifelse(rows$kind == "rare", rnorm(n), rnorm(n, 0.8, 0.4))
    rows[sample(n), ]
  }
  base <- function(rows) distribution("normal", mean = rows$x, sd = 1)
  rec <- recalibrate(base, draw(600, 20), response = "y", features = c("x", "kind"))
  new <- draw(2000, 2000)
  expect_gt(coverage(new$y, predict_dist(rec, new)), 0.92)
})

test_that("familiarity shows rows outside the calibration range", {
  fit <- lm(stations ~ mag, quakes[1:400, ])
  rec <- recalibrate(fit, quakes[401:900, ])
  expect_gt(mean(familiarity(rec, quakes[901:1000, ]) > 0.9), 0.95)
  found <- familiarity(rec, data.frame(mag = c(4.5, NA, 9), row.names = c("a", "b", "c")))
  expect_equal(found, c(a = 1, b = NA, c = 0), tolerance = 0.01)
})
