# Files that each release saved, with the forecasts that they gave then.
read_saved <- function(name, folder = "version_1") {
  readRDS(testthat::test_path(folder, paste0(name, ".rds")))
}

# Each row's numbers must agree to 1 part in 100,000 of the range of that row's forecast.
expect_as_saved <- function(dist, saved) {
  found <- cbind(
    predict(dist, type = "quantile", probs = saved$probs),
    predict(dist, interval = "prediction", level = 0.9)
  )
  expected <- cbind(saved$quantiles, saved$intervals)
  range <- saved$quantiles[, "99%"] - saved$quantiles[, "1%"]
  testthat::expect_identical(is.na(found), is.na(expected))
  testthat::expect_lte(max(abs(found - expected) - 1e-5 * range, na.rm = TRUE), 0)
}

for (name in c("auto", "local", "guaranteed", "counts", "log", "by_hand")) {
  test_that(paste("a saved model keeps its forecasts and its methods:", name), {
    saved <- read_saved(name)
    model <- saved$object
    expect_as_saved(predict_dist(model, saved$new), saved)
    expect_output(print(model), paste0("Method: +", model$method, ".*Rows: +300"))
    expect_output(print(summary(model)), "Before recalibration")
    expect_setequal(summary(model, saved$new)$coverage$forecast, c("before", "after"))

    draws <- simulate(model, nsim = 200, seed = 1, newdata = saved$new)
    expect_equal(rowMeans(draws), saved$intervals[, "fit"], tolerance = 0.05)
  })
}

test_that("a saved model keeps its bounds", {
  expect_output(print(read_saved("guaranteed")$object), "Bounds: +-Inf, 20")
})

test_that("a saved distribution keeps its forecasts and its methods", {
  saved <- read_saved("dist")
  expect_as_saved(saved$object, saved)
  expect_output(print(saved$object), "60 rows: student_t, recalibrated")
  draws <- simulate(saved$object, nsim = 200, seed = 1)
  expect_equal(rowMeans(draws), saved$intervals[, "fit"], tolerance = 0.05)
})

test_that("a saved model of dependent rows keeps its forecasts", {
  saved <- read_saved("groups", "version_2")
  expect_as_saved(predict_dist(saved$object, saved$new), saved)
})

test_that("a saved stream, whose rows are replayed, forecasts about as it did", {
  saved <- read_saved("stream", "version_2")
  found <- predict(saved$object, saved$new, interval = "prediction", level = 0.9)
  width <- saved$intervals[, "upr"] - saved$intervals[, "lwr"]
  expect_lt(mean(abs(found - saved$intervals) / width), 0.1)
})

for (name in c("poisson", "binomial", "smooth", "gamm")) {
  test_that(paste("a saved model is read as it was when it was saved:", name), {
    saved <- read_saved(name, "readings_0.2.0")
    expect_as_saved(predict_dist(saved$object, saved$new), saved)
  })
}
