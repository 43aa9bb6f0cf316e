# The R side of panels.py, which gives the base, three files and the probabilities.
library(quantrecal, warn.conflicts = FALSE)

given <- commandArgs(trailingOnly = TRUE)
bases <- list(
  ets = function(rows) distribution("normal", mean = rows$ets, sd = rows$ets_sd),
  theta = "theta"
)
past <- read.csv(given[[2]])
model <- recalibrate(bases[[given[[1]]]], past, response = "y", time = "ds", groups = "unique_id")
probs <- as.numeric(given[-(1:4)])
quantiles <- predict(model, read.csv(given[[3]]), type = "quantile", probs = probs)
write.csv(quantiles, given[[4]], row.names = FALSE)
