# Censored outcomes: which fits have them, and which of those can be read.

is_survival_fit <- function(fit) {
  inherits(fit, c("survreg", "coxph", "flexsurvreg")) ||
    identical(or_null(fit[["treetype"]]), "Survival")
}

# Any other model of a censored outcome would have its risk scores taken for times.
check_censoring_is_read <- function(fit) {
  left <- or_null(stats::formula(fit)[[2]])
  is_censored <- inherits(fit, c("survfit", "flexsurvmix", "crq", "crqs")) ||
    "Surv" %in% all.names(left) ||
    inherits(or_null(kept_frame(fit)[[1]]), "Surv") ||
    inherits(or_null(fit[["y"]]), "Surv") ||
    identical(or_null(fit[["spec"]][["mode"]]), "censored regression") ||
    isTRUE(grepl("^(Cox PH|cnorm|clog|cpois|bcg)", or_null(fit[["family"]][["family"]])))
  if (is_censored && !is_survival_fit(fit)) {
    refuse(
      "The fit is a model of a censored outcome, of which only survreg, coxph, flexsurvreg and ",
      "ranger are read. Give it as a function that returns a distribution(), with a Surv column ",
      "as response."
    )
  }
}

refuse_censored_folds <- function() {
  refuse("cv does not take censored outcomes in R. Pass held-out rows as newdata.")
}

# Each row's range (lower, upper] and any late entry, by the type of the Surv object.
surv_ranges <- function(y) {
  type <- attr(y, "type")
  y <- unclass(y)
  status <- y[, ncol(y)]
  time <- y[, if (type == "counting") 2 else 1]
  # An interval's codes are 0 for right-censored, 1 for exact, 2 for left-censored and 3 for both.
  code <- switch(type,
    right = ,
    counting = ,
    interval = status,
    left = 2 - status,
    refuse("The response has several kinds of event, and competing risks are not supported.")
  )
  list(
    lower = ifelse(code == 2, -Inf, time),
    upper = ifelse(code == 0, Inf, ifelse(code == 3, y[, 2], time)),
    entry = if (type == "counting") y[, 1]
  )
}

# One number for each row of a Surv object: the time by which Python knows the row.
recorded_times <- function(y) {
  ranges <- surv_ranges(y)
  ifelse(is.finite(ranges$upper), ranges$upper, ranges$lower)
}

# The forecast from cumulative `hazards`, with one row a curve and one column for each of `times`.
hazard_forecast <- function(times, hazards, curve, risk, fitted = NULL) {
  params <- list(times = times, hazards = hazards, curve = curve, risk = risk)
  list(family = "hazard_curve", params = params, fitted = fitted)
}
