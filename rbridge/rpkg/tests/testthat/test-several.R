two_responses <- function(n, seed) {
  set.seed(seed)
  rows <- data.frame(x = runif(n), g = factor(sample(c("u", "v"), n, TRUE)), shared = rnorm(n))
  rows$a <- 3 * rows$x + rows$shared
  rows$b <- exp(rows$x + 0.4 * rows$shared + 0.3 * rnorm(n))
  rows[c("x", "g", "a", "b")]
}
trained <- two_responses(300, 1)
held <- two_responses(1000, 2)
fresh <- two_responses(1500, 3)
both <- lm(cbind(a, log(b)) ~ x + g, trained)
jointly <- recalibrate(both, held, "global")
box_coverage <- function(object, rows = fresh) {
  box <- joint_box(predict_dist(object, rows), 0.9)
  y <- as.matrix(rows[c("a", "b")])
  mean(rowSums(box$lower <= y & y <= box$upper) == 2)
}

test_that("a multivariate lm gives each response the forecast of its own lm", {
  alone <- recalibrate(lm(log(b) ~ x + g, trained), held, "global")
  found <- predict(jointly, fresh[3:1, ], interval = "prediction")
  expect_equal(colnames(found), paste0(rep(c("a_", "b_"), each = 3), c("fit", "lwr", "upr")))
  expect_equal(rownames(found), c("3", "2", "1"))
  expect_equal(found[, 4:6], intervals(alone, fresh[3:1, ]), ignore_attr = TRUE)
  expect_equal(predict(jointly, fresh[1:2, ])[, "b"], predict(alone, fresh[1:2, ]))
  ends <- predict_quantiles(jointly, fresh[3:1, ], probs = c(0.025, 0.975))
  expect_equal(ends[, "b_97.5%"], found[, "b_upr"])
  expect_error(recalibrate(both, trained), "trained on")
  expect_output(print(jointly), "Response b")
})

test_that("the box, the region, the total and the draws have the responses' dependence", {
  dist <- predict_dist(jointly, fresh)
  expect_equal(box_coverage(jointly), 0.9, tolerance = 0.03)
  expect_equal(mean(joint_contains(fresh, dist, 0.9)), 0.9, tolerance = 0.03)
  total <- joint_total(dist, c(b = -1, a = 1))
  expect_equal(coverage(fresh$a - fresh$b, total, 0.9), 0.9, tolerance = 0.03)
  draws <- simulate(jointly, 4000, seed = 1, newdata = fresh[1:2, ])
  expect_equal(cor(draws[2, , "a"], log(draws[2, , "b"])), 0.8, tolerance = 0.04)
  wide <- predict(jointly, fresh, interval = "prediction", level = 0.9, simultaneous = TRUE)
  expect_equal(wide[, "b_upr"], joint_box(dist, 0.9)$upper[, "b"])

  y <- unlist(fresh[2, c("a", "b")])
  to_y <- mean(sqrt(colSums((t(draws[2, , ]) - y)^2)))
  expected <- to_y - mean(sqrt(rowSums(diff(draws[2, , ])^2))) / 2
  expect_equal(energy_score(fresh, dist)[[2]], expected, tolerance = 0.06)
})

test_that("lists of fits, functions, own rows and guarantees go in, with gaps", {
  gappy <- held
  gappy$a[1:300] <- NA
  gappy$x[301:320] <- NA
  fits <- list(a = lm(a ~ x, trained), b = function(rows) exp(rows$x))
  mixed <- recalibrate(fits, gappy, "global", family = list(b = "gamma"))
  expect_equal(c(sum(mixed$a$calibration$complete), sum(mixed$b$calibration$complete)), c(680, 980))
  expect_equal(mixed$b$recalibration$description$family, "gamma")
  matrix_of <- function(rows) cbind(b = exp(rows$x), a = 3 * rows$x)
  models <- list(
    mixed,
    recalibrate(matrix_of, held, "global", response = c("a", "b")),
    recalibrate(lm(cbind(a, log(b)) ~ x, held), method = "global"),
    recalibrate(
      lm(cbind(a, b) ~ x, held), held, "global",
      cv = 3, refit = function(rows) lm(cbind(a, b) ~ x, rows)
    ),
    recalibrate(both, gappy, "global", guarantee = TRUE)
  )
  for (model in models) expect_equal(box_coverage(model), 0.9, tolerance = 0.04)
})

test_that("rows with NA give NA, and saved objects give the same answers", {
  rows <- fresh[1:3, ]
  rows$x[[2]] <- NA
  dist <- predict_dist(jointly, rows)
  rows$b[[3]] <- NA
  expect_equal(is.na(joint_logpdf(rows, dist)), c(`1` = FALSE, `2` = TRUE, `3` = TRUE))
  reread <- function(object) unserialize(serialize(object, NULL))
  expect_equal(joint_volume(predict_dist(reread(jointly), rows)), joint_volume(dist))
  expect_equal(predict(reread(joint_total(dist))), predict(dist$a) + predict(dist$b))
})

test_that("diagnose judges each response and their joint coverage, and a region is drawn", {
  found <- diagnose(jointly, fresh, level = 0.9)
  expect_true(found$calibrated)
  after <- found$coverage[found$coverage$forecast == "after" & found$coverage$set == "box", ]
  expect_equal(after$coverage, box_coverage(jointly))
  expect_equal(found$responses$a$verdict, diagnose(jointly$a, fresh, level = 0.9)$verdict)
  expect_output(print(diagnose(both, fresh[1:300, ])), "of independent responses")
  grDevices::pdf(NULL)
  on.exit(grDevices::dev.off())
  grids <- plot(jointly, fresh, row = 2, responses = c("b", "a"))
  grid <- grids[grids$forecast == "after", ]
  expected <- joint_contains(cbind(grid$y, grid$x), predict_dist(jointly, fresh[2, ]))
  expect_equal(grid$inside == 1, unname(expected))
})

test_that("what several responses cannot have is refused by name", {
  expect_error(recalibrate(both, held, time = "x"), "time cannot be used with several responses")
  three <- function(rows) cbind(rows$x, rows$x, rows$x)
  expect_error(recalibrate(three, held, response = c("a", "b")), "2 responses, but .* gives 3")
  expect_error(recalibrate(three, held, response = paste0("y", 1:101)), "at most 100 responses")
  expect_error(recalibrate(both, held, family = list(c = "gamma")), "which is no response")
  expect_error(predict(jointly, fresh, simultaneous = TRUE), "simultaneous must be")
})
