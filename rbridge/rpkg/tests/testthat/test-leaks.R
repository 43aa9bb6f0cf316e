normal <- function(mean) distribution("normal", mean = mean, sd = 2)

test_that("a function's features are the columns that it reads", {
  rows <- transform(calibration, price = exp(y), note = NA, rare = seq_along(y) == 3)
  rows$w[c(TRUE, FALSE)] <- NA
  rows$x[1] <- NA
  model <- recalibrate(function(new) normal(predict(fit, new)), rows, "local", response = "y")
  expect_output(print(model), "Features: +x, group\n.*1,499")
  expect_identical(predict(model, rows[2:5, ]), predict(model, rows[2:5, c("group", "x")]))
  expect_identical(which(is.na(predict(model, rows))), c(r1 = 1L))

  expect_identical(features_of(function(new) normal(new[[3]]), rows), "w")
  expect_identical(features_of(function(new) normal(new$x + new$rare), rows), c("x", "rare"))
  expect_identical(features_of(function(new) normal(0), rows), character())
  expect_identical(features_of(function(new) normal(new$x), groups = "size"), "x")
  expect_error(features_of(function(new) stop("my own error")), "^my own error$")
})

test_that("a random function is searched without moving the random stream", {
  draws <- function(new) {
    noise <- matrix(rnorm(20 * nrow(new)), ncol = 20)
    distribution("empirical", samples = new$x + new$w / 100 + noise)
  }
  set.seed(1)
  expect_identical(features_of(draws), c("x", "w"))
  after_search <- runif(1)
  set.seed(1)
  features_of(draws, features = "x")
  expect_identical(runif(1), after_search)
})

test_that("weights and offsets that read the outcome are refused", {
  weighted <- lm(amount ~ x, train, weights = 1 / amount^2)
  expect_error(recalibrate(weighted, calibration), "1/amount\\^2, which reads the outcome")
  expect_error(predict_dist(weighted, new), "Pass var_weights =")
  given <- predict_dist(weighted, new, var_weights = 1 / predict(weighted, new)^2)
  expect_equal(predict(given), predict(weighted, new))

  train$inverse <- 1 / train$y^2
  expect_error(predict_dist(lm(y ~ x, train, weights = inverse), train), "reads the outcome")
  expect_error(predict_dist(lm(y ~ x, train, offset = y / 2), new), "Pass offset =")
  expect_error(predict_dist(lm(y ~ x + offset(y / 2), train), new), "reads the outcome")

  rate <- glm(wins / size ~ x + offset(log(size) / 10), binomial, train, weights = size)
  expect_equal(predict(predict_dist(rate, new)), predict(rate, new, type = "response") * new$size)
})

test_that("a term or a function that reads the outcome is refused", {
  expect_error(predict_dist(lm(y ~ x + I(y > 8), train), new), "I\\(y > 8\\) reads the outcome")
  peek <- function(rows) rows$x + rows$y / 10
  expect_error(features_of(peek), "reads the outcome, 'y'")
  expect_error(features_of(peek, features = "x"), "reads the outcome, 'y'")
})
