dated <- function(rows) {
  rows$day <- as.Date("2020-01-01") + 50 * rows$size
  rows$wait <- as.difftime(rows$w, units = "days")
  rows
}
rows <- dated(calibration[1:300, ])
later <- dated(new)

test_that("features and a function's columns keep the types that they had in calibration", {
  by_hand <- function(rows) as.numeric(rows$day) / 1e4 + as.numeric(rows$wait)
  models <- list(
    recalibrate(fit, rows, "local", features = c("day", "wait")),
    recalibrate(by_hand, rows, "local", response = "y"),
    recalibrate(lm(y ~ as.numeric(day) + as.numeric(wait), dated(train)), rows, "local")
  )
  in_hours <- as.difftime(24 * later$w, units = "hours")
  for (model in models) {
    days <- list(as.POSIXct(format(later$day), tz = "Asia/Tokyo"), format(later$day))
    for (day in days) {
      other <- replace(later, c("day", "wait"), list(day, in_hours))
      expect_equal(intervals(model, other), intervals(model, later))
    }
    expect_error(predict(model, transform(later, day = 1)), "'day' must be Date")
  }
})

test_that("a time keeps its zone, and a feature may have new levels", {
  timed <- function(rows, zone) transform(rows, at = .POSIXct(1.6e9 + 3600 * size, zone))
  hourly <- lm(y ~ as.numeric(format(at, "%H")), timed(train, "Asia/Tokyo"))
  model <- recalibrate(hourly, timed(rows, "Asia/Tokyo"), "local", features = "group")
  expect_equal(predict(model, timed(new, "UTC")), predict(model, timed(new, "Asia/Tokyo")))
  expect_false(anyNA(predict(model, transform(timed(new, "UTC"), group = "zebra"))))
})
