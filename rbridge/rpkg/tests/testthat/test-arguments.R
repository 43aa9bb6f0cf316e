test_that("new_data is newdata, and probs asks for quantiles", {
  expect_identical(predict(rec, new_data = new), predict(rec, new))
  expect_identical(predict(rec, new, probs = 0.9), predict(rec, new, "quantile", probs = 0.9))
  expect_identical(mean(predict_dist(fit, new_data = new)), mean(predict_dist(fit, new)))
  expect_equal(predict(recalibrate(fit, new_data = calibration, method = "global"), new),
    predict(global(calibration), new)
  )
  expect_error(predict(rec, new, new_data = new), "not both")
})

test_that("every function refuses an argument that it does not know", {
  on_model <- list(
    predict, predict_dist, predict_quantiles, predict_total, simulate, summary, diagnose, plot,
    fitted, residuals, nobs, generics::augment, generics::tidy, generics::glance, ggplot2::autoplot
  )
  for (call in on_model) {
    expect_error(call(rec, data = test), "'data'")
    expect_error(call(rec, offset = "w"), "'offset'")
    expect_error(call(rec, newdata = test, typo = 1), "'typo'")
  }
  dist <- predict_dist(rec, new)
  for (call in list(predict, simulate, mean, median, quantile, diagnose)) {
    expect_error(call(dist, typo = 1), "'typo'")
  }
  diagnosis <- diagnose(fit, test)
  for (call in list(plot, generics::tidy, generics::glance, ggplot2::autoplot)) {
    expect_error(call(diagnosis, typo = 1), "'typo'")
  }
  stream <- global(calibration[1:100, ], time = "w")
  for (call in list(update, backtest)) expect_error(call(stream, new, typo = 1), "'typo'")
  for (call in list(recalibrate, predict_dist, diagnose)) {
    expect_error(call(fit, test, typo = 1), "'typo'")
  }
  for (object in list(rec, dist, diagnosis)) {
    expect_warning(capture.output(print(object, typo = 1)), "typo")
  }
})

test_that("an argument that the others leave without a use is refused", {
  expect_error(predict(rec, new, level = 0.9), "level needs interval")
  expect_error(predict(rec, new, "response", probs = 0.9), "probs needs type")
  expect_error(intervals(rec, probs = 0.9), "no probs")
  expect_error(predict(rec, new, at = 1), "at is needed")
  expect_error(predict(rec, new, interval = "confidence"), "interval must be one of")
  expect_error(predict(rec, new, groups = "group"), "groups has no use")
  expect_error(predict(rec, new, var_weights = 1, var_weights = 2), "given twice")
  expect_error(generics::glance(rec, level = 0.9), "'level'")
  expect_error(ggplot2::autoplot(rec, type = "pit", along = "x"), "along needs")
})
