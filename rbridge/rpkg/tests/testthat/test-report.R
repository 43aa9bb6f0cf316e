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
