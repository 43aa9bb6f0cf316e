test_that("augment adds tidymodels' columns to the rows", {
  new$x[2] <- NA
  table <- generics::augment(rec, new_data = new, level = 0.8)
  expect_s3_class(table, "tbl_df")
  expect_named(table, c(names(new), ".pred", ".pred_lower", ".pred_upper"))
  expect_equal(unname(as.matrix(table[-seq_along(new)])), unname(intervals(rec, new, level = 0.8)))
  own <- generics::augment(rec)
  expect_equal(own$.outcome, calibration$y)
  expect_equal(own$.pred, unname(fitted(rec)))
})

test_that("tidy gives the faults, and glance one row", {
  faults <- generics::tidy(rec)
  expect_true(any(startsWith(faults$where, "x above") & grepl("too narrow", faults$fault)))
  expect_false(generics::glance(summary(rec))$calibrated)
  expect_equal(
    generics::glance(rec),
    tibble::tibble(method = "local", family = "student_t", nobs = 1500L)
  )
  expect_equal(generics::glance(rec, test)$crps, mean(crps(test$y, predict_dist(rec, test))))
})

test_that("autoplot draws the diagnosis's tables", {
  diagnosis <- diagnose(rec, new_data = test)
  lines <- function(...) sort(ggplot2::layer_data(ggplot2::autoplot(...), 2)$y)
  along <- function(name) sort(diagnosis$coverage$coverage[diagnosis$coverage$along == name])
  expect_equal(lines(rec, test, along = "x"), along("x"))
  expect_equal(lines(diagnosis, along = "group"), along("group"))
  expect_equal(lines(diagnosis, "curve"), sort(diagnosis$calibration_curve$observed))
  expect_setequal(lines(diagnosis, "pit"), diagnosis$pit_histogram$density)
})

test_that("residuals are normal scores, and follow na.action", {
  expect_equal(residuals(rec, new), qnorm(predict(rec, new, "probability", at = new$y)))
  holed <- transform(calibration[1:200, ], y = replace(y, 2, NA))
  expect_named(residuals(global(holed)), row.names(holed)[-2])
  expect_identical(which(is.na(fitted(global(holed, na.action = na.exclude)))), c(r2 = 2L))
})

test_that("a fit is diagnosed as it is", {
  wrong <- diagnose(fit, test)
  expect_false(wrong$calibrated)
  bins <- subset(wrong$coverage, along == "x")
  expect_equal(weighted.mean(bins$coverage, bins$rows), coverage(test$y, predict_dist(fit, test)))
  right <- diagnose(glm(amount ~ x, Gamma("log"), calibration), test)
  expect_true(right$calibrated)
  expect_identical(right$findings, wrong$findings[0, ])
  expect_match(diagnose(fit, train)$verdict, "trained on these rows")
  expect_match(diagnose(fit, test, clusters = rep(1:50, 30))$verdict, "50 clusters")
  expect_error(diagnose("x", response = "y"), "newdata is needed")
})
