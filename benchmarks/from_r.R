# R's side of from_r.py, which runs it in a folder that holds the rows and the installed package.
# It prints the seconds of each job that is named.
library(quantrecal, lib.loc = ".")
arguments <- commandArgs(trailingOnly = TRUE)
clock <- if (arguments[[1]] == "cpu") c("user.self", "sys.self") else "elapsed"
budget <- as.numeric(arguments[[2]])

stones <- function(name) ggplot2::diamonds[scan(name, quiet = TRUE), ]
calibration <- stones("calibration")
test <- stones("test")
rows <- read.csv("rows.csv")
past <- rows[2001:5000, ]
later <- rows[5001:6000, ]

# glm's own iteration diverges on these data, and mgcv's Newton steps do not.
fit_glm <- function(train) {
  formula <- price ~ carat + cut + color + clarity + depth + table + x + y + z
  start <- coef(mgcv::gam(formula, Gamma("log"), train, method = "REML"))
  glm(formula, Gamma("log"), train, start = start)
}
delayedAssign("fit", fit_glm(stones("train")))
delayedAssign("default", recalibrate(fit, calibration))
delayedAssign("stream", recalibrate(lm(y ~ x, rows[1:2000, ]), past, time = "day"))
delayedAssign("mixed", lme4::lmer(y ~ x + (1 | unit), rows[1:2000, ]))
stone <- test[1, ]
days <- split(later[1:100, ], 1:100)

intervals <- function(...) predict(..., interval = "prediction")
jobs <- list(
  default = function() intervals(recalibrate(fit, calibration), test),
  local = function() intervals(recalibrate(fit, calibration, "local", fraction = 0.2), test),
  row = function() for (call in 1:100) intervals(default, stone),
  update = function() Reduce(update, days, stream),
  backtest = function() intervals(backtest(stream, later)),
  mixed = function() intervals(recalibrate(mixed, past, "local", fraction = 0.2), later)
)

best_time <- function(job) {
  job()
  times <- numeric()
  while (sum(times) < budget) {
    times <- c(times, sum(system.time(job(), gcFirst = FALSE)[clock]))
  }
  min(times)
}
cat(vapply(jobs[arguments[-(1:2)]], best_time, 0))
