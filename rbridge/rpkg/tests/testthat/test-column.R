with_forecasts <- function(rows) transform(rows, yhat = exp(rows$x / 3), other = NA)
table <- with_forecasts(calibration)

test_that("a column of predictions is a model, and its own only feature", {
  column <- recalibrate("yhat", table, "local", response = "amount")
  same <- recalibrate(function(rows) rows$yhat, table, "local", response = "amount")
  rows <- data.frame(yhat = c(2, NA, 4))
  expect_equal(intervals(unserialize(serialize(column, NULL)), rows), intervals(same, rows))
  expect_output(print(column), "the column 'yhat'.*Features: +yhat\n")
  expect_error(predict(column, new), "missing the column 'yhat'")
  expect_error(recalibrate("yhat", table), "response must name")
  expect_error(recalibrate("y", table, response = "y"), "not the response")
  expect_error(recalibrate("group", table, response = "y"), "a number for each row")
  expect_match(diagnose("yhat", table, response = "amount")$verdict, "predicts only a mean")
})

test_that("a point prediction takes a family, which updates and totals keep", {
  counts <- recalibrate("yhat", table, "global",
    response = "count", family = "negative_binomial", time = seq_len(1500)
  )
  rows <- with_forecasts(new)
  counts <- unserialize(serialize(update(counts, rows, time = 1501:1503), NULL))
  expect_match(generics::glance(counts)$family, "negative_binomial")
  expect_true(all(quantile(predict_total(counts, rows, time = 1504:1506)) %% 1 == 0))
  expect_error(global(calibration, family = "gamma"), "describe a point prediction")
  expect_error(global(calibration, family = poisson), "family must be a single value")
})

test_that("a column of probabilities takes trials", {
  rows <- transform(calibration, chance = plogis(x - 3))
  wins <- recalibrate("chance", rows, "global",
    response = "wins", family = "binomial", trials = "size"
  )
  new <- data.frame(chance = 0.5, size = c(4, 10))
  expect_equal(unname(predict(wins, new)), c(2, 5), tolerance = 0.05)
  expect_equal(unname(predict(wins, new, type = "probability", at = new$size)), c(1, 1))
})
