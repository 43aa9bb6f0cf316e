# survival's survreg and coxph.

#' @export
read_fit.survreg <- function(fit) {
  reading <- read_survival(fit)
  if (length(fit$scale) > 1) refuse("A survreg fit with strata is not supported.")
  law <- if (is.character(fit$dist)) fit$dist else "its own"
  family <- survreg_families[[law]] %||% refuse_family(law, toString(names(survreg_families)))
  forecast <- function(rows, inputs) {
    centre <- bare(stats::predict(fit, rows, type = "lp"))
    params <- switch(family,
      normal = list(mean = centre, sd = fit$scale),
      lognormal = list(meanlog = centre, sdlog = fit$scale),
      list(shape = 1 / fit$scale, scale = exp(centre))
    )
    list(family = family, params = params, fitted = centre)
  }
  c(reading, list(forecast = forecast, family = family))
}

survreg_families <- list(
  weibull = "weibull", exponential = "weibull", rayleigh = "weibull", gaussian = "normal",
  lognormal = "lognormal", loggaussian = "lognormal", loglogistic = "log_logistic"
)

#' @export
read_fit.coxph <- function(fit) {
  reading <- read_survival(fit)
  if (inherits(fit, "coxphms")) refuse("Competing risks and several states are not supported.")
  if (isTRUE(fit[["n.id"]] < fit$n) || !is.null(attr(fit$terms, "specials")$tt)) {
    refuse("Covariates that vary in time are not supported: give each subject one row.")
  }
  terms <- survival::untangle.specials(fit$terms, "strata")$vars
  if (is.null(fit[["baseline"]])) fit <- with_baseline(fit, terms)
  baseline <- fit$baseline
  forecast <- function(rows, inputs) {
    labels <- lapply(terms, function(term) eval(str2lang(term), rows, environment(fit$terms)))
    stratum <- unpadded(if (length(terms) > 0) do.call(paste, c(labels, sep = ",")) else "")
    curve <- rep_len(match(stratum, baseline$strata), nrow(rows))
    if (anyNA(curve)) refuse("The stratum ", listed(stratum[is.na(curve)][[1]]), " is new")
    centre <- bare(stats::predict(fit, rows, type = "lp", reference = "sample"))
    hazard_forecast(baseline$times, baseline$hazards, curve, exp(centre), centre)
  }
  c(reading, list(fit = fit, forecast = forecast, family = "hazard_curve"))
}

# The fit with all that survfit() and predict() would look up in its data, which may later be gone.
with_baseline <- function(fit, terms) {
  if (length(terms) > 0) {
    frame <- stats::model.frame(fit)
    if (!is.null(fit[["y"]]) && !isTRUE(all.equal(c(unclass(frame[[1]])), c(unclass(fit$y))))) {
      refuse("The fit's data have changed, and its strata with them. Refit it with model = TRUE.")
    }
    fit$strata <- survival::strata(frame[terms], shortlabel = TRUE)
  }
  # survfit() warns that a curve at the mean of an interaction is of no use, but it is rescaled.
  found <- suppressWarnings(survival::basehaz(fit, centered = TRUE))
  parts <- split(found, unpadded(found[["strata"]] %||% ""))
  times <- sort(unique(found$time))
  on_grid <- function(part) c(0, part$hazard)[findInterval(times, part$time) + 1]
  hazards <- do.call(rbind, lapply(parts, on_grid))
  fit$baseline <- list(times = times, hazards = hazards, strata = names(parts))
  fit
}

# strata() pads its labels to the widest among the rows that it is given.
unpadded <- function(labels) gsub(" *, *", ",", gsub("= +", "=", trimws(labels)))

read_survival <- function(fit) {
  loadNamespace("survival")
  has_frailty <- any(startsWith(all.names(fit$terms[[3]]), "frailty"))
  if (has_frailty || !is.null(attr(fit$terms, "offset"))) {
    refuse("A survival fit with an offset or a frailty is not supported.")
  }
  formula <- stats::formula(fit$terms)
  formula[[3]] <- without_strata(formula[[3]])
  has_times <- inherits(fit[["y"]], "Surv") && !inherits(fit, "coxphms")
  list(
    formula = if (is.null(attr(fit$terms, "specials")$strata)) fit$terms else formula,
    frame = if (has_times) response_frame(recorded_times(fit$y)),
    fitted = function() fit$linear.predictors,
    levels = fit[["xlevels"]]
  )
}

# The right side of a formula, with the variables of strata() as ordinary terms.
without_strata <- function(side) {
  if (!is.call(side)) {
    return(side)
  }
  if (deparse1(side[[1]]) %in% c("strata", "survival::strata")) {
    return(call("(", formula_of(NULL, lapply(all.vars(side), as.name), baseenv())[[3]]))
  }
  as.call(c(side[[1]], lapply(as.list(side)[-1], without_strata)))
}
