# Groups of 10 rows, whose errors have variance 2 and correlation 0.5.
in_groups <- function(count, seed) {
  set.seed(seed)
  rows <- data.frame(unit = rep(seq_len(count), each = 10), x = runif(10 * count))
  transform(rows, y = rows$x + rnorm(count)[rows$unit] + rnorm(10 * count))
}
truth <- function(rows) distribution("normal", mean = rows$x, sd = sqrt(2))
grouped <- recalibrate(truth, in_groups(300, 1), "global", response = "y", groups = "unit")
rows <- in_groups(12, 2)

test_that("totals and draws keep the dependence within a group", {
  totals <- predict_total(grouped, rows[120:1, ], by = "unit")
  expect_named(totals, as.character(1:12))
  expect_equal(mean(totals), c(tapply(predict(grouped, rows), rows$unit, sum)))
  sd <- (quantile(totals, pnorm(1)) - quantile(totals, pnorm(-1))) / 2
  expect_equal(mean(sd), sqrt(110), tolerance = 0.1)
  expect_identical(quantile(unserialize(serialize(totals, NULL))), quantile(totals))
  expect_equal(mean(predict_total(grouped, rows)), c(total = sum(mean(totals))))

  draws <- t(simulate(grouped, 4000, seed = 1, new_data = rows))
  expect_equal(cor(draws[, 1], draws[, 2]), 0.5, tolerance = 0.15)
  expect_lt(abs(cor(draws[, 1], draws[, 11])), 0.06)
})

test_that("totals follow a factor's order, and are NA where a row is", {
  rows$x[c(3, 21:30)] <- NA
  by <- factor(rows$unit, 13:1)
  totals <- predict_total(grouped, rows, by)
  expect_named(totals, as.character(12:1))
  expect_identical(names(which(is.na(totals))), c("3", "1"))
  expect_equal(mean(totals), c(tapply(predict(grouped, rows), droplevels(by), sum)))
  expect_identical(which(is.na(simulate(grouped, newdata = rows)$sim_1)), c(3L, 21:30))
})

test_that("totals refuse what they cannot sum", {
  expect_error(predict_total(grouped, rows["x"]), "missing the column 'unit'")
  expect_error(predict_total(grouped, rows, by = replace(rows$unit, 1, NA)), "by must be known")
  expect_error(predict_total(grouped, rows[0, ]), "at least one row")
  expect_error(predict_total(rec, new, groups = "group"), "groups has no use")
})

test_that("totals go by several columns, in their sorted order", {
  rows$half <- ifelse(rows$unit > 6, "late", "early")
  rows$side <- rep(c(10, 9), 60)
  totals <- predict_total(grouped, rows, by = c("half", "side"))
  expect_named(totals, c("early/9", "early/10", "late/9", "late/10"))
  expected <- tapply(predict(grouped, rows), rows[c("side", "half")], sum)
  expect_equal(unname(mean(totals)), c(expected))
  expect_identical(mean(predict_total(grouped, rows, by = rows[c("half", "side")])), mean(totals))
  expect_error(predict_total(grouped, rows, by = c("half", "site")), "missing the column 'site'")
  expect_error(predict_total(grouped, rows, by = character()), "at least one column")
})

test_that("an id that the model does not use is found, and totals allow for it", {
  past <- in_groups(200, 3)
  past <- transform(past, unit = paste0("p", past$unit))[sample(2000), ]
  for (fit in list(lm(y ~ x, in_groups(200, 4)), lm(y ~ 1, in_groups(200, 4)))) {
    found <- recalibrate(fit, past)
    expect_output(print(found), "200 units in the column 'unit'; worth [0-9]+ independent rows")
  }
  totals <- predict_total(recalibrate(truth, past, response = "y"), rows[sample(120), ], "unit")
  sd <- (quantile(totals, pnorm(1)) - quantile(totals, pnorm(-1))) / 2
  expect_equal(mean(sd), sqrt(110), tolerance = 0.15)
})
