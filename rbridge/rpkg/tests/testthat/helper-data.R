# The noise grows with x, which a linear model with one variance gets wrong.
simulate_rows <- function(n, seed) {
  set.seed(seed)
  rows <- data.frame(
    x = runif(n, 1, 5),
    group = factor(sample(c("a", "b", "c"), n, replace = TRUE)),
    w = runif(n, 0.5, 3),
    size = sample(3:12, n, replace = TRUE),
    row.names = paste0("r", seq_len(n))
  )
  rows$y <- 2 * rows$x + as.integer(rows$group) + rnorm(n, sd = rows$x^2 / 5)
  rows$amount <- rgamma(n, shape = 5, scale = exp(rows$x / 3) / 5)
  rows$count <- rnbinom(n, mu = rows$w * exp(rows$x / 3), size = 3)
  rows$wins <- rbinom(n, rows$size, plogis(rows$x - 3))
  rows
}

train <- simulate_rows(400, 1)
calibration <- simulate_rows(1500, 2)
test <- simulate_rows(1500, 3)
new <- test[c(9, 4, 7), ]
fit <- lm(y ~ x + group, train)
rec <- recalibrate(fit, calibration, "local", fraction = 0.1)

intervals <- function(object, rows = new, ...) predict(object, rows, interval = "prediction", ...)
quantiles <- function(dist, probs) unname(predict(dist, type = "quantile", probs = probs))
global <- function(rows, ...) recalibrate(fit, rows, "global", ...)
features_of <- function(model, rows = calibration, ...) {
  recalibrate(model, rows, "global", response = "y", ...)$model$features
}
