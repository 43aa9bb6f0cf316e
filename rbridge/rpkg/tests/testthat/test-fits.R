test_that("a linear model's own interval is predict.lm's", {
  weighted <- lm(y ~ poly(x, 2) * group, train, weights = w)
  expect_equal(
    predict(predict_dist(weighted, new), interval = "prediction"),
    predict(weighted, new, interval = "prediction", weights = ~w),
    tolerance = 1e-8
  )
})

test_that("a GLM's distribution is that of R's p and q functions", {
  gamma <- glm(amount ~ x, Gamma("log"), train, weights = w)
  shape <- new$w / summary(gamma)$dispersion
  rate <- shape / predict(gamma, new, type = "response")
  dist <- predict_dist(gamma, new)
  expect_equal(c(quantiles(dist, 0.9)), qgamma(0.9, shape, rate), ignore_attr = TRUE)
  expect_equal(
    predict(dist, type = "probability", at = new$amount), pgamma(new$amount, shape, rate),
    ignore_attr = TRUE
  )
  expect_equal(predict(dist, type = "density", at = 2), dgamma(2, shape, rate), ignore_attr = TRUE)
})

test_that("every way to write a binomial response counts successes", {
  forms <- list(
    glm(cbind(wins, size - wins) ~ x, binomial, train),
    glm(wins / size ~ x, binomial, train, weights = size)
  )
  recs <- lapply(forms, recalibrate, calibration, "global")
  expect_equal(recs[[1]]$y, calibration$wins)
  expect_equal(recs[[2]]$y, calibration$wins)
  unplayed <- new[c("x", "size")]
  expect_equal(intervals(recs[[1]], unplayed), intervals(recs[[2]], unplayed), tolerance = 1e-6)

  label <- function(rows, levels) transform(rows, won = factor(ifelse(wins > 3, "y", "n"), levels))
  binary <- glm(won ~ x, binomial, label(train, c("n", "y")))
  flipped <- label(calibration, c("y", "n"))
  expect_equal(recalibrate(binary, flipped, "global")$y, as.numeric(calibration$wins > 3))
})

test_that("a transformed response is predicted on its own scale", {
  logged <- recalibrate(lm(log(amount) ~ x, train), calibration, "global")
  expect_equal(coverage(test$amount, predict_dist(logged, test)), 0.95, tolerance = 0.02)
  expect_equal(mean(predict(logged, test)), mean(test$amount), tolerance = 0.05)
  expect_error(recalibrate(lm(1 / amount ~ x, train), calibration), "cannot be undone")
})

test_that("row inputs come from the rows, a named column or values", {
  own <- glm(count ~ x, poisson, train, offset = log(w))
  outside <- glm(count ~ x, poisson, train, offset = log(train$w))
  expected <- intervals(recalibrate(own, calibration, "global"))
  expect_error(recalibrate(outside, calibration), "pass offset =")
  expect_equal(intervals(recalibrate(outside, calibration, "global", exposure = "w")), expected)
  by_value <- recalibrate(outside, calibration, "global", exposure = calibration$w)
  expect_equal(intervals(by_value, exposure = new$w), expected)
  expect_error(intervals(by_value), "exposure is needed")
  expect_error(intervals(by_value, exposure = 1:2), "2 values, but newdata has 3 rows")
  expect_error(intervals(rec, trials = 3), "trials is not an input")
  expect_error(intervals(rec, weights = 3), "Unused argument 'weights'")
})

test_that("offsets and columns that the formula removes are not features", {
  without <- lm(y ~ . - amount + offset(w) - w, train[c("y", "x", "amount", "w")])
  expect_output(print(recalibrate(without, calibration, "local")), "Features: x\n")
})

test_that("training rows are refused", {
  fits <- list(
    fit, lm(log(amount) ~ x, train), glm(cbind(wins, size - wins) ~ x, binomial, train),
    mgcv::gam(count ~ s(x), poisson, train, offset = log(w))
  )
  for (one in fits) expect_error(recalibrate(one, train[400:101, ]), "trained on")
})

test_that("an unseen level is an error that names it", {
  odd <- transform(new, group = c("a", "zebra", "b"))
  expect_error(predict(rec, odd), "'group' has the new level 'zebra'")
})

test_that("a missing column is not taken from the workspace", {
  assign("x", new$x, globalenv())
  on.exit(rm("x", envir = globalenv()))
  expect_error(predict(rec, new["group"]), "missing the column 'x'")
  expect_error(recalibrate(fit, calibration[c("x", "group")]), "missing the column 'y'")
})

test_that("a fit that did not converge is refused", {
  stopped <- suppressWarnings(glm(amount ~ x, Gamma("log"), train, control = list(maxit = 1)))
  expect_error(recalibrate(stopped, calibration), "did not converge")
})

test_that("column names stay names", {
  name <- "stop('run'); x"
  rename <- function(rows) setNames(rows[c("y", "x", "group")], c("y", name, "group"))
  odd <- recalibrate(lm(y ~ ., rename(train)), rename(calibration), "local", fraction = 0.1)
  expect_equal(intervals(odd, rename(new)), intervals(rec))
})

test_that("tibbles, text for factors and other orders give the same numbers", {
  untidy <- tibble::as_tibble(transform(new, group = as.character(group))[rev(names(new))])
  expect_equal(intervals(rec, untidy), intervals(rec), ignore_attr = TRUE)
  expect_error(predict(rec, transform(new, x = as.character(x))), "'x' must be numeric")
  curved <- lm(y ~ poly(x, 2), train)
  expect_error(predict_dist(curved, transform(new, x = as.character(x))), "x \\(character\\)")
})
