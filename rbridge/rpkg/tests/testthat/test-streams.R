# Two shops over 400 days. From day 330 on, the sales of "b" are 4 higher.
set.seed(4)
sales <- expand.grid(shop = c("a", "b"), day = as.Date("2024-01-01") + 0:399)
sales$x <- runif(nrow(sales), 1, 5)
age <- as.numeric(sales$day - sales$day[[1]])
sales$y <- 2 * sales$x + rnorm(nrow(sales)) + 4 * (sales$shop == "b" & age >= 330)
line <- lm(y ~ x, sales[age < 100, ])
past <- sales[age >= 100 & age < 300, ]
later <- sales[age >= 300 & age < 399, ]
last <- sales[age == 399, ]
stream <- recalibrate(line, past, "global", groups = "shop", time = "day")
reread <- function(object) unserialize(serialize(object, NULL))

test_that("an update follows each series, and leaves the old object as it was", {
  before <- intervals(stream, last)
  updated <- update(stream, later)
  expect_identical(intervals(stream, last), before)
  expect_identical(intervals(reread(stream), last), before)
  shifts <- unname(predict(updated, last) - 2 * last$x)
  expect_lt(max(abs(shifts - c(0, 4))), 0.8)
  expect_equal(intervals(updated, last[-1], groups = c("a", "b")), intervals(updated, last))
  unnamed <- transform(last, shop = "new")
  expect_equal(intervals(updated, last[-1]), intervals(updated, unnamed))
  expect_output(print(updated), "Updated: +198 rows")
  expect_identical(nobs(updated), 598L)
})

test_that("a backtest equals forecasting and updating day by day, across saveRDS too", {
  days <- split(later, later$day)[1:60]
  model <- stream
  by_hand <- NULL
  for (day in seq_along(days)) {
    by_hand <- rbind(by_hand, intervals(model, days[[day]]))
    model <- update(model, days[[day]])
    if (day %in% c(3, 26, 55)) model <- reread(model)
  }
  forecasts <- backtest(stream, later[1:120, ])
  expect_equal(predict(forecasts, interval = "prediction"), by_hand)
  expect_identical(mean(reread(forecasts)), mean(forecasts))
  expect_identical(intervals(reread(model), last), intervals(model, last))
})

test_that("outcomes that recur beyond an inferred bound remove it from the new object only", {
  floored <- recalibrate(line, transform(past, y = pmax(y, 4)), "global", time = "day")
  low <- transform(last, x = 1)
  opened <- reread(update(floored, transform(later[1:2, ], y = c(1, 2))))
  expect_equal(min(intervals(floored, low)), 4)
  expect_lt(min(intervals(opened, low)), 4)
})

test_that("rows with NA are left out, and wrong rows are refused", {
  holed <- transform(later[1:6, ], y = replace(y, 2, NA))
  expect_identical(unname(is.na(backtest(stream, holed))), 1:6 == 2)
  expect_equal(predict(update(stream, holed), last), predict(update(stream, holed[-2, ]), last))
  expect_error(update(stream, holed, na.action = na.fail), "missing values")
  twice <- update(update(stream, holed), holed)
  expect_identical(intervals(twice, last), intervals(update(stream, holed), last))
  expect_error(update(stream, later[-1]), "missing the column 'shop'")
  expect_error(update(stream, later, time = as.numeric(later$day)), "dates or numbers throughout")
  expect_error(predict(stream, last, time = 2e4), "dates or numbers throughout")
  expect_error(update(stream), "newdata is needed")
  expect_error(update(rec, test), "recalibrated with time")
  expect_error(backtest(fit, test), "must come from recalibrate")
})

test_that("a forecast uses only the outcomes up to its cutoff", {
  ahead <- function(rows) transform(rows, made = day - 5)
  model <- recalibrate(line, ahead(past), "global", time = "day", cutoff = "made")
  rows <- ahead(later[1:40, ])
  shocked <- transform(rows, y = y + 10 * (day == day[[11]]))
  moved <- mean(backtest(model, shocked)) != mean(backtest(model, rows))
  expect_identical(min(rows$day[moved]), rows$day[[11]] + 5)
  expect_identical(predict(model, last), predict(model, transform(last, made = max(past$day))))
  expect_error(update(model, last), "cutoff is needed")
  expect_error(predict(stream, rows, cutoff = "made"), "cutoff has no use")
})

test_that("a diagnosis dates the drift, and a backtest knows its own rows", {
  own <- diagnose(line, transform(later, y = y + 4 * (shop == "a" & day >= "2024-11-26")),
    time = "day"
  )
  expect_match(own$verdict, "drift.*2024-11")
  bias <- ggplot2::autoplot(own, "bias")$data
  expect_lt(max(bias$y[bias$x < "2024-11-20"]), 1)
  expect_gt(min(bias$y[bias$x > "2024-12-05"]), 2)
  pdf(NULL)
  on.exit(dev.off())
  expect_identical(plot(own, along = "time"), own)

  forecasts <- backtest(stream, later)
  judged <- diagnose(forecasts)
  expect_match(judged$verdict, "99 times")
  expect_equal(judged, diagnose(forecasts, later, response = "y", features = "x"))
  expect_identical(diagnose(forecasts[1:100])$nobs, 100L)
})

test_that("a stream that was saved in format 2 follows new outcomes, and saves again", {
  model <- readRDS(testthat::test_path("version_2", "stream.rds"))$object
  set.seed(2)
  rows <- expand.grid(site = letters[1:10], day = 35:65)
  rows$x <- runif(nrow(rows), 1, 5)
  rows$y <- rows$x^2 + as.integer(rows$site) / 3 + rnorm(nrow(rows), 20, rows$x / 2)
  final <- rows[rows$day == 65, ]
  expect_gt(mean(final$y - predict(model, final)), 15)
  updated <- update(model, rows[rows$day < 65, ])
  expect_lt(abs(mean(final$y - predict(updated, final))), 3)
  expect_identical(intervals(reread(updated), final), intervals(updated, final))
})

test_that("a revised outcome replaces the old one", {
  day <- later[1:2, ]
  revised <- update(update(stream, transform(day, y = 100 * y)), day)
  expect_identical(intervals(revised, last), intervals(update(stream, day), last))
})

test_that("a retrained base loses the old one's bias, and the old object stays", {
  old <- recalibrate(function(rows) predict(line, rows) - 10, past, "global",
    response = "y", time = "day", groups = "shop"
  )
  new <- reread(retrained(old, function(rows) predict(line, rows)))
  first <- intervals(new, later[1:2, ])
  expect_true(all(first[, "lwr"] < 2 * later$x[1:2] - 2 & 2 * later$x[1:2] + 2 < first[, "upr"]))
  soon <- intervals(update(new, later[1:40, ]), later[41:42, ])
  expect_lt(max(soon[, "upr"] - soon[, "lwr"]), 1.6 * 3.92)
  expect_lt(max(abs(predict(old, later[1:2, ]) - 2 * later$x[1:2])), 1)

  refitted <- retrained(recalibrate(line, past, time = "day"), lm(y ~ x + shop, past))
  expect_gt(coverage(later$y[1:60], backtest(refitted, later[1:60, ])), 0.85)
  expect_error(retrained(stream, lm(x ~ y, past)), "same response")
  expect_error(retrained(rec, line), "recalibrated with time")
})

test_that("printing gives the forward gain and the last outcome", {
  expect_output(print(update(stream, later)), "forward gain of .*last outcome at 2025-02-02")
})

test_that("fable's tables go in as they are, and its future forecasts need no cutoffs", {
  set.seed(1)
  walks <- expand.grid(step = 0:47, shop = letters[1:12])
  walks$month <- tsibble::yearmonth("2020 Jan") + walks$step
  walks$sales <- 100 + stats::ave(rnorm(nrow(walks)), walks$shop, FUN = cumsum)
  series <- tsibble::as_tsibble(walks, key = "shop", index = "month")
  # Noise in the first months makes the model's own intervals about twice too wide.
  series$sales <- series$sales + 6 * (-1)^series$step * (series$step < 2)
  naive <- function(rows) fabletools::model(rows, fable::NAIVE(sales))
  forecasts <- function(rows) fabletools::forecast(naive(rows), h = 4)
  windows <- forecasts(tsibble::stretch_tsibble(series, .init = 20, .step = 4))
  windows$cutoff <- windows$month - rep_len(1:4, nrow(windows))
  actual <- data.frame(shop = series$shop, month = series$month, actual = series$sales)
  table <- dplyr::inner_join(tibble::as_tibble(windows), actual, by = c("shop", "month"))

  model <- recalibrate("sales", table, response = "actual", time = "month", groups = "shop")
  future <- forecasts(series)
  ratio <- function(dist) {
    ends <- predict(dist, interval = "prediction")
    tapply(ends[, "upr"] - ends[, "lwr"], future$month, mean) / (3.92 * sqrt(1:4))
  }
  expect_gt(min(ratio(distribution(future$sales))), 1.8)
  expect_lt(max(abs(ratio(predict_dist(model, future)) - 1)), 0.25)

  by_function <- recalibrate(function(rows) distribution(rows$sales), table,
    response = "actual", time = "month", groups = "shop"
  )
  expect_equal(predict(by_function, future), predict(model, future))
  ignored <- recalibrate("sales", table, response = "actual", time = "month", cutoff = FALSE)
  expect_null(ignored$labels$cutoff)
  table$sales[3] <- NA
  without_one <- recalibrate("sales", table, "global", response = "actual")
  expect_identical(nobs(without_one), nrow(table) - 1L)
  expect_error(recalibrate(naive(series), table, response = "actual"), "table of its past")
})

test_that("a model of one series is refused, with what to pass instead", {
  for (fit in list(stats::arima(Nile, c(1, 0, 0)), stats::HoltWinters(co2))) {
    expect_error(recalibrate(fit, past, response = "y"), "table of its past forecasts")
  }
})
