test_that("a report calls the outcome by its name in the formula", {
  path <- tempfile(fileext = ".html")
  page <- function() paste(readLines(path, warn = FALSE), collapse = " ")
  rows <- transform(quakes, day = seq_along(mag))
  fit <- lm(log(stations) ~ mag, rows[1:300, ])
  rec <- recalibrate(fit, rows[301:700, ], "global", time = "day")
  test <- rows[701:1000, ]

  diagnose(rec, test, report = path, unit = "sites")
  expect_match(page(), "Forecasts of stations")
  error <- sqrt(mean((predict(rec, test) - test$stations)^2))
  expect_match(page(), paste(formatC(error, 3, format = "fg", flag = "#"), "sites"), fixed = TRUE)
  diagnose(backtest(rec, test), report = path)
  expect_match(page(), "typical error in stations")

  expect_error(diagnose(fit, test, report = TRUE), "report must be the path")
  expect_error(diagnose(fit, test, report = path, unit = 1), "unit must be one string")
})

test_that("a spell is dated at both ends, and marked in the figures", {
  set.seed(1)
  days <- data.frame(day = as.Date("2024-01-01") + 0:729, yhat = 0)
  forecast <- function(spell) {
    days$y <- rnorm(730) + 5 * (1:730 %in% spell)
    diagnose("yhat", days, response = "y", time = "day")
  }
  recent <- forecast(701:730)
  expect_false(recent$calibrated)
  expect_equal(as.Date(recent$drift), days$day[701])
  expect_null(recent$drift_end)
  past <- forecast(200:350)
  expect_equal(as.Date(c(past$drift, past$drift_end)), days$day[c(200, 350)])
  marks <- ggplot2::layer_data(ggplot2::autoplot(past, "bias"), 2)$xintercept
  expect_equal(marks, as.numeric(as.POSIXct(days$day[c(200, 350)])))
  grDevices::pdf(NULL)
  on.exit(grDevices::dev.off())
  expect_identical(plot(past, along = "time"), past)
  expect_null(forecast(integer())$drift)
})

test_that("a Poisson fit's verdict has its totals in words, and names excess zeros", {
  set.seed(1)
  rows <- data.frame(x = rnorm(4000))
  rows$claims <- rpois(4000, exp(1 + rows$x / 4)) * rbinom(4000, 1, 0.7)
  fit <- glm(claims ~ x, poisson, rows[1:2000, ])
  test <- rows[2001:4000, ]
  totals <- c(round(sum(predict(fit, test, type = "response"))), sum(test$claims))
  totals <- format(totals, big.mark = ",")
  verdict <- diagnose(fit, test)$verdict
  expect_match(verdict, sprintf("Predicted %s claims in total; %s happened", totals[1], totals[2]))
  expect_match(verdict, "too many zeros")
})
