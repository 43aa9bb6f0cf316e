# flexsurv's regressions and splines, which are read through their cumulative hazards.

# A curve is read at these quantiles of the training times, and at these multiples of their median.
curve_probs <- seq(0, 1, length.out = 200)
curve_multiples <- 10^seq(-4, 4, length.out = 300)

#' @export
read_fit.flexsurvreg <- function(fit) {
  loadNamespace("flexsurv")
  if (!is.null(fit$call[["bhazard"]])) refuse("A flexsurv fit with bhazard is not supported.")
  frame <- fit$data$m
  seen <- recorded_times(frame[[1]])
  middle <- stats::median(seen[seen > 0])
  hazards <- function(rows, times) {
    # Without covariates there is one curve, whatever the rows.
    newdata <- if (fit$ncovs > 0) rows
    found <- summary(fit, newdata, type = "cumhaz", t = times, ci = FALSE, tidy = TRUE)$est
    # Beyond this the survival underflows.
    found <- pmin(found, -log(.Machine$double.xmin))
    matrix(found, nrow(rows), length(times), byrow = TRUE)
  }
  forecast <- function(rows, inputs) {
    times <- sort(unique(c(stats::quantile(seen, curve_probs), middle * c(1, curve_multiples))))
    times <- times[times > 0]
    found <- hazards(rows, times)
    made <- hazard_forecast(times, found, seq_len(nrow(rows)), 1, found[, match(middle, times)])
    replace(made, "family", "whole_hazard_curve")
  }
  formula <- fit$all.formulae[[1]]
  columns <- unique(unlist(lapply(fit$all.formulae, function(each) all.vars(each[[length(each)]]))))
  list(
    formula = formula_of(formula[[2]], lapply(columns, as.name), environment(formula)),
    forecast = forecast,
    family = "whole_hazard_curve",
    frame = cbind(response_frame(seen), frame[intersect(columns, names(frame))]),
    fitted = function() if (all(columns %in% names(frame))) hazards(frame[columns], middle)[, 1]
  )
}
