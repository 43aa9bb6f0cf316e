suppressWarnings(loadNamespace("glmmTMB"))

# Groups whose effects have sd 1.5 on the link's scale, far from where two moments describe them.
draw_groups <- function(ids, seed) {
  set.seed(ids[[1]])
  effect <- rep(rnorm(length(ids), sd = 1.5), each = 8)
  set.seed(seed)
  rows <- data.frame(g = factor(rep(ids, each = 8)), x = rnorm(8 * length(ids)), size = 500)
  rows$w <- runif(nrow(rows), 1, 5)
  link <- 0.3 * rows$x + effect
  rows$y <- link + rnorm(link) / sqrt(rows$w)
  rows$count <- rpois(link, exp(2 + link))
  rows$claims <- rpois(link, rows$w * exp(link))
  rows$amount <- rgamma(link, 10, 10 / exp(link))
  rows$wins <- rbinom(link, rows$size, plogis(link))
  rows$sparse <- rows$count * rbinom(link, 1, plogis(1 + effect))
  rows
}
groups <- draw_groups(1:40, 1)
again <- draw_groups(1:40, 2)
stranger <- data.frame(g = "stranger", x = 0.5, size = 500, w = 4)
levels <- c(0.05, 0.25, 0.5, 0.75, 0.95)

# The forecast's cdf is that of the draws, to three of their standard errors and a little more.
expect_cdf_of <- function(dist, draws) {
  at <- quantile(draws, levels, names = FALSE, type = 1)
  error <- predict(dist, type = "probability", at = at) - ecdf(draws)(at)
  testthat::expect_lt(max(abs(error)), 0.002 + 1.5 / sqrt(length(draws)))
}

test_that("a new group of an lme4 fit follows its simulate()", {
  many <- transform(stranger[rep(1, 2000), ], g = factor(1:2000 + 100), wins = 0)
  fits <- list(
    lme4::glmer(count ~ x + (1 | g), groups, poisson),
    lme4::glmer(amount ~ x + (1 | g), groups, Gamma("log"))
  )
  for (one in fits) {
    draws <- simulate(one, 10, seed = 1, newdata = many, allow.new.levels = TRUE)
    expect_cdf_of(predict_dist(one, stranger), unlist(draws))
  }
})

test_that("a new group of a glmmTMB fit follows its simulate()", {
  fits <- list(
    glmmTMB::glmmTMB(count ~ (1 | g), groups, glmmTMB::nbinom1),
    glmmTMB::glmmTMB(amount ~ (1 | g), groups, Gamma("log")),
    glmmTMB::glmmTMB(cbind(wins, size - wins) ~ (1 | g), groups, binomial("probit")),
    glmmTMB::glmmTMB(sparse ~ (1 | g), groups, glmmTMB::truncated_poisson, ~ (1 | g))
  )
  for (one in fits) {
    # Each simulation draws new effects, so one row of each group gives independent draws.
    draws <- lapply(simulate(one, 400, seed = 1), function(y) as.matrix(y)[8 * (1:40), 1])
    expect_cdf_of(predict_dist(one, stranger), unlist(draws))
  }
})

test_that("links that end at zero give a new group the model's own median", {
  set.seed(1)
  rows <- transform(groups, link = 3 + rnorm(40, sd = 0.5)[g])
  rows <- transform(rows, time = rgamma(link, 50, 50 * link), count = rpois(link, link^2))
  for (one in suppressWarnings(list(
    lme4::glmer(time ~ (1 | g), rows, Gamma),
    lme4::glmer(count ~ (1 | g), rows, poisson("sqrt"))
  ))) {
    dist <- predict_dist(one, stranger)
    centre <- family(one)$linkinv(lme4::fixef(one)[[1]])
    expect_equal(c(median(dist), mean(dist)), rep(centre, 2), tolerance = 0.15, ignore_attr = TRUE)
  }
})

test_that("a new level of mgcv's random effects has their variance, and a known one its effect", {
  set.seed(1)
  one <- mgcv::gam(count ~ x + s(g, bs = "re"), poisson, groups, method = "REML")
  capture.output(sd <- mgcv::gam.vcomp(one)[[1]])
  link <- c(predict(one, transform(stranger, g = "1"), exclude = "s(g)"))
  expect_cdf_of(predict_dist(one, stranger), rpois(1e5, exp(link + rnorm(1e5, sd = sd))))
  together <- predict_dist(one, rbind(again[1:2, names(stranger)], stranger))
  expected <- c(predict(one, again[1:2, ], type = "response"), exp(link + sd^2 / 2))
  expect_equal(unname(mean(together)), unname(expected), tolerance = 1e-4)
  expect_identical(recalibrate(one, again, "global")$labels$groups, "g")
  expect_error(recalibrate(one, groups), "trained on")
})

test_that("mgcv's random slopes and crossed effects are lme4's", {
  set.seed(1)
  rows <- transform(groups, h = factor(1:8))
  rows$y <- rows$y + rnorm(40)[rows$g] * rows$x + rnorm(8)[rows$h]
  formula <- y ~ x + s(g, bs = "re") + s(g, x, bs = "re") + s(h, bs = "re")
  one <- mgcv::gam(formula, data = rows, method = "REML")
  same <- lme4::lmer(y ~ x + (x || g) + (1 | h), rows)
  new <- data.frame(x = c(0, 2))
  expected <- quantiles(predict_dist(same, new), levels)
  expect_equal(quantiles(predict_dist(one, new), levels), expected, tolerance = 1e-3)
  expect_identical(recalibrate(one, transform(again, h = 1:8), "global")$labels$groups, "g")
})

test_that("gamm gives its weights and its random effects", {
  one <- mgcv::gamm(y ~ s(x), random = list(g = ~1), data = groups, weights = w)
  for (part in list(one, one$gam)) expect_error(predict_dist(part, stranger), "Pass var_weights")
  sd_of <- function(fit) {
    c(quantiles(predict_dist(fit, stranger, var_weights = "w"), pnorm(0:1)) %*% c(-1, 1))
  }
  between <- c(nlme::pdMatrix(one$lme$modelStruct$reStruct$g))
  expect_equal(sd_of(one$gam), one$lme$sigma / 2)
  expect_equal(sd_of(one), one$lme$sigma * sqrt(1 / 4 + between))
  own <- mean(predict_dist(one, groups, var_weights = "w"))
  expect_equal(unname(own), unname(c(fitted(one$lme))))
  expect_output(print(recalibrate(one, again, "global", var_weights = "w")), "y ~ s\\(x\\)")
  expect_error(recalibrate(one, groups, var_weights = "w"), "trained on")
})

test_that("a new group of gamm's counts is the Poisson-lognormal", {
  set.seed(1)
  suppressMessages(capture.output(
    fit <- mgcv::gamm(count ~ s(x), random = list(g = ~1), family = poisson, data = groups)
  ))
  sd <- sqrt(c(nlme::pdMatrix(fit$lme$modelStruct$reStruct$g)))
  draws <- rpois(1e5, exp(c(predict(fit$gam, stranger)) + rnorm(1e5, sd = sd)))
  expect_cdf_of(predict_dist(fit, stranger), draws)
})

test_that("re.form = NA, or no group column, is a new group", {
  numbered <- transform(groups, g = as.integer(g))
  fits <- list(
    lme4::lmer(y ~ x + (1 | g), numbered),
    nlme::lme(y ~ x, groups, ~ 1 | g),
    glmmTMB::glmmTMB(y ~ x + (1 | g), groups),
    mgcv::gam(y ~ x + s(g, bs = "re"), data = groups)
  )
  later <- transform(again, g = as.integer(g))
  rows <- later[c(1, 99), ]
  for (one in fits) {
    model <- recalibrate(one, later, "global")
    expected <- intervals(model, transform(rows, g = 1000))
    expect_equal(intervals(model, rows["x"]), expected)
    expect_equal(intervals(model, rows, re.form = NA), expected)
    expect_equal(intervals(model, rows, re.form = ~0), expected)
    expect_gt(max(abs(intervals(model, rows, re.form = NULL) - expected)), 0.1)
  }
  own <- mean(predict_dist(fits[[1]], rows, re.form = NA))
  expect_equal(own, predict(fits[[1]], rows, re.form = NA))
  expect_error(predict(model, rows, re.form = ~ (1 | g)), "re.form must be NA")
  expect_error(predict(rec, new, re.form = NA), "no random effects")
})

test_that("a mixed model of rates forecasts its counts over the exposure", {
  counts <- lme4::glmer(claims ~ x + offset(log(w)) + (1 | g), groups, poisson)
  rates <- suppressWarnings(
    glmmTMB::glmmTMB(claims / w ~ x + (1 | g), groups, poisson, weights = w)
  )
  expected <- quantiles(predict_dist(counts, stranger), levels) / stranger$w
  expect_equal(quantiles(predict_dist(rates, stranger), levels), expected, tolerance = 0.02)
})
