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
  expect_error(predict(model, last), "missing the column 'made'")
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
