y <- c(-1, 0.5, NA, 3)
standard <- distribution("normal", mean = 0, sd = 1)

test_that("scores match their closed forms, with NA kept", {
  expect_equal(pit(y, standard), pnorm(y))
  expect_equal(log_score(y, standard), -dnorm(y, log = TRUE))
  expect_equal(crps(y, standard), y * (2 * pnorm(y) - 1) + 2 * dnorm(y) - 1 / sqrt(pi))
  score <- 2 * qnorm(0.95) + 20 * pmax(abs(y) - qnorm(0.95), 0)
  expect_equal(interval_score(y, standard, level = 0.9), score)
  expect_equal(smis(y, standard, level = 0.9, scale = 2), mean(score, na.rm = TRUE) / 2)
  expect_equal(coverage(y, standard), 2 / 3)
  shifted <- distribution("normal", mean = 1:2, sd = 1)
  expect_equal(kl_divergence(standard, shifted), c(0.5, 2), tolerance = 1e-6)
  expect_equal(log_score(c(NA, 2), shifted), c(NA, -dnorm(0, log = TRUE)))
  expect_error(crps(y, shifted), "same rows")
  expect_error(crps(y, rec), "predict_dist")
})

test_that("the PIT of counts is randomised by R's seed", {
  draw <- function(seed) {
    set.seed(seed)
    pit(rep(0, 500), distribution("poisson", mean = 0.5))
  }
  expect_identical(draw(1), draw(1))
  expect_false(identical(draw(1), draw(2)))
  expect_equal(range(draw(1)), c(0, exp(-0.5)), tolerance = 0.02)
})

test_that("Frosini's test is an htest", {
  result <- frosini_test(c(0.1, 0.2, NA, 0.3, 0.4))
  expect_s3_class(result, "htest")
  expect_equal(result$statistic, c(B = 0.5))
  expect_lt(frosini_test(pit(test$y, predict_dist(fit, test)))$p.value, 0.001)
  expect_error(frosini_test(c(NA, 0.5, 2)), "row 3 has 2")
})

test_that("compare gives one row a forecast", {
  dists <- list(lm = predict_dist(fit, test), local = predict_dist(rec, test))
  table <- compare(test$y, dists)
  expect_identical(row.names(table), c("lm", "local"))
  expect_equal(table["local", "crps"], mean(crps(test$y, dists$local)))
})

test_that("summary and plot give the diagnosis", {
  before <- summary(rec)
  expect_false(before$calibrated)
  expect_output(print(before), "Before recalibration")

  expect_error(summary(rec, calibration), "calibrated on")
  expect_error(summary(rec, train), "trained on")

  test$y[1] <- NA
  test$x[2] <- NA
  after <- summary(rec, test)
  expect_identical(after, summary(rec, test[-(1:2), ]))
  bins <- subset(after$coverage, along == "x" & forecast == "after")
  expect_equal(sum(bins$rows), nrow(test) - 2)
  expect_equal(weighted.mean(bins$coverage, bins$rows), coverage(test$y, predict_dist(rec, test)))

  pdf(NULL)
  on.exit(dev.off())
  expect_identical(plot(after, along = "group"), after)
  expect_identical(plot(rec), before)
  expect_identical(par("mfrow"), c(1L, 1L))
  expect_error(plot(after, along = "z"), "along must be one of")
})

test_that("the weighted interval score weighs each interval by half its miss rate", {
  intervals <- 0.25 * interval_score(y, standard, 0.5) + 0.05 * interval_score(y, standard, 0.9)
  expect_equal(weighted_interval_score(y, standard, c(0.5, 0.9)), (abs(y) / 2 + intervals) / 2.5)
})

test_that("scores of counts are as their help page says", {
  set.seed(1)
  mean <- runif(200, 0.3, 3)
  y <- rpois(200, mean)
  counts <- distribution("poisson", mean = mean)
  in_middle <- function(p) pmin(pmax(p, 0.1), 0.9)
  chances <- (in_middle(ppois(y, mean)) - in_middle(ppois(y - 1, mean))) / dpois(y, mean)
  expect_equal(coverage(y, counts, 0.8), mean(chances))

  dists <- list(normal = distribution("normal", mean = mean, sd = sqrt(mean)), poisson = counts)
  expect_warning(compare(y, dists), "log_score is NaN for 'poisson'.*mass.*density")

  drawn <- distribution("empirical", samples = matrix(rnbinom(2000, mu = 6, size = 1), 10))
  expect_true(all(simulate(drawn, 50) %% 1 == 0))
})
