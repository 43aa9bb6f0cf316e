suppressWarnings(loadNamespace("glmmTMB"))
rows <- simulate_rows(240, 4)
rows$unit <- factor(rep(1:20, 12))
rows$shared <- rows$x + rnorm(20)[rows$unit] + rnorm(240)
rows$share <- plogis(rows$x - 3 + rnorm(240))
halves <- list(list(1:120, 121:240), list(121:240, 1:120))

# The forecast of the second half by the package's copy on the first.
copy_forecast <- function(fit) {
  model <- describe_model(fit, rows, list(), NULL, NULL)
  own <- own_rows(model)
  testthat::expect_identical(row.names(own), row.names(rows))
  copy <- refitting_of(model, own, seq_len(nrow(own)))$copy(1:120)
  base_dist(copy, own[121:240, ], list())$params
}

fits <- list(
  function(d) lm(log(amount) ~ splines::ns(x, 4) + group, d, weights = w),
  function(d) glm(count ~ poly(x, 2) + offset(log(w)), poisson, d),
  function(d) glm(count ~ x, poisson, d, offset = log(w), weights = size),
  function(d) glm(cbind(wins, size - wins) ~ x, binomial, d),
  function(d) glm(wins / size ~ x, binomial, d, weights = size),
  function(d) MASS::glm.nb(count ~ x + offset(log(w)), d),
  function(d) nls(amount ~ a * exp(b * x), d, start = list(a = 1, b = 0.3)),
  function(d) mgcv::gam(amount ~ s(x), Gamma("log"), d, method = "REML"),
  function(d) mgcv::gamm(shared ~ s(x), random = list(unit = ~1), data = d),
  function(d) lme4::lmer(shared ~ x + (1 | unit), d),
  function(d) nlme::lme(shared ~ x, d, ~ 1 | unit, weights = nlme::varPower(form = ~x)),
  function(d) nlme::gls(y ~ x, d, weights = nlme::varPower(form = ~x)),
  function(d) glmmTMB::glmmTMB(shared ~ x + (1 | unit), d),
  function(d) betareg::betareg(share ~ x | x, d),
  function(d) pscl::hurdle(count ~ x | w, d),
  function(d) quantreg::rq(y ~ x, c(0.2, 0.5, 0.8), d)
)

test_that("a copy forecasts as the same model does when fitted to its rows by hand", {
  for (train_on in fits) {
    by_hand <- describe_model(train_on(rows[1:120, ]), rows, list(), NULL, NULL)
    expected <- base_dist(by_hand, rows[121:240, ], list())$params
    label <- deparse1(body(train_on))
    expect_equal(copy_forecast(train_on(rows)), expected, tolerance = 1e-3, label = label)
    expect_output(print(recalibrate(train_on(rows), method = "global", cv = 2)), "240, out of fold")
  }
})

test_that("a fit alone is corrected for new rows, and is kept as it was", {
  own <- recalibrate(fit)
  expect_identical(coef(own$model$fit), coef(fit))
  score <- function(model) mean(crps(test$y, predict_dist(model, test)))
  expect_lt(score(own), score(fit))
  expect_equal(coverage(test$y, predict_dist(own, test)), 0.95, tolerance = 0.025)
  path <- tempfile()
  saveRDS(own, path)
  expect_identical(intervals(readRDS(path)), intervals(own))
})

test_that("the rows may be given in any order, and others are refused", {
  alone <- recalibrate(fit, method = "global")
  expect_equal(intervals(recalibrate(fit, train[400:1, ], "global", cv = 5)), intervals(alone))
  expect_error(recalibrate(fit, train), "pass cv = 5")
  expect_error(recalibrate(fit, test[1:400, ], cv = 5), "not the 400 rows")
  expect_error(recalibrate(fit, guarantee = TRUE), "guarantee = TRUE needs")
  expect_error(recalibrate(fit, test, refit = identity), "refit goes with cv")
  expect_error(recalibrate(fit, cv = list(1:3)), "list of pairs")
})

test_that("the rows are those that the call chose, wherever its variables were", {
  holes <- rows
  holes$x[1:10] <- NA
  holes$w[11:15] <- 0
  count <- function(fit) nobs(recalibrate(fit, method = "global"))
  expect_identical(count(lm(y ~ x, holes, weights = w)), 225L)
  expect_identical(count(lm(y ~ ., rows[c("y", "x")], subset = x > 2)), sum(rows$x > 2))
  expect_identical(count(with(rows, lm(y ~ log(x)))), 240L)
  gone <- rows
  kept <- lm(y ~ x, gone, weights = w)
  rm(gone)
  expect_identical(count(kept), 240L)
})

test_that("data or a call that have changed are refused", {
  changing <- rows
  level <- 0.5
  changed <- lm(y ~ log(x), changing)
  quantile <- quantreg::rq(y ~ x, level, rows)
  level <- 0.8
  expect_error(recalibrate(quantile), "cannot be refitted faithfully")
  changing$y[5] <- 0
  expect_error(recalibrate(changed), "have changed")
  expect_s3_class(recalibrate(changed, rows, "global", cv = 5), "recalibrated")
})

test_that("a rare level neither ends the call nor widens the intervals", {
  rare <- rows
  rare$group <- replace(as.character(rare$group), 1, "rare")
  rare$flag <- as.numeric(seq_len(240) == 2)
  rare$y[1:2] <- 1000
  own <- recalibrate(lm(y ~ x + group + flag, rare), method = "global", cv = halves)
  without <- recalibrate(lm(y ~ x + group, rare[-(1:2), ]), method = "global", cv = 2)
  width <- function(rec) diff(predict(rec, type = "quantile", probs = c(0.001, 0.999))[3, ])
  expect_equal(width(own), width(without), tolerance = 0.3)
})

test_that("workflows, forests and functions are refitted", {
  dispersion <- function(rec) rec$recalibration$description$dispersion
  errors <- unlist(lapply(halves, function(pair) {
    rows$y[pair[[2]]] - predict(lm(y ~ x, rows[pair[[1]], ]), rows[pair[[2]], ])
  }))
  flow <- workflows::workflow(recipes::recipe(y ~ x, rows), parsnip::linear_reg())
  as_function <- function(d) {
    made <- lm(y ~ x, d)
    function(new) predict(made, new)
  }
  for (model in list(parsnip::fit(flow, rows), parsnip::fit(parsnip::linear_reg(), y ~ x, rows))) {
    expect_equal(dispersion(recalibrate(model, rows, "global", cv = halves)), mean(errors^2))
  }
  own <- recalibrate(as_function(rows), rows, "global",
    response = "y", cv = halves, refit = as_function
  )
  expect_equal(dispersion(own), mean(errors^2))
  expect_error(recalibrate(as_function(rows), rows, response = "y", cv = 5), "Pass refit")
  forest <- ranger::ranger(y ~ x + w, rows, num.trees = 50, num.threads = 1)
  own <- recalibrate(forest, rows, "global", cv = 5)
  expect_equal(dispersion(own), forest$prediction.error, tolerance = 0.2)
})

test_that("with time the result updates", {
  dated <- cbind(train, day = 1:400)
  stream <- recalibrate(lm(y ~ x, dated[1:350, ]), time = "day")
  later <- update(stream, dated[351:390, ])
  expect_false(identical(intervals(later, dated[400, ]), intervals(stream, dated[400, ])))
})

test_that("a fit is diagnosed out of fold", {
  expect_false(diagnose(fit)$calibrated)
  expect_false(isFALSE(diagnose(glm(amount ~ x, Gamma("log"), train))$calibrated))
  expect_identical(diagnose(recalibrate(fit, method = "global"))$verdict, diagnose(fit)$verdict)
  mixed <- glmmTMB::glmmTMB(shared ~ x + (1 | unit), rows)
  expect_match(diagnose(mixed, cv = 2)$title, "out of fold")
})
