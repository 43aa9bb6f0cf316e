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
  expect_error(recalibrate(lm(sin(amount) ~ x, train), calibration), "not recognised")
  expect_error(recalibrate(lm(amount / w ~ x, train), calibration), "reads 2 columns")
})

test_that("arithmetic and functions of the response are undone, with the formula's constants", {
  shift <- 3
  inverses <- list(
    "log(amount + shift)" = function(t) exp(t) - 3,
    "I(amount / 10)" = function(t) 10 * t,
    "log10(2 * amount)" = function(t) 10^t / 2,
    "amount^(1 / 3)" = function(t) t^3,
    "1 / amount" = function(t) 1 / t,
    "scale(amount)" = function(t) mean(train$amount) + sd(train$amount) * t
  )
  for (side in names(inverses)) {
    one <- lm(as.formula(paste(side, "~ x")), train)
    median <- c(quantiles(predict_dist(one, new), 0.5))
    expect_equal(median, inverses[[side]](unname(predict(one, new))), label = side)
    expect_error(recalibrate(one, train), "trained on", label = side)
  }
})

test_that("mgcv's gaulss, scat and betar give their own distributions", {
  both <- mgcv::gam(list(y ~ s(x, k = 4), ~ x + w), mgcv::gaulss(), train)
  own <- unname(predict(both, new, type = "response"))
  expect_equal(c(quantiles(predict_dist(both, new), 0.9)), qnorm(0.9, own[, 1], 1 / own[, 2]))
  expect_error(recalibrate(both, train), "trained on")

  heavy <- mgcv::gam(y ~ s(x, k = 4), mgcv::scat(), train)
  rows <- transform(train, share = amount / 30)
  for (one in list(heavy, mgcv::gam(share ~ x, mgcv::betar(), rows))) {
    density <- predict(predict_dist(one, rows), type = "density", at = one$y)
    expect_equal(sum(log(density)), c(logLik(one)))
  }
})

test_that("labelled columns, contrasts and gamm's gam work", {
  label <- function(rows) {
    transform(rows, big = haven::labelled(as.numeric(size > 7), c(small = 0, large = 1)))
  }
  labelled <- label(train)
  fits <- list(
    lm(count ~ x + haven::as_factor(big), labelled),
    glm(count ~ x + haven::as_factor(big), poisson, labelled),
    lm(count ~ x + C(group, helmert), train),
    mgcv::gamm(count ~ s(x, k = 4), random = list(group = ~1), data = train)$gam
  )
  plain <- transform(new, big = as.numeric(size > 7), group = as.character(group))
  for (one in fits) {
    expected <- as.vector(suppressWarnings(predict(one, label(new), type = "response")))
    expect_equal(unname(expect_silent(predict(predict_dist(one, label(new))))), expected)
    expect_equal(unname(predict(predict_dist(one, plain))), expected)
    expect_s3_class(recalibrate(one, label(calibration), "global"), "recalibrated")
  }
})

test_that("a binomial fit that kept no response still knows its trials", {
  for (keep in c(TRUE, FALSE)) {
    forms <- list(
      glm(rate ~ x, binomial, transform(train, rate = wins / size), size, y = FALSE, model = keep),
      glm(cbind(wins, size - wins) ~ x, binomial, train, y = FALSE, model = keep)
    )
    for (one in forms) {
      expect_equal(predict(predict_dist(one, new)), new$size * predict(one, new, type = "response"))
      expect_error(recalibrate(one, transform(train, rate = wins / size)), "trained on")
    }
  }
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
    mgcv::gam(count ~ s(x), poisson, train, offset = log(w)),
    mgcv::bam(count ~ s(x), poisson, train, offset = log(w))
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
  expect_error(predict_dist(curved, transform(new, x = as.character(x))), "'x' must be numeric")
})
