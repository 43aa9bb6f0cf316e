# Made the files in this folder, with version 0.1.0 of the R and the Python package. They stand for
# the files that users hold, so never make them again with later code.

library(quantrecal)

draw_rows <- function(n) {
  rows <- data.frame(
    x = round(runif(n, 1, 5), 2),
    group = factor(sample(c("a", "b", "c"), n, replace = TRUE)),
    grade = ordered(sample(c("low", "high"), n, replace = TRUE), c("low", "high")),
    years = round(runif(n, 0.5, 3), 1)
  )
  rows$y <- round(rows$x^2 + as.integer(rows$group) + rnorm(n, sd = rows$x^2 / 8), 2)
  rows$capped <- pmin(rows$y, 20)
  rows$amount <- round(rgamma(n, shape = 5, scale = exp(rows$x / 3)), 2)
  rows$count <- rnbinom(n, mu = rows$years * exp(rows$x / 2), size = 3)
  rows
}

set.seed(1)
train <- draw_rows(40)
calibration <- draw_rows(300)
new <- draw_rows(60)
row.names(new) <- paste0("r", seq_len(nrow(new)))
new$x[2] <- NA

linear <- lm(y ~ x + group + grade, train)
local <- recalibrate(linear, calibration, "local", fraction = 0.3)
censored <- lm(capped ~ x, train)
counts <- glm(count ~ x + group, poisson, train, offset = log(years))
logged <- lm(log(amount) ~ x, train)
by_hand <- function(rows) distribution("normal", mean = 6 * rows$x - 5, sd = 2)

objects <- list(
  auto = recalibrate(linear, calibration),
  local = local,
  guaranteed = recalibrate(censored, calibration, "global", guarantee = TRUE, bounds = c(NA, 20)),
  counts = recalibrate(counts, calibration, exposure = "years"),
  log = recalibrate(logged, calibration, "global"),
  by_hand = recalibrate(by_hand, calibration, "local", response = "y", features = "x"),
  dist = predict_dist(local, new)
)

probs <- c(0.01, 0.1, 0.5, 0.9, 0.99)
for (name in names(objects)) {
  object <- objects[[name]]
  dist <- if (name == "dist") object else predict_dist(object, new)
  saved <- list(
    object = object,
    new = new,
    probs = probs,
    quantiles = predict(dist, type = "quantile", probs = probs),
    intervals = predict(dist, interval = "prediction", level = 0.9)
  )
  saveRDS(saved, paste0(name, ".rds"), compress = "xz")
}
