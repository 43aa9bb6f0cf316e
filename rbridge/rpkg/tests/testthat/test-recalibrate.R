test_that("the default repairs coverage where the fit's is wrong", {
  auto <- recalibrate(fit, newdata = calibration)
  for (part in split(test, test$x > 3)) {
    expect_equal(coverage(part$y, predict_dist(auto, part)), 0.95, tolerance = 0.03)
    expect_gt(abs(coverage(part$y, predict_dist(fit, part)) - 0.95), 0.035)
  }
})

test_that("results are plain, keep row names, and agree with each other", {
  table <- intervals(rec, level = 0.8)
  expect_identical(dimnames(table), list(c("r9", "r4", "r7"), c("fit", "lwr", "upr")))
  expect_identical(predict(rec, new), table[, "fit"])
  ends <- predict(rec, new, type = "quantile", probs = c(0.1, 0.9))
  expect_identical(colnames(ends), c("10%", "90%"))
  expect_equal(unname(ends), unname(table[, -1]))
  cdf <- function(at) predict(rec, new, type = "probability", at = at)
  expect_equal(cdf(ends[, 2]), c(r9 = 0.9, r4 = 0.9, r7 = 0.9))
  slope <- (cdf(new$y + 1e-6) - cdf(new$y - 1e-6)) / 2e-6
  expect_equal(predict(rec, new, type = "density", at = new$y), slope, tolerance = 1e-5)
  expect_equal(intervals(rec, new[2, ], level = 0.8), table[2, , drop = FALSE])
  expect_identical(dim(intervals(rec, new[0, ])), c(0L, 3L))
  expect_output(print(rec), "local, fraction = 0.1.*x, group.*1,500")
})

test_that("rows with NA are dropped in calibration and give NA in prediction", {
  holed <- rbind(calibration, transform(new, x = c(NA, 2, 2), y = c(1, NA, NA)))
  holed$amount <- NA
  same <- recalibrate(fit, holed, "local", fraction = 0.1)
  expect_equal(intervals(same), intervals(rec))
  expect_output(print(same), "3 observations deleted")
  expect_error(recalibrate(fit, holed, na.action = na.fail), "missing values")

  new$group[2] <- NA
  expected <- intervals(rec)
  expected[2, ] <- NA
  expect_equal(intervals(rec, new), expected)
  expect_identical(predict(rec, new[2, ]), c(r4 = NA_real_))
})

test_that("a logical NA is missing, not TRUE", {
  flag <- function(rows) transform(rows, high = x > 3)
  flagged <- recalibrate(lm(y ~ high, flag(train)), flag(calibration), "local")
  expect_identical(is.na(unname(predict(flagged, data.frame(high = c(TRUE, NA))))), c(FALSE, TRUE))
  expect_error(recalibrate(fit, calibration, "local", smooth = NA), "smooth must be a single")
})

test_that("options reach the method", {
  by_count <- recalibrate(fit, calibration, "local", n_neighbors = 150, random_state = 1)
  expect_equal(intervals(by_count), intervals(rec))
  expect_error(recalibrate(fit, calibration, "local", n_neighbors = 20.5), "whole number")
  expect_error(recalibrate(fit, calibration, "global", radius = 1), "no option 'radius'")

  few <- recalibrate(fit, calibration[1:5, ], "global", guarantee = TRUE)
  expect_identical(unname(intervals(few)[1, -1]), c(-Inf, Inf))
  floored <- recalibrate(fit, transform(calibration, y = pmax(y, 6)), "global")
  expect_equal(min(intervals(floored, test)), 6)
  capped <- recalibrate(fit, transform(calibration, y = pmin(y, 12)), "global", bounds = c(NA, 12))
  expect_equal(max(intervals(capped, test)), 12)
})

test_that("positive amounts stay positive under lm, also after saving", {
  set.seed(1)
  sales <- data.frame(x = rnorm(900))
  sales$y <- rlnorm(900, 2 + sales$x, 0.5)
  rec <- recalibrate(lm(y ~ x, sales[1:400, ]), sales[401:900, ], "global")
  expect_output(print(rec), "Family: +student_t.*Bounds: +0, Inf")
  expect_gt(min(intervals(unserialize(serialize(rec, NULL)), data.frame(x = -3:3))), 0)
})

test_that("a beta distribution is R's own", {
  dist <- distribution("beta", mean = 0.2, precision = 10)
  expect_equal(unname(predict(dist, type = "probability", at = 0.3)), pbeta(0.3, 2, 8))
})

test_that("features and weights choose what counts", {
  by_x <- recalibrate(fit, calibration, "local", features = "x", fraction = 0.1, bounds = NULL)
  width <- intervals(by_x, data.frame(x = 2, group = c("a", "c"))) %*% c(0, -1, 1)
  expect_equal(width[[1]], width[[2]], tolerance = 0.01)
  expect_error(recalibrate(fit, calibration, features = "y"), "must not hold the response")

  low <- calibration$x < 3
  expect_equal(
    intervals(recalibrate(fit, calibration, "global", sample_weight = low)),
    intervals(recalibrate(fit, calibration[low, ], "global"))
  )
})

test_that("set.seed governs draws", {
  draw <- function(seed) {
    set.seed(seed)
    simulate(rec, 4000, newdata = new)
  }
  draws <- draw(1)
  expect_identical(draws, draw(1))
  expect_false(identical(draws$sim_1, draw(2)$sim_1))
  expect_equal(rowMeans(draws), predict(rec, new), tolerance = 0.02)
  expect_identical(simulate(rec, seed = 3, newdata = new), simulate(rec, seed = 3, newdata = new))
})

test_that("any model comes in as parameters or draws", {
  by_family <- function(rows) {
    mean <- predict(fit, rows, se.fit = TRUE)
    scale <- sqrt(mean$se.fit^2 + sigma(fit)^2)
    distribution("student_t", loc = mean$fit, scale = scale, df = mean$df)
  }
  local <- function(model) {
    recalibrate(model, calibration, "local", response = "y", fraction = 0.1)
  }
  expect_equal(intervals(local(by_family)), intervals(rec))

  narrow <- function(rows) outer(predict(fit, rows), qnorm(ppoints(50), sd = 0.5), "+")
  by_draws <- local(function(rows) distribution("empirical", samples = narrow(rows)))
  expect_equal(coverage(test$y, predict_dist(by_draws, test)), 0.95, tolerance = 0.02)
  expect_length(predict(by_draws, new[1, ]), 1)
  expect_error(local(function(rows) distribution("empirical", samples = t(narrow(rows)))), "t\\(")
  expect_error(local(function(rows) rows$group), "a number for each row")
  expect_error(distribution("gamma", mean = 1, rate = 2), "takes mean, shape")
})
