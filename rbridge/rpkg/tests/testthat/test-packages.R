few <- calibration[1:200, ]
log_likelihood <- function(fit, rows, y) {
  sum(log(predict(predict_dist(fit, rows), type = "density", at = y)))
}
# A point model's forecast before any correction.
points_of <- function(fit, rows = few, ...) {
  recalibrate(fit, rows, "global", ...)$calibration$params$mean
}

test_that("betareg's and pscl's distributions give their own likelihoods", {
  rows <- transform(train, share = amount / 30)
  fits <- list(
    betareg::betareg(share ~ poly(x, 2) | group, rows, offset = log(w) / 10),
    pscl::zeroinfl(count ~ x + group | w, rows, offset = log(w)),
    pscl::zeroinfl(count ~ x + offset(log(w)) | 1, rows, dist = "geometric"),
    pscl::hurdle(count ~ x + group | w, rows, offset = log(w)),
    pscl::hurdle(count ~ x, rows, dist = "negbin", zero.dist = "poisson")
  )
  for (one in fits) {
    expect_equal(log_likelihood(one, rows, one$y), c(logLik(one)))
    expect_equal(predict(predict_dist(one, rows[1, ])), fitted(one)[1])
    expect_error(recalibrate(one, rows), "trained on")
  }
  hurdle <- fits[[5]]
  below <- t(apply(predict(hurdle, new, type = "prob", at = 0:60), 1, cumsum))
  for (prob in c(0.01, 0.3, 0.9)) {
    expect_equal(c(quantiles(predict_dist(hurdle, new), prob)), unname(rowSums(below < prob)))
  }
  model <- recalibrate(hurdle, few, "global")
  expect_equal(mean(predict(model, test)), mean(test$count), tolerance = 0.1)
})

test_that("nls is normal around its curve", {
  power <- 2
  curve <- nls(y ~ a[group] + b * x^power, train, list(a = 1:3, b = 1), weights = w)
  expect_equal(log_likelihood(curve, train, train$y), c(logLik(curve)), tolerance = 1e-4)
  expect_equal(predict(predict_dist(curve, new)), predict(curve, new), ignore_attr = TRUE)
  expect_error(recalibrate(curve, train), "trained on")
  centred <- nls(y ~ a + b * (x - mean(x)), train, list(a = 1, b = 1))
  expect_error(recalibrate(centred, few), "depends on the other rows")
})

test_that("quantreg gives its quantiles, or a point for one", {
  several <- quantreg::rq(y ~ poly(x, 2), c(0.1, 0.5, 0.9), train)
  expect_equal(quantiles(predict_dist(several, new), several$tau), unname(predict(several, new)))
  single <- quantreg::rq(y ~ poly(x, 2), 0.5, train)
  expect_equal(points_of(single), unname(predict(single, few)))
  for (one in list(several, single)) expect_error(recalibrate(one, train), "trained on")
})

test_that("ranger gives its prediction or its quantiles, on the response's own scale", {
  assign("forest_rows", train, globalenv())
  on.exit(rm("forest_rows", envir = globalenv()))
  forest <- ranger::ranger(log(amount) ~ x + group, forest_rows, num.trees = 20, num.threads = 1)
  relevelled <- transform(few, group = factor(group, c("c", "a", "b")))
  expect_equal(points_of(forest, relevelled), predict(forest, few)$predictions)
  model <- recalibrate(forest, few, "global")
  expect_equal(mean(predict(model, test)), mean(test$amount), tolerance = 0.1)
  expect_error(recalibrate(forest, train[1:100, ]), "trained on")

  leaves <- ranger::ranger(y ~ x, train, num.trees = 101, quantreg = TRUE, num.threads = 1)
  own <- predict(leaves, new, type = "quantiles", quantiles = 0.5)$predictions
  expect_equal(quantiles(predict_dist(leaves, new), 0.5), unname(own), tolerance = 0.02)
  classes <- ranger::ranger(group ~ x, train, num.trees = 2, num.threads = 1)
  expect_error(recalibrate(classes, few), "regression forest")
})

test_that("ranger's formula is read from the workspace only where the fit confirms it", {
  on.exit(rm(list = c("forest_rows", "form", "shift"), envir = globalenv()))
  workspace <- function(...) list2env(list(...), globalenv())
  grow <- function(...) {
    eval(substitute(ranger::ranger(..., forest_rows, num.trees = 20, num.threads = 1)), globalenv())
  }
  side_of <- function(forest) describe_fit(forest)$formula[[2]]
  workspace(forest_rows = train, form = log(amount) ~ x, shift = 1)
  logged <- grow(form)
  shifted <- grow(log(amount + shift) ~ x)
  expect_identical(side_of(logged), quote(log(amount)))
  expect_identical(side_of(shifted), quote(log(amount + shift)))

  workspace(form = amount ~ x, shift = 9)
  plain <- grow(form)
  expect_error(recalibrate(logged, few), "has lost it")
  expect_error(recalibrate(shifted, few), "has lost it")
  workspace(form = sqrt(amount) ~ x)
  expect_identical(side_of(plain), quote(amount))
  workspace(forest_rows = NULL)
  expect_error(recalibrate(plain, few), "has lost it")
})

test_that("workflows and parsnip fits give their own predictions", {
  linear <- parsnip::linear_reg()
  forest <- parsnip::set_engine(parsnip::rand_forest("regression", trees = 50), "ranger")
  rows <- train[c("amount", "x", "group", "size")]
  recipe <- recipes::recipe(amount ~ ., rows) |>
    recipes::update_role(size, new_role = "id") |>
    recipes::step_dummy(group)
  logged <- recipes::step_log(recipe, amount, skip = TRUE)
  last <- log(amount) ~ x
  flow <- function(preprocessor, spec) parsnip::fit(workflows::workflow(preprocessor, spec), rows)
  fits <- list(
    parsnip::fit(linear, log(amount) ~ x + group, rows),
    parsnip::fit(forest, log(amount) ~ x + group, rows),
    flow(log(amount) ~ x + group, linear),
    flow(recipe, forest),
    parsnip::fit(workflows::add_model(workflows::workflow(recipe), linear, formula = last), rows),
    flow(logged, linear)
  )
  for (one in fits) {
    model <- recalibrate(one, few, "global")
    expect_equal(model$calibration$params$mean, unname(predict(one, few)$.pred))
    expect_named(model$calibration$covariates, c("x", "group"))
    expect_identical(is.null(model$model$transform), identical(one, fits[[4]]))
  }
  expect_output(print(model), "on the log\\(amount")
  for (one in fits) expect_error(recalibrate(one, rows), "trained on")

  by_columns <- parsnip::fit_xy(linear, rows["x"], rows$amount)
  expect_equal(points_of(by_columns, response = "amount"), unname(predict(by_columns, few)$.pred))
  changed <- flow(recipes::step_mutate(recipe, dplyr::across(amount, log), skip = TRUE), linear)
  expect_error(recalibrate(changed, few), "changes the outcome with step_mutate")
  centred <- flow(recipes::step_mutate(recipe, x = x - mean(x)), linear)
  expect_error(recalibrate(centred, few), "depends on the other rows")
})

test_that("a recipe that imputes is given the rows with NA", {
  recipe <- recipes::recipe(y ~ x + w + group, train) |>
    recipes::step_impute_mean(x) |>
    recipes::step_impute_mode(group)
  flow <- parsnip::fit(workflows::workflow(recipe, parsnip::linear_reg()), train)
  rows <- within(few, {
    x[1:20] <- NA
    group[11:30] <- NA
    w[200] <- NA
  })
  model <- recalibrate(flow, rows)
  expect_equal(model$calibration$params$mean, unname(predict(flow, rows[-200, ])$.pred))
  expect_equal(predict(model, rows[11, ]), predict(model, rows)[11])
  expect_identical(unname(which(is.na(predict(model, rows)))), 200L)
})

test_that("any other numeric prediction is a point, whose family is learned", {
  robust <- MASS::rlm(y ~ x + group, train)
  smooth <- loess(y ~ x, train, surface = "direct")
  for (one in list(robust, smooth)) {
    expect_equal(points_of(one), unname(predict(one, few)))
    expect_error(recalibrate(one, train), "trained on")
  }
  counts <- recalibrate(function(rows) rows$w * exp(rows$x / 3), calibration, response = "count")
  expect_output(print(counts), "negative_binomial around a point.*Features: +x, w")
  expect_true(all(intervals(counts)[, -1] %% 1 == 0))
  expect_error(predict_dist(robust, new), "only a point")
  expect_error(recalibrate(lm(train$y ~ train$x), few), "Refit with data =")
  expect_error(recalibrate(MASS::polr(group ~ x, train), few), "must be numeric|a number for each")
  expect_error(recalibrate(structure(list(), class = "odd"), few), "'odd', has no predict method")
})

test_that("another package can add a method", {
  read_line <- function(fit) {
    forecast <- function(rows, inputs) distribution("normal", mean = fit$slope * rows$x, sd = 2)
    list(formula = y ~ x, forecast = forecast)
  }
  registerS3method("read_fit", "line", read_line, asNamespace("quantrecal"))
  line <- structure(list(slope = 3), class = "line")
  expect_equal(c(quantiles(predict_dist(line, new), 0.9)), qnorm(0.9, 3 * new$x, 2))
  expect_output(print(recalibrate(line, few, "global")), "Model: +y ~ x")
})
