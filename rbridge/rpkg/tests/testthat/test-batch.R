sorted <- function(rows) rows[order(rows$x), ]

test_that("a term that depends on the other rows is refused, in any order and for one row", {
  terms <- c(
    "I(x - min(x))", "I(x / max(x))", "I(x > median(x))", "pmin(x, quantile(x, 0.99))", "rank(x)",
    "cumsum(x)", "ave(x, group)", "I(scale(x)^2)", "cut(x, 3)", "offset(log(x / mean(x)))",
    "as.numeric(factor(size))", "seq_along(x)"
  )
  for (term in terms) {
    one <- lm(reformulate(term, "y"), sorted(train))
    expect_error(recalibrate(one, sorted(calibration)), "depends on the other rows", label = term)
    expect_error(predict_dist(one, new[1, ]), "depends on the other rows", label = term)
  }
})

test_that("a term that stands alone is not", {
  terms <- c(
    "poly(x, w, degree = 2)", "scale(x)", "splines::ns(x, 3)", "cut(x, c(0, 3, 5))", "log(x - 1)",
    "factor(size)", "relevel(group, 'b')", "I(x - mean(train$x))", "interaction(group, x > 3)",
    "sapply(x, function(value) min(value, 3))"
  )
  for (term in terms) {
    one <- lm(reformulate(term, "y"), train)
    expect_equal(predict(predict_dist(one, new)), predict(one, new), label = term)
  }
})

test_that("weights and offsets that are rescaled on each batch are refused", {
  shares <- lm(y ~ x, train, weights = w / sum(w))
  expect_error(recalibrate(shares, calibration), "w/sum\\(w\\), which depends on the other rows")
  expect_equal(
    predict(predict_dist(shares, new, var_weights = 0.01), interval = "prediction"),
    predict(shares, new, interval = "prediction", weights = 0.01)
  )
  rates <- glm(count ~ x, poisson, train, offset = log(w / mean(w)))
  expect_error(predict_dist(rates, new[1, ]), "depends on the other rows.*pass offset")
})

test_that("a function whose prediction depends on the other rows is refused", {
  expect_error(features_of(function(rows) rows$x - mean(rows$x)), "depends on the other rows")
  expect_identical(features_of(function(rows) rows$x + rnorm(nrow(rows))), "x")
})
