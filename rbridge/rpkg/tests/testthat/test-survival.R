Surv <- survival::Surv # nolint: object_name_linter.
strata <- survival::strata

followed <- function(rows) {
  limit <- 2 * rows$w
  ward <- ifelse(rows$size > 7, 10, 8)
  cbind(rows, days = pmin(rows$amount, limit), died = rows$amount <= limit, ward = ward)
}
early <- followed(train)
later <- followed(calibration)
new <- followed(test)
times <- sort(early$days[early$died])[c(20, 100, 200)]

test_that("survreg gives its own curve", {
  for (law in c("weibull", "exponential", "lognormal", "loglogistic", "gaussian")) {
    fit <- survival::survreg(Surv(days, died) ~ poly(x, 2) + group, early, dist = law)
    centre <- predict(fit, new[1:5, ], type = "lp")
    own <- sapply(times, function(t) 1 - survival::psurvreg(t, centre, fit$scale, law))
    expect_equal(predict_survival(fit, new[1:5, ], times), own, ignore_attr = TRUE)
  }
  expect_error(recalibrate(fit, early), "trained on")
})

test_that("coxph gives its own curve, with strata too, and keeps it once its data are gone", {
  for (formula in c(
    Surv(days, died) ~ x * group,
    Surv(days, died) ~ x + strata(group),
    Surv(days, died) ~ x + strata(ward, group),
    Surv(days, died) ~ x + strata(ward) + strata(group)
  )) {
    data <- early
    fit <- survival::coxph(formula, data)
    curve <- function(row) summary(survival::survfit(fit, new[row, ]), times, extend = TRUE)$surv
    own <- t(sapply(1:6, curve))
    expect_lt(max(abs(predict_survival(fit, new[1:6, ], times) - own)), 1e-4)
    expect_error(recalibrate(fit, early), "trained on")
    rec <- recalibrate(fit, later, "global")
    whole <- predict_survival(rec, new[1:6, ], times)
    rm(data)
    loaded <- unserialize(serialize(rec, NULL))
    expect_equal(predict_survival(loaded, new[2, ], times), whole[2, , drop = FALSE])
  }
  expect_output(print(predict_dist(rec, new)), "median")
  expect_error(predict(rec, new), "predict_survival")
})

test_that("flexsurv gives its own curve and mean", {
  fits <- list(
    flexsurv::flexsurvreg(Surv(days, died) ~ x + shape(group), data = early, dist = "gamma"),
    flexsurv::flexsurvspline(Surv(days, died) ~ x + group, data = early, k = 1),
    flexsurv::flexsurvreg(Surv(days, died) ~ 1, data = early, dist = "weibull")
  )
  rows <- new[c(1:4, 1), ]
  for (fit in fits) {
    own <- function(row, ...) summary(fit, rows[row, ], ci = FALSE, ...)[[1]]$est
    curves <- t(sapply(1:5, own, t = times))
    expect_lt(max(abs(predict_survival(fit, rows, times) - curves)), 1e-3)
    expect_equal(mean(predict_dist(fit, rows))[[2]], own(2, type = "mean"), tolerance = 0.01)
    expect_error(recalibrate(fit, early), "trained on")
  }
  expect_output(print(recalibrate(fits[[1]], later[1:200, ], "global")), "censored")
})

test_that("a survival forest gives its own curve", {
  fit <- ranger::ranger(Surv(days, died) ~ x + group, early, num.trees = 20, num.threads = 1)
  own <- predict(fit, new[1:5, ], num.threads = 1)
  found <- predict_survival(fit, new[1:5, ], own$unique.death.times)
  expect_equal(found, own$survival, tolerance = 1e-3, ignore_attr = TRUE)
  expect_output(print(recalibrate(fit, later, "global")), "censored")
})

test_that("a wrong survival model is diagnosed and corrected", {
  fit <- survival::survreg(Surv(days, died) ~ x, early, dist = "exponential")
  later$days[[1]] <- NA
  rec <- recalibrate(fit, later)
  truth <- sapply(times, pgamma, shape = 5, scale = exp(new$x / 3) / 5, lower.tail = FALSE)
  expect_gt(mean(abs(predict_survival(fit, new, times) - truth)), 0.1)
  whole <- predict_survival(rec, new, times)
  expect_lt(mean(abs(whole - truth)), 0.03)
  given <- predict_survival(rec, new, times[[3]], entry = times[[2]])
  expect_equal(given[, 1], whole[, 3] / whole[, 2])

  expect_false(diagnose(fit, new)$calibrated)
  expect_false(isFALSE(diagnose(rec, new)$calibrated))
  expect_false(diagnose(rec)$calibrated)
  y <- Surv(new$days, new$died)
  dists <- list(own = predict_dist(fit, new), corrected = predict_dist(rec, new))
  expect_lt(diff(compare(y, dists)$brier), 0)
  expect_equal(coverage(y, dists$corrected, 0.8), 0.8, tolerance = 0.05)
  expect_equal(dim(brier_score(y, dists$own, times)), c(nrow(new), 3))
})

test_that("each type of Surv is read as the range that it states", {
  dist <- distribution("weibull", shape = 2, scale = 3)
  p <- function(q) pweibull(q, 2, 3)
  chance <- function(y) unname(exp(-log_score(y, dist)))
  expect_equal(chance(Surv(1:2, 1:0)), c(dweibull(1, 2, 3), 1 - p(2)))
  expect_equal(chance(Surv(1:2, 1:0, type = "left")), c(dweibull(1, 2, 3), p(2)))
  mixed <- Surv(c(1, 1, NA, 1, NA), c(1, NA, 2, 2, NA), type = "interval2")
  expect_equal(chance(mixed), c(dweibull(1, 2, 3), 1 - p(1), p(2), p(2) - p(1), NA))
  expect_equal(chance(Surv(1, 2, 0)), (1 - p(2)) / (1 - p(1)))
  expect_error(chance(Surv(1:3, factor(0:2))), "competing risks")
})

test_that("a function takes a Surv column as its response", {
  later$outcome <- Surv(later$days, later$died)
  wrong <- function(rows) distribution("lognormal", meanlog = rows$x / 3 + 1, sdlog = 1)
  rec <- recalibrate(wrong, later, "global", response = "outcome")
  truth <- pgamma(2, shape = 5, scale = exp(new$x / 3) / 5, lower.tail = FALSE)
  expect_lt(mean(abs(predict_survival(rec, new, 2) - truth)), 0.02)
})

test_that("what is not supported is refused by name", {
  fit <- survival::survreg(Surv(days, died) ~ x, early)
  expect_error(recalibrate(fit), "cv does not take censored")
  expect_error(recalibrate(fit, early, cv = 5), "cv does not take censored")
  expect_error(crps(Surv(new$days, new$died), predict_dist(fit, new)), "does not take censored")
  smooth <- mgcv::gam(days ~ x, mgcv::cox.ph(), early, weights = as.numeric(died))
  expect_error(recalibrate(smooth, later), "only survreg, coxph")
  split <- survival::survSplit(Surv(days, died) ~ x, early, cut = 1, id = "subject")
  varying <- survival::coxph(Surv(tstart, days, died) ~ x, split, id = subject)
  expect_error(recalibrate(varying, split), "vary in time")
})
