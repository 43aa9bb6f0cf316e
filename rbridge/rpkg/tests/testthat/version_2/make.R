# Made the files in this folder. Once released they stand for the files that users hold, so never
# make them again with later code.

library(quantrecal)

draw_rows <- function(days) {
  rows <- expand.grid(site = letters[1:10], day = days)
  rows$x <- round(runif(nrow(rows), 1, 5), 2)
  rows$y <- round(rows$x^2 + as.integer(rows$site) / 3 + rnorm(nrow(rows), sd = rows$x / 2), 2)
  rows
}

set.seed(1)
linear <- lm(y ~ x, draw_rows(1:4))
calibration <- draw_rows(5:34)
new <- draw_rows(35:36)

objects <- list(
  groups = recalibrate(linear, calibration, groups = "site"),
  stream = recalibrate(linear, calibration, "global", time = "day", groups = "site")
)

probs <- c(0.01, 0.1, 0.5, 0.9, 0.99)
for (name in names(objects)) {
  dist <- predict_dist(objects[[name]], new)
  saved <- list(
    object = objects[[name]],
    new = new,
    probs = probs,
    quantiles = predict(dist, type = "quantile", probs = probs),
    intervals = predict(dist, interval = "prediction", level = 0.9)
  )
  saveRDS(saved, paste0(name, ".rds"), compress = "xz")
}
