labelled <- function(rows) {
  rows$site <- ifelse(rows$x > 3, "far", "near")
  rows$unit <- factor(rep_len(1:100, nrow(rows)))
  rows$day <- as.Date("2020-01-01") + rep_len(1:200, nrow(rows))
  rows
}
past <- labelled(calibration)
later <- labelled(test)

test_that("each stratum gets the guarantee of its own rows, after saveRDS too", {
  file <- tempfile()
  saveRDS(global(past, guarantee = TRUE, strata = "site"), file)
  by_site <- readRDS(file)
  for (site in c("far", "near")) {
    rows <- head(later[later$site == site, ])
    alone <- global(past[past$site == site, ], guarantee = TRUE)
    expect_equal(intervals(by_site, rows)[, -1], intervals(alone, rows)[, -1])
    expect_equal(intervals(by_site, rows, strata = factor(site)), intervals(by_site, rows))
  }
  expect_identical(unname(intervals(by_site, transform(new, site = "new"))[1, -1]), c(-Inf, Inf))
  expect_error(predict(by_site, new), "missing the column 'site'")
  expect_error(predict(rec, later, strata = "site"), "strata has no use")
})

test_that("new rows need their time but not their group", {
  by_name <- global(past, groups = "unit", time = "day")
  expect_output(print(by_name), "Found: +100 series; 200 times")
  by_value <- global(past, groups = as.character(past$unit), time = as.POSIXlt(past$day))
  rows <- later[1:3, c("x", "group", "day")]
  expect_equal(intervals(by_value, rows, time = as.POSIXct(rows$day)), intervals(by_name, rows))
  expect_error(predict(by_value, rows), "time is needed")
  expect_length(predict(by_value), nrow(past))
  expect_error(global(past, time = format(past$day)), "time must hold numbers, dates")
  expect_error(global(past, groups = 1:3), "groups has 3 values")
})

test_that("NA in a label is NA in a used column", {
  past$unit[2] <- NA
  past$day[5] <- NA
  holed <- global(past, groups = "unit", time = "day")
  whole <- global(past[-c(2, 5), ], groups = "unit", time = "day")
  expect_equal(intervals(holed, later[1:3, ]), intervals(whole, later[1:3, ]))
  expect_identical(which(is.na(predict(holed, past[1:6, ]))), c(r2 = 2L, r5 = 5L))
  expect_error(global(past, groups = "unit", na.action = na.fail), "missing values")
})

test_that("side gives one limit", {
  upper <- intervals(rec, level = 0.9, side = "upper")
  expect_equal(upper[, "upr"], intervals(rec, level = 0.8)[, "upr"])
  expect_equal(unname(upper[, "lwr"]), quantiles(predict_dist(rec, new), 0)[, 1])
  expect_error(predict(rec, new, side = "upper"), "side needs interval")
})

test_that("summary and compare allow for the model's own groups and time", {
  by_unit <- global(past, groups = "unit")
  set.seed(1)
  later$y <- later$y + rnorm(100, sd = 3)[later$unit]
  later$x[3] <- NA
  later$unit[8] <- NA
  error_of <- function(dist, ...) compare(later$y, list(model = dist), ...)$mse_se
  unlabelled <- predict_dist(by_unit, later[c("x", "group")])
  clustered <- error_of(predict_dist(by_unit, later))
  expect_equal(clustered, error_of(unlabelled, clusters = later$unit))
  expect_gt(clustered, 2 * error_of(unlabelled, clusters = seq_along(later$y)))

  own <- summary(by_unit, later)
  expect_match(own$verdict, "100 clusters")
  expect_equal(own, summary(by_unit, later[c("x", "group", "y")], clusters = later$unit))
  expect_match(summary(by_unit)$verdict, "100 clusters")
  by_day <- global(past, time = past$day)
  expect_match(summary(by_day, later, time = "day")$verdict, "200 times")
  expect_match(summary(rec, later, time = "day")$verdict, "200 times")
})
