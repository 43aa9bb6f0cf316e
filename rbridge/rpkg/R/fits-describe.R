# What a fitted model says about itself: its family, response, columns and row inputs.

# Everything about a fit that does not depend on new rows.
describe_fit <- function(fit) {
  kind <- class(fit)[[1]]
  if (!kind %in% c("lm", "aov", "glm", "negbin", "gam", "bam")) {
    refuse(
      "The fit must come from lm, glm, MASS::glm.nb or mgcv::gam, but its class is ",
      listed(kind), ". Give any other model as a function of the rows."
    )
  }
  check_convergence(fit)
  family <- describe_family(fit)
  variables <- as.list(attr(stats::terms(fit), "variables"))[-1]
  # Offsets, and the z of y ~ . - z, are variables that belong to no term.
  variables_by_terms <- as.matrix(attr(stats::terms(fit), "factors"))
  in_terms <- which(rowSums(variables_by_terms) > 0)
  describe <- if (family$name == "binomial") describe_successes else describe_response
  response <- describe(fit, variables[[1]])
  sources <- input_sources(fit, family$name, response)
  list(
    fit = for_prediction(fit),
    family = family,
    response = response,
    transform = response$transform,
    columns = columns_of(variables[-1], fit),
    covariates = columns_of(variables[in_terms], fit),
    prototypes = prototypes_of(fit),
    sources = sources,
    leaking = leaking_inputs(fit, response, sources),
    input_columns = lapply(sources, function(source) columns_of(list(source), fit))
  )
}

# The training rows' outcomes and fitted means, both on the model's scale.
training_rows <- function(model) {
  fit <- model$fit
  # Under na.exclude, residuals() would add an NA for each row that was dropped.
  fit$na.action <- NULL
  fitted <- bare(fit$fitted.values)
  y <- bare(fit[["y"]] %||% (fitted + stats::residuals(fit, type = "response")))
  if (!is.null(model$sources$trials)) y <- round(y * bare(fit$prior.weights))
  list(y = y, fitted = fitted)
}

check_convergence <- function(fit) {
  problem <- if (isFALSE(fit[["converged"]])) {
    "Refit it with better starting values (start =) or more iterations (maxit =)."
  } else if (!is.null(fit[["th.warn"]])) {
    paste0("For theta: ", fit$th.warn, ". If theta is huge, fit a Poisson model instead.")
  } else if (identical(fit[["outer.info"]][["conv"]], "iteration limit reached")) {
    "The search for its smoothing parameters reached its iteration limit."
  }
  if (!is.null(problem)) refuse("The fit did not converge. ", problem)
}

describe_family <- function(fit) {
  if (!inherits(fit, "glm")) {
    return(list(name = "student_t"))
  }
  known <- c(
    gaussian = "normal", Gamma = "gamma", inverse.gaussian = "inverse_gaussian",
    poisson = "poisson", binomial = "binomial", Tweedie = "tweedie",
    `Negative Binomial` = "negative_binomial", quasipoisson = "negative_binomial"
  )
  label <- sub("[(].*", "", fit$family$family)
  if (!label %in% names(known)) {
    refuse(
      "The family ", listed(label), " has no distribution to recalibrate here. Refit with one of ",
      toString(names(known)), ", or give the model as a function of the rows."
    )
  }
  list(
    name = known[[label]],
    quasi = label == "quasipoisson",
    # This is summary(fit)$dispersion, without the rest of the summary.
    dispersion = fit[["sig2"]] %||%
      (sum(fit$weights * fit$residuals^2, na.rm = TRUE) / fit$df.residual),
    # MASS, mgcv and statmod each store theta and the power in their own way, so both are read
    # from the variance function.
    variance = fit$family$variance
  )
}

# The expression that gives the outcome on its own scale, and the transform that the fit applies.
describe_response <- function(fit, left) {
  if (is_call_to(left, "I")) left <- left[[2]]
  left <- as_log1p(left)
  transform <- NULL
  if (is_call_to(left, c("log", "log2", "log10", "log1p", "sqrt")) && length(left) == 2) {
    transform <- as.character(left[[1]])
    left <- left[[2]]
  }
  if (!is.name(left)) {
    refuse(
      "The response ", deparse1(stats::terms(fit)[[2]]), " has a transform that cannot be undone. ",
      "Use log, log2, log10, log1p or sqrt of one column, or fit a column of transformed values."
    )
  }
  list(outcome = left, transform = transform)
}

# Rewrites log(y + 1) and log(1 + y) as log1p(y).
as_log1p <- function(expression) {
  is_log <- is_call_to(expression, "log") && length(expression) == 2
  if (!is_log || !is_call_to(expression[[2]], "+")) {
    return(expression)
  }
  addends <- as.list(expression[[2]])[-1]
  others <- Filter(function(addend) !identical(addend, 1), addends)
  if (length(addends) == 2 && length(others) == 1) call("log1p", others[[1]]) else expression
}

# The expressions for a binomial fit's successes and trials, from each form that glm() accepts.
describe_successes <- function(fit, left) {
  if (is_call_to(left, "cbind")) {
    successes <- left[[2]]
    failures <- left[[3]]
    # In cbind(k, n - k) the trials are known before the outcome is.
    is_difference <- is_call_to(failures, "-") && length(failures) == 3
    known <- is_difference && identical(failures[[3]], successes)
    trials <- if (known) failures[[2]] else call("+", successes, failures)
    return(list(outcome = successes, trials = trials))
  }
  if (is.matrix(fit[["model"]][[1]])) {
    return(list(outcome = bquote(.(left)[, 1]), trials = bquote(rowSums(.(left)))))
  }
  if (all(fit[["y"]] %in% 0:1)) {
    # The weights of yes-or-no rows count cases, not trials.
    return(list(outcome = left, levels = levels(fit[["model"]][[1]])))
  }
  list(outcome = left, trials = fit$call[["weights"]], proportion = TRUE)
}

# The expressions from which the fit took its row inputs.
input_sources <- function(fit, family, response) {
  weights <- prior_weights(fit)
  sources <- list(
    offset = if (any(fit[["offset"]] != 0)) fit$call[["offset"]],
    var_weights = if (has_dispersion(fit, family) && any(weights != 1)) fit$call[["weights"]],
    trials = response$trials
  )
  Filter(Negate(is.null), sources)
}

prior_weights <- function(fit) fit[[if (inherits(fit, "glm")) "prior.weights" else "weights"]]

has_dispersion <- function(fit, family) {
  !family %in% c("poisson", "binomial", "negative_binomial") || fit$family$family == "quasipoisson"
}

# A copy of the fit, prepared for `forecast_rows`.
for_prediction <- function(fit) {
  # predict.gam() ignores the offset argument, so `forecast_rows` adds it for every kind of fit.
  fit$call$offset <- NULL
  # conform() gives plain columns their levels far faster than model.frame() does.
  fit$xlevels[all.vars(fit$terms)] <- NULL
  # The formula must find bs() and ns() whether or not splines is attached.
  home <- environment(fit$terms)
  splines <- list(bs = splines::bs, ns = splines::ns)
  absent <- !vapply(names(splines), exists, TRUE, envir = home, mode = "function")
  home <- list2env(splines[absent], parent = home)
  for (part in intersect(c("terms", "pterms"), names(fit))) environment(fit[[part]]) <- home
  fit
}

# The variables of `expressions` that must be columns. R would take a missing one from the global
# environment, which is right only for a setting such as the k of poly(x, k).
columns_of <- function(expressions, fit) {
  per_term <- lapply(expressions, function(expression) {
    names <- all.vars(expression)
    if (length(names) < 2) {
      return(names)
    }
    columns <- Filter(function(name) !is_setting(name, fit), names)
    if (length(columns) > 0) columns else names
  })
  as.character(unique(unlist(per_term)))
}

# Whether a variable is a constant of the formula: shorter than the data, and not a column.
is_setting <- function(name, fit) {
  home <- environment(fit$terms)
  value <- get0(name, home)
  if (is.null(value) || NROW(value) >= length(fit$residuals)) {
    return(FALSE)
  }
  data <- fit[["data"]] %||% tryCatch(eval(fit$call[["data"]], home), error = function(e) NA)
  if (is.list(data)) {
    return(!name %in% names(data))
  }
  # If the training data can no longer be found, any name but pi may have been a column.
  is.null(data) || is.environment(data) || name == "pi"
}

# An empty column of the training type for each variable whose type the fit records.
prototypes_of <- function(fit) {
  frames <- Filter(is.data.frame, list(fit[["model"]], fit[["data"]]))
  columns <- unlist(lapply(frames, function(frame) lapply(frame, `[`, 0)), recursive = FALSE)
  classes <- attr(fit$terms, "dataClasses")
  for (name in names(fit[["xlevels"]])) {
    ordered <- isTRUE(classes[name] == "ordered")
    columns[[name]] <- factor(character(), fit$xlevels[[name]], ordered = ordered)
  }
  as.list(columns[!duplicated(names(columns))])
}
