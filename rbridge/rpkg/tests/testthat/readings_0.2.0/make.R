# Made the files in this folder with version 0.2.0, which read these fits otherwise than later
# versions do. They stand for the files that users hold, so never make them again with later code.
#
# Each .qr file is qr.save(qr.recalibrate(fit, rows, response, qr.GlobalRecalibrator())) of the fit
# and the rows in the .rds file of its name, and quantiles.npz holds its forecasts of those rows.

library(quantrecal)

draw_rows <- function(groups) {
  rows <- data.frame(g = factor(rep(groups, each = 6)))
  rows$x <- round(runif(nrow(rows)), 2)
  rows$w <- sample(1:4, nrow(rows), replace = TRUE)
  mean <- exp(1 + rows$x + sin(as.integer(as.character(rows$g))))
  rows$count <- rpois(nrow(rows), mean)
  rows$wins <- rbinom(nrow(rows), 9, mean / (mean + 4))
  rows$y <- round(log(mean) + rnorm(nrow(rows)) / sqrt(rows$w), 2)
  rows
}

set.seed(1)
train <- draw_rows(1:10)
known <- draw_rows(rep(1:10, 2))
both <- draw_rows(1:20)

fits <- list(
  poisson = lme4::glmer(count ~ x + (1 | g), train, poisson),
  binomial = lme4::glmer(cbind(wins, 9 - wins) ~ x + (1 | g), train, binomial),
  smooth = mgcv::gam(y ~ x + s(g, bs = "re"), data = train),
  gamm = mgcv::gamm(y ~ s(x, k = 4), data = train, weights = w)$gam
)

probs <- c(0.01, 0.1, 0.5, 0.9, 0.99)
for (name in names(fits)) {
  rows <- if (name == "smooth") known else both
  object <- recalibrate(fits[[name]], rows, "global")
  dist <- predict_dist(object, rows)
  saved <- list(
    object = object,
    fit = fits[[name]],
    new = rows,
    probs = probs,
    quantiles = predict(dist, type = "quantile", probs = probs),
    intervals = predict(dist, interval = "prediction", level = 0.9)
  )
  saveRDS(saved, paste0(name, ".rds"), compress = "xz")
}
