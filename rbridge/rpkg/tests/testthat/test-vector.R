holed <- transform(test[1:8, ], x = replace(x, 2, NA))
dists <- predict_dist(rec, holed)
means <- predict(rec, holed)
counts <- distribution("poisson", mean = c(2, 5))

test_that("distributions are indexed as their means are", {
  expect_length(dists, 8)
  expect_identical(is.na(dists), is.na(means))
  for (i in list(3, -1, c(5, 2, 5), c("r7", "r1"), c(TRUE, FALSE), 0, c(1, NA), 9)) {
    expect_equal(unname(mean(dists[i])), unname(means[i]))
    expect_equal(unname(mean(rev(dists[i]))), unname(rev(means[i])))
  }
  expect_equal(mean(dists[["r4"]]), means[["r4"]])
  expect_equal(mean(unique(dists[c(3, 1, 3)])), means[c(3, 1)])
  expect_equal(summary(dists), summary(means))
  expect_equal(vapply(dists, mean, 0), means)
  expect_equal(mean(rep(tail(dists, 2), 2)), rep(tail(means, 2), 2))
})

test_that("distributions of different kinds are combined, also after saveRDS", {
  both <- c(dists[3:1], counts, NA)
  expect_equal(mean(unserialize(serialize(both, NULL))), c(means[3:1], 2, 5, NA))
  expect_equal(unname(quantile(both[4:5], 0.9)), qpois(0.9, c(2, 5)))
  expect_equal(median(counts), c(2, 5))
  expect_equal(quantile(dists, c(0.1, 0.9)), predict_quantiles(rec, holed, c(0.1, 0.9)))
  dists[c(2, 8)] <- counts
  expect_equal(mean(dists), replace(means, c(2, 8), c(2, 5)))
  expect_error(c(dists, 1), "must come from")
})

test_that("distributions are formatted as mean and sd", {
  normal <- distribution("normal", mean = c(1, 250.26), sd = 2)
  expect_identical(as.character(c(normal, NA)), c("1 \u00b1 2", "250 \u00b1 2", "NA"))
  expect_output(print(data.frame(forecast = normal)), "forecast.*250 . 2")
  expect_output(str(data.frame(forecast = normal)), "distributions \\[1:2\\] normal")
})

test_that("distributions are a column that dplyr's verbs keep in step", {
  table <- tibble::tibble(holed, dist = dists, expected = means)
  expect_output(print(table["dist"]), "<dist>")
  results <- list(
    dplyr::arrange(dplyr::filter(table, group != "a"), y),
    dplyr::bind_rows(table[5:6, ], table[1:3, ]),
    dplyr::left_join(tibble::tibble(y = c(0, table$y[[4]])), table, by = "y"),
    dplyr::ungroup(dplyr::mutate(dplyr::group_by(table, group), dist = dist[seq_along(dist)])),
    rbind(as.data.frame(table)[3, ], as.data.frame(table)[1, ])
  )
  for (result in results) expect_equal(unname(mean(result$dist)), unname(result$expected))
  expect_identical(nrow(dplyr::distinct(table[c(1, 3, 1), ], dist)), 2L)
  expect_equal(dplyr::mutate(table, score = crps(y, dist))$score, crps(holed$y, dists))
})

test_that("distributional's vectors are read as that package computes them", {
  exact <- with(asNamespace("distributional"), c(
    dist_normal(1:2, 3), dist_student_t(4, 1, 2), dist_lognormal(0.2, 0.5), dist_gamma(2, 3),
    dist_exponential(2), dist_beta(2, 5), dist_poisson(3), dist_negative_binomial(3, 0.4),
    dist_geometric(0.3), dist_binomial(7, 0.3), dist_bernoulli(0.3), dist_missing(),
    dist_normal(5, 1)
  ))
  for (p in c(0.1, 0.8)) expect_equal(quantile(distribution(exact), p), quantile(exact, p))

  other <- with(asNamespace("distributional"), c(dist_weibull(2, 3), dist_normal(1, 0.3)^3))
  expect_equal(quantile(distribution(other), 0.93), quantile(other, 0.93), tolerance = 1e-3)
  zeros <- distributional::dist_inflated(distributional::dist_poisson(3), 0.3)
  masses <- predict(distribution(zeros), "density", at = 0:3)
  expect_equal(masses, 0.3 * (0:3 == 0) + 0.7 * dpois(0:3, 3), tolerance = 0.02)
  expect_equal(pit(0:1, distributional::dist_normal(0, 1)), pnorm(0:1))
})

test_that("a function may return distributional's vectors", {
  local <- function(model) recalibrate(model, calibration[1:200, ], "local", response = "y")
  theirs <- local(function(rows) distributional::dist_normal(2 * rows$x, 2))
  ours <- local(function(rows) distribution("normal", mean = 2 * rows$x, sd = 2))
  expect_equal(intervals(theirs), intervals(ours))
})
