suppressWarnings(loadNamespace("glmmTMB"))

# Five rows in each of three classes in each school. Schools' labels are large numbers.
draw_schools <- function(ids, seed, effects_seed = seed) {
  rows <- expand.grid(pupil = 1:5, class = c("a", "b", "c"), school = 100000L * ids)
  set.seed(effects_seed)
  effect <- function(sd, size) rep(rnorm(nrow(rows) / size, sd = sd), each = size)
  intercept <- effect(2, 15) + effect(1, 5)
  slope <- effect(1, 15)
  set.seed(seed + 100)
  rows$x <- runif(nrow(rows), -1, 1)
  rows$w <- runif(nrow(rows), 1, 2)
  rows$y <- intercept + (1 + slope) * rows$x + rnorm(nrow(rows))
  rows$count <- rpois(nrow(rows), rows$w * exp(1 + intercept / 3))
  rows$wins <- rbinom(nrow(rows), 8, plogis(intercept / 2))
  rows$size <- 8
  rows
}
schools <- draw_schools(1:20, 1)
known <- draw_schools(1:20, 2, effects_seed = 1)
unknown <- draw_schools(21:60, 3)
both <- rbind(known[c(1, 50), ], unknown[c(1, 50), ])
sd_of <- function(dist) c(predict(dist, type = "quantile", probs = pnorm(0:1)) %*% c(-1, 1))
mean_of <- function(fit, rows = both) unname(predict(predict_dist(fit, rows)))

nested <- lme4::lmer(y ~ x + (x | school) + (1 | school:class), schools)

test_that("known and new groups get the conditional normal, in every package", {
  # The textbook's dense formula: Var(y*) - Cov(y*, y) Var(y)^-1 Cov(y, y*).
  parts <- lme4::VarCorr(nested)
  new_class <- transform(known[1, ], class = "d")
  rows <- rbind(both, new_class)
  all <- rbind(rows, schools)
  same <- function(label) outer(label, label, "==")
  design <- cbind(1, all$x)
  joint <- same(all$school) * (design %*% parts$school %*% t(design)) +
    same(paste(all$school, all$class)) * c(parts$`school:class`) + diag(sigma(nested)^2, nrow(all))
  ours <- seq_len(nrow(rows))
  explained <- joint[ours, -ours] %*% solve(joint[-ours, -ours], joint[-ours, ours])
  expected_sd <- sqrt(diag(joint[ours, ours] - explained))
  expected_mean <- unname(predict(nested, rows, allow.new.levels = TRUE))

  fits <- list(
    nested,
    glmmTMB::glmmTMB(y ~ x + (x | school) + (1 | school:class), schools, REML = TRUE),
    nlme::lme(y ~ x, schools, list(school = ~x, class = ~1))
  )
  rows$school <- as.double(rows$school)
  for (one in fits) {
    expect_equal(mean_of(one, rows), expected_mean, tolerance = 1e-3)
    expect_equal(sd_of(predict_dist(one, rows)), expected_sd, tolerance = 1e-3)
    expect_equal(sd_of(predict_dist(one, rows[3, ])), expected_sd[[3]], tolerance = 1e-3)
    expect_error(recalibrate(one, schools[1:150, ]), "trained on")
    expect_identical(recalibrate(one, known, "global")$labels$groups, "school")
  }
})

test_that("what is learned within groups is not applied between them", {
  set.seed(1)
  effects <- rnorm(2000, sd = 2)
  draw <- function(id) {
    x <- runif(length(id))
    data.frame(id, x, y = effects[id] + x + rnorm(length(id), sd = 0.2 + 2 * x^2))
  }
  fit <- lme4::lmer(y ~ x + (1 | id), draw(rep(1:100, 10)))
  rows <- draw(c(rep(1:100, 10), 1001:2000))
  is_known <- rows$id <= 100
  for (ids in list(1:100, 51:150, 101:200)) {
    model <- recalibrate(fit, draw(rep(ids, 8)), "local", fraction = 0.3)
    found <- intervals(model, rows)
    covered <- rows$y > found[, "lwr"] & rows$y < found[, "upr"]
    expect_gt(min(tapply(covered, list(is_known, rows$x < 0.3), mean)), 0.88)
    widths <- tapply(found[, "upr"] - found[, "lwr"], is_known, mean)
    expect_lt(widths[["TRUE"]], 0.7 * widths[["FALSE"]])
    expect_equal(intervals(model, rows[1, ]), found[1, , drop = FALSE])
    expect_equal(intervals(model, rows[2000, ]), found[2000, , drop = FALSE])
  }
})

test_that("known and new groups can be judged and totalled together", {
  model <- recalibrate(nested, known, "global")
  rows <- rbind(draw_schools(1:20, 5, effects_seed = 1), unknown)
  rows$x[2] <- NA
  expect_true("x" %in% diagnose(model, rows)$coverage$along)
  expect_identical(which(is.na(predict(model, rows))), c(`2` = 2L))
  total <- predict_total(model, both)
  expect_equal(unname(mean(total)), sum(predict(model, both)), tolerance = 0.1)
})

test_that("a kind of group that calibration cannot vouch for keeps the fit's own forecast", {
  for (kinds in list(list(known, unknown), list(unknown, known))) {
    file <- tempfile()
    saveRDS(recalibrate(nested, transform(kinds[[1]], y = y + 1), "global"), file)
    own <- predict(predict_dist(nested, kinds[[2]]), interval = "prediction")
    expect_equal(intervals(readRDS(file), kinds[[2]]), own, tolerance = 1e-6)
  }
})

test_that("six new groups keep the fit's own forecast, and the object says so", {
  model <- recalibrate(nested, transform(draw_schools(21:26, 3), y = y + 1))
  own <- predict(predict_dist(nested, unknown[1:3, ]), interval = "prediction")
  expect_equal(intervals(model, unknown[1:3, ]), own, tolerance = 1e-6)
  expect_output(print(model), "new groups left as they are")
})

test_that("a stream updates the corrections of both kinds of group", {
  set.seed(1)
  effects <- rnorm(40, sd = 3)
  draw <- function(id, day) transform(expand.grid(id = id, day = day), y = effects[id] + rnorm(id))
  fit <- lme4::lmer(y ~ (1 | id), draw(1:30, 1:8))
  model <- recalibrate(fit, draw(1:30, 9:16), "global", time = "day")
  today <- draw(1:40, 17)
  tomorrow <- draw(1:40, 18)
  replayed <- predict(backtest(model, rbind(today, tomorrow))[41:80], interval = "prediction")
  expect_equal(intervals(update(model, today), tomorrow), replayed, ignore_attr = TRUE)
  width <- replayed[, "upr"] - replayed[, "lwr"]
  expect_lt(mean(width[1:30]), 0.7 * mean(width[31:40]))
})

test_that("crossed effects need groups", {
  crossed <- suppressMessages(lme4::lmer(y ~ x + (1 | school) + (1 | pupil), schools))
  expect_error(recalibrate(crossed, known), "crossed, so groups must be given")
  expect_s3_class(recalibrate(crossed, known, "global", groups = "school"), "recalibrated")
})

test_that("a new group's counts are the Poisson-lognormal", {
  fits <- list(
    lme4::glmer(count ~ x + (1 | school), schools, poisson, offset = log(w)),
    glmmTMB::glmmTMB(count ~ x + (1 | school), schools, poisson, offset = log(w))
  )
  first <- fits[[1]]
  own <- lme4::ranef(first)$school
  variance <- c(attr(own, "postVar")[c(1, 4)], rep(lme4::VarCorr(first)$school, 2))
  link <- log(both$w) + unname(predict(first, both, allow.new.levels = TRUE))
  mass <- function(link, sd) {
    integrate(function(u) dpois(2, exp(link + sd * u)) * dnorm(u), -8, 8)$value
  }
  for (one in fits) {
    expect_equal(
      unname(predict(predict_dist(one, both), type = "density", at = 2)),
      mapply(mass, link, sqrt(variance)),
      tolerance = 2e-3
    )
    expect_error(recalibrate(one, schools), "trained on")
  }
})

test_that("a new group's successes are the binomial's, integrated over its effect", {
  one <- lme4::glmer(cbind(wins, size - wins) ~ 1 + (1 | school), schools, binomial)
  sd <- sqrt(c(lme4::VarCorr(one)$school))
  mass <- function(k) {
    integrate(function(b) dbinom(k, 8, plogis(b)) * dnorm(b, lme4::fixef(one), sd), -20, 20)$value
  }
  found <- predict(predict_dist(one, unknown[1:3, ]), type = "density", at = c(0, 4, 8))
  expect_equal(unname(found), sapply(c(0, 4, 8), mass), tolerance = 1e-4)
  expect_error(recalibrate(one, schools), "trained on")
})

test_that("glmmTMB's families give its own likelihood", {
  rows <- transform(train[1:150, ], share = amount / 20, loss = amount * (count > 1))
  fits <- list(
    glmmTMB::glmmTMB(y ~ x, rows, dispformula = ~x),
    glmmTMB::glmmTMB(y ~ x, rows, glmmTMB::t_family),
    glmmTMB::glmmTMB(amount ~ x, rows, Gamma("log"), dispformula = ~w),
    glmmTMB::glmmTMB(share ~ x, rows, glmmTMB::beta_family),
    glmmTMB::glmmTMB(loss ~ x, rows, glmmTMB::tweedie),
    glmmTMB::glmmTMB(count ~ x, rows, glmmTMB::nbinom1),
    glmmTMB::glmmTMB(count ~ x, rows, glmmTMB::truncated_poisson, ziformula = ~w),
    glmmTMB::glmmTMB(count ~ x, rows, glmmTMB::nbinom2, ziformula = ~w)
  )
  for (one in fits) {
    density <- predict(predict_dist(one, rows), type = "density", at = one$frame[[1]])
    expect_equal(sum(log(density)), c(logLik(one)), label = family(one)$family)
  }
})

test_that("both packages' diagnose works with glmmTMB attached last", {
  library(glmmTMB)
  on.exit(detach("package:glmmTMB"))
  one <- glmmTMB(y ~ x + (1 | school), schools)
  expect_identical(evalq(diagnose, globalenv()), quantrecal::diagnose)
  expect_identical(diagnose(one, new_data = unknown, level = 0.8)$nobs, nrow(unknown))
  expect_identical(capture.output(diagnose(one)), capture.output(glmmTMB::diagnose(one)))
})

test_that("lme and gls predict a row alone, whatever factors they have", {
  rows <- transform(schools, grade = ordered(class), side = ifelse(x > 0, "right", "left"))
  formula <- y ~ grade + factor(pupil) + side
  for (one in list(nlme::lme(formula, rows, ~ 1 | school), nlme::gls(formula, rows))) {
    expect_equal(mean_of(one, rows[7, ]), fitted(one)[[7]])
  }
})

test_that("gls gives its own mean and spread, and its correlation's groups", {
  one <- nlme::gls(y ~ poly(x, 2), schools, nlme::corCompSymm(form = ~ 1 | school))
  expect_equal(mean_of(one), as.vector(predict(one, both)))
  expect_equal(sd_of(predict_dist(one, both)), rep(sigma(one), 4))
  expect_identical(recalibrate(one, unknown, "global")$labels$groups, "school")
  expect_error(recalibrate(one, schools), "trained on")
})

test_that("lme4's linear predictor is its own, whatever the formula", {
  rows <- transform(schools, twice = 2 * x, grade = ordered(pupil), is_high = w > 1.5)
  formulas <- c(
    y ~ poly(x, 2) + grade + offset(w) + (scale(x) || school),
    y ~ x + twice + class + (is_high | school) + (0 + class | pupil),
    y ~ 0 + (1 | school / class)
  )
  for (formula in formulas) {
    one <- suppressMessages(lme4::lmer(formula, rows, offset = x))
    expect_equal(mean_of(one, rows[c(200, 7), ]), unname(fitted(one)[c(200, 7)]))
  }
  summed <- lme4::lmer(y ~ class + (1 | school), rows, contrasts = list(class = "contr.sum"))
  expect_equal(mean_of(summed), unname(predict(summed, both, allow.new.levels = TRUE)))
})

test_that("nlme's variance functions give each row its own spread", {
  spreads <- list(
    nlme::varFixed(~ I(1 / w)),
    nlme::varIdent(form = ~ 1 | group * is_large),
    nlme::varPower(),
    nlme::varComb(nlme::varExp(form = ~ x | group), nlme::varPower(form = ~w))
  )
  rows <- transform(train, is_large = size > 6)
  for (spread in spreads) {
    one <- nlme::gls(y ~ x, rows, weights = spread)
    expected <- as.vector(attr(one$residuals, "std"))[1:9]
    expect_equal(sd_of(predict_dist(one, rows[1:9, ])), expected, tolerance = 1e-4)
  }
  leaking <- nlme::gls(amount ~ x, train, weights = ~amount)
  expect_error(recalibrate(leaking, calibration), "reads the outcome")
  one <- nlme::lme(y ~ x, schools, ~ 1 | school, weights = ~ I(1 / w))
  same <- lme4::lmer(y ~ x + (1 | school), schools, weights = w)
  expect_equal(sd_of(predict_dist(one, both)), sd_of(predict_dist(same, both)), tolerance = 1e-4)
})

test_that("a term that is centred within groups is refused", {
  one <- lme4::lmer(y ~ I(x - ave(x, school)) + (1 | school), schools)
  expect_error(recalibrate(one, known), "depends on the other rows")
})
