# Turns a fitted model into a family, its parameters and its covariates.
#
# Python's rbridge sources this file by itself, so it uses nothing else in the package.

`%||%` <- function(x, y) if (is.null(x)) y else x

refuse <- function(...) stop(..., call. = FALSE)

listed <- function(names) toString(sQuote(names, FALSE), width = 200)

# as.vector() would first spell out every row's name.
bare <- function(values) c(values, use.names = FALSE)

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
  in_terms <- which(rowSums(as.matrix(attr(stats::terms(fit), "factors"))) > 0)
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
    input_columns = lapply(sources, function(source) columns_of(list(source), fit))
  )
}

# The forecast for complete rows, on the model's scale. `inputs` holds any of offset, exposure,
# var_weights and trials, with one value a row.
forecast_rows <- function(model, rows, inputs = list()) {
  values <- read_inputs(model, rows, inputs)
  data <- conform(take_columns(rows, model$columns), model$prototypes)
  fit <- model$fit
  check_rows_stand_alone(fit$terms, data)
  if (inherits(fit, "glm")) {
    link <- bare(predict_fit(fit, data, type = "link")) + (values$offset %||% 0)
    params <- glm_params(model$family, fit$family$linkinv(link), values)
  } else {
    mean <- predict_fit(fit, data, se.fit = TRUE)
    params <- list(
      loc = mean$fit + (values$offset %||% 0),
      scale = sqrt(mean$se.fit^2 + mean$residual.scale^2 / (values$var_weights %||% 1)),
      df = mean$df
    )
  }
  list(
    family = model$family$name,
    params = lapply(params, function(values) as.numeric(bare(values))),
    transform = model$transform,
    covariates = as_covariates(as_fitted_factors(data[model$covariates], fit))
  )
}

predict_fit <- function(fit, data, ...) {
  # A fit read from a file has no predict method until its package is loaded.
  if (inherits(fit, "gam")) loadNamespace("mgcv")
  tryCatch(stats::predict(fit, data, ...), error = function(error) {
    types <- paste0(names(data), " (", vapply(data, function(x) class(x)[[1]], ""), ")")
    refuse(
      "The fit cannot predict these rows: ", conditionMessage(error), ". Their columns are ",
      toString(types, width = 300), "."
    )
  })
}

# The columns that `forecast_rows` reads when it is given `inputs`.
columns_used <- function(model, inputs) {
  given <- c(names(inputs), if (!is.null(inputs$exposure)) "offset")
  computed <- model$input_columns[setdiff(names(model$input_columns), given)]
  unique(c(model$columns, unlist(computed, use.names = FALSE)))
}

# The training rows' outcomes and fitted means, both on the model's scale.
training_rows <- function(model) {
  fit <- model$fit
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

# poly() and scale() remember the training rows, but I(x - mean(x)) would use the new rows' mean.
check_rows_stand_alone <- function(terms, data) {
  sample <- data[seq_len(min(nrow(data), 40)), , drop = FALSE]
  part <- seq_len(nrow(sample) %/% 2)
  variables <- attr(terms, "predvars") %||% attr(terms, "variables")
  for (term in Filter(is.call, as.list(variables)[-(1:2)])) {
    on <- function(rows) as.matrix(suppressWarnings(eval(term, rows, environment(terms))))
    # Any error is predict()'s to report, if it also arises there.
    same <- tryCatch(
      all.equal(as.vector(on(sample)[part, ]), as.vector(on(sample[part, , drop = FALSE]))),
      error = function(error) TRUE
    )
    if (length(part) > 0 && !isTRUE(same)) {
      refuse(
        "The term ", deparse1(term), " depends on the other rows, so it means something else on ",
        "new data. Compute it as a column before fitting."
      )
    }
  }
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
    # MASS, mgcv and statmod each store theta and the power in their own way, but all have this.
    variance = fit$family$variance
  )
}

glm_params <- function(family, mean, values) {
  dispersion <- family$dispersion / (values$var_weights %||% 1)
  switch(family$name,
    normal = list(mean = mean, sd = sqrt(dispersion)),
    gamma = list(mean = mean, shape = 1 / dispersion),
    inverse_gaussian = list(mean = mean, dispersion = dispersion),
    tweedie = list(mean = mean, dispersion = dispersion, power = log2(family$variance(2))),
    poisson = list(mean = mean),
    binomial = list(trials = values$trials %||% 1, prob = mean),
    negative_binomial = list(
      mean = mean,
      size = if (family$quasi) {
        # The variance is dispersion * mean, or all but Poisson's where that would be smaller.
        mean / pmax(dispersion - 1, 1e-6)
      } else {
        1e12 / (family$variance(1e6) - 1e6)
      }
    )
  )
}

# The expression that gives the outcome on its own scale, and the transform that the fit applies.
describe_response <- function(fit, left) {
  if (is_call_to(left, "I")) left <- left[[2]]
  if (is_call_to(left, "log") && length(left) == 2 && is_call_to(left[[2]], "+")) {
    others <- Filter(function(part) !identical(part, 1), as.list(left[[2]])[-1])
    if (length(others) == 1 && length(left[[2]]) == 3) left <- call("log1p", others[[1]])
  }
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

describe_successes <- function(fit, left) {
  if (is_call_to(left, "cbind")) {
    failures <- left[[3]]
    # In cbind(k, n - k) the trials are known before the outcome is.
    known <- is_call_to(failures, "-") && identical(failures[-2], call("-", left[[2]]))
    trials <- if (known) failures[[2]] else call("+", left[[2]], failures)
    return(list(outcome = left[[2]], trials = trials))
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
  weights <- fit[[if (inherits(fit, "glm")) "prior.weights" else "weights"]]
  sources <- list(
    offset = if (any(fit[["offset"]] != 0)) fit$call[["offset"]],
    var_weights = if (has_dispersion(fit, family) && any(weights != 1)) fit$call[["weights"]],
    trials = response$trials
  )
  Filter(Negate(is.null), sources)
}

has_dispersion <- function(fit, family) {
  !family %in% c("poisson", "binomial", "negative_binomial") || fit$family$family == "quasipoisson"
}

# Each row input as the caller gave it, or else computed from the rows as the fit computed it.
read_inputs <- function(model, rows, inputs) {
  fit <- model$fit
  has_offset <- !is.null(model$sources$offset)
  allowed <- c(
    if (has_offset) "offset",
    if (has_offset && identical(fit[["family"]]$link, "log")) "exposure",
    if (has_dispersion(fit, model$family$name)) "var_weights",
    if (model$family$name == "binomial") "trials"
  )
  for (name in setdiff(names(inputs), allowed)) {
    refuse(
      name, " is not an input of this fit.",
      if (name %in% c("offset", "exposure")) " An offset() in the formula comes from its column."
    )
  }
  if (!is.null(inputs$exposure)) {
    inputs$offset <- log(positive("exposure", inputs$exposure)) + (inputs$offset %||% 0)
  }
  for (name in setdiff(names(model$sources), names(inputs))) {
    source <- model$sources[[name]]
    needed <- model$input_columns[[name]]
    if (length(needed) == 0 && length(eval(source, environment(fit$terms))) > 1) needed <- NA
    if (!all(needed %in% names(rows))) {
      refuse(
        "The fit took its ", name, " from ", toString(deparse1(source), width = 60),
        ", which these rows do not hold. Add the column, or pass ", name, " =."
      )
    }
    inputs[[name]] <- eval(source, rows[needed], environment(fit$terms))
  }
  positive("var_weights", inputs$var_weights)
  inputs
}

positive <- function(name, values) {
  bad <- which(!values > 0)
  if (length(bad) > 0) refuse(name, " must be positive, but one row has ", values[[bad[[1]]]], ".")
  values
}

# A copy that leaves offset = to us, since predict.gam drops it, and that finds its splines
# whether or not they are attached.
for_prediction <- function(fit) {
  fit$call$offset <- NULL
  # conform() gives plain columns their levels far sooner than model.frame() does.
  fit$xlevels[all.vars(fit$terms)] <- NULL
  home <- environment(fit$terms)
  splines <- list(bs = splines::bs, ns = splines::ns)
  absent <- !vapply(names(splines), exists, TRUE, envir = home, mode = "function")
  home <- list2env(splines[absent], parent = home)
  for (part in intersect(c("terms", "pterms"), names(fit))) environment(fit[[part]]) <- home
  fit
}

is_call_to <- function(expression, names) {
  is.call(expression) && is.name(expression[[1]]) && as.character(expression[[1]]) %in% names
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

is_setting <- function(name, fit) {
  home <- environment(fit$terms)
  value <- get0(name, home)
  if (is.null(value) || NROW(value) >= length(fit$residuals)) {
    return(FALSE)
  }
  data <- fit[["data"]] %||% tryCatch(eval(fit$call[["data"]], home), error = function(e) NA)
  known <- is.null(data) || is.list(data) || is.environment(data)
  if (known) !(is.list(data) && name %in% names(data)) else name == "pi"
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

take_columns <- function(rows, names) {
  missing <- setdiff(names, names(rows))
  if (length(missing) > 0) {
    refuse("The data are missing the column ", listed(missing), ", which the model needs.")
  }
  twice <- intersect(names, names(rows)[duplicated(names(rows))])
  if (length(twice) > 0) refuse("The data have more than one column named ", listed(twice), ".")
  rows[names]
}

conform <- function(data, prototypes) {
  for (name in intersect(names(data), names(prototypes))) {
    data[[name]] <- as_type(data[[name]], prototypes[[name]], name)
  }
  data
}

as_type <- function(values, prototype, name) {
  text <- is.character(values) || is.factor(values)
  if (is.factor(prototype)) {
    as_levels(values, prototype, name)
  } else if (inherits(prototype, "Date")) {
    as.Date(values)
  } else if (inherits(prototype, "POSIXct")) {
    as.POSIXct(values)
  } else if (is.character(prototype)) {
    as.character(values)
  } else if (is.numeric(prototype) && !text) {
    values + 0L
  } else if (is.logical(prototype) && all(values %in% c(TRUE, FALSE))) {
    as.logical(values)
  } else if (is.numeric(prototype) || is.logical(prototype)) {
    refuse(
      "The column ", listed(name), " must be ", mode(prototype), ", as it was in the fit, but ",
      "it is ", class(values)[[1]], "."
    )
  } else {
    values
  }
}

as_levels <- function(values, prototype, name) {
  known <- levels(prototype)
  codes <- if (is.numeric(values)) {
    match(values, suppressWarnings(as.numeric(known)))
  } else if (is.factor(values)) {
    match(levels(values), known)[values]
  } else {
    match(values, known)
  }
  if (anyNA(codes)) {
    refuse(
      "The column ", listed(name), " has the new level ", listed(unique(values[is.na(codes)])),
      ", which the fit never saw. Its levels are ", listed(known), "."
    )
  }
  structure(codes, levels = known, class = class(prototype))
}

# A column that the formula wraps in factor() is a category, whatever it holds.
as_fitted_factors <- function(data, fit) {
  for (variable in as.list(attr(fit$terms, "variables"))[-(1:2)]) {
    wrapped <- is_call_to(variable, c("factor", "as.factor")) && is.name(variable[[2]])
    if (wrapped && as.character(variable[[2]]) %in% names(data)) {
      name <- as.character(variable[[2]])
      data[[name]] <- as.factor(data[[name]])
    }
  }
  data
}

# Only doubles and factors, which cross to Python the same way by either bridge.
as_covariates <- function(data) {
  if (any(vapply(data, is.matrix, TRUE))) {
    data <- do.call(data.frame, c(lapply(data, function(x) if (is.matrix(x)) unclass(x) else x),
      check.names = FALSE
    ))
  }
  data[] <- lapply(data, function(x) {
    if (is.character(x) || is.factor(x)) as.factor(x) else as.numeric(x)
  })
  row.names(data) <- NULL
  data
}
