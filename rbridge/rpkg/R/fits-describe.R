# The description of a fit: its response, columns, constants and row inputs.
#
# It holds only values that saveRDS() keeps. Objects that version 0.1.0 saved lack `home`,
# `packages`, `variables`, `groups` and `case_weights`, and those up to 0.2.0 lack `format`.

# Everything about a fit that does not depend on new rows. `outcome` names the response's column.
# `as_released` reads it for a file that version 0.2.0 or an earlier one saved.
describe_fit <- function(fit, outcome = NULL, as_released = FALSE) {
  model <- list(fit = fit, packages = packages_of(fit))
  if (!as_released) {
    check_censoring_is_read(fit)
    model$is_survival <- is_survival_fit(fit)
    model$format <- 3L
    model$rate <- kind_of_rate(read_fit(fit))
  }
  reading <- reading_of(model)
  formula <- reading[["formula"]]
  model$family <- list(name = reading[["family"]])
  model$default_groups <- reading[["default_groups"]]
  model$groups <- outermost_grouping(reading)
  model$imputed <- reading[["imputed"]]
  model$groupings <- grouping_columns(reading)
  if (is.null(formula)) {
    response <- if (!is.null(outcome)) list(outcome = as.name(outcome))
    return(c(model, list(response = response, home = baseenv())))
  }
  scope <- new_scope(fit, reading)
  terms <- stats::terms(formula, allowDotAsName = TRUE)
  # predvars holds what poly() and scale() remember of the training rows.
  variables <- as.list(attr(terms, "predvars") %||% attr(terms, "variables"))[-1]
  response <- describe_response(reading, variables[[1]], scope)
  if (!is.null(outcome) && !identical(outcome, response$columns)) {
    refuse("The response of a fit comes from its formula: leave it out.")
  }
  check_terms_for_outcome(variables[-1], response)
  sources <- input_sources(reading, response)
  weights <- case_weights(reading, response)
  input_columns <- lapply(sources, function(source) columns_of(list(source), scope))
  home <- snapshot_environment(c(variables, sources, weights), scope)
  model$fit <- with_formula_environment(reading[["fit"]] %||% fit, scope$home, home)
  model <- c(model, list(
    formula = call("~", formula[[2]], formula[[3]]),
    home = home,
    response = response,
    transform = response$transform,
    variables = variables[-1],
    sources = sources,
    input_columns = input_columns,
    leaking = leaking_inputs(reading, response, sources),
    case_weights = if (!is.null(weights)) {
      list(source = weights, columns = columns_of(list(weights), scope))
    }
  ))
  if ("." %in% all.vars(formula)) model else c(model, describe_columns(terms, reading, scope))
}

describe_columns <- function(terms, reading, scope) {
  variables <- as.list(attr(terms, "variables"))[-1]
  # Offsets, and the z of y ~ . - z, are variables that belong to no term.
  in_terms <- which(rowSums(as.matrix(attr(terms, "factors"))) > 0)
  columns <- columns_of(variables[-1], scope)
  list(
    columns = columns,
    covariates = setdiff(columns_of(variables[in_terms], scope), grouping_columns(reading)),
    prototypes = prototypes_of(columns, reading, scope)
  )
}

# Whether the model takes any table without saying which columns it reads, as a function does.
is_opaque <- function(model) is.null(model[["columns"]])

# The environment in which the formula's constants and functions are found.
environment_of <- function(model) {
  model[["home"]] %||% if (is.function(model$fit)) baseenv() else environment(model$fit$terms)
}

reading_of <- function(model) {
  for (package in model[["packages"]]) asNamespace(package)
  if (is.null(model[["format"]])) {
    return(read_fit_as_released(model$fit))
  }
  reading <- read_fit(model$fit)
  if (is.null(model[["rate"]])) reading else as_rate_reading(reading, model$rate)
}

# The formula, or the kind of model that has none.
model_label <- function(model) {
  if (is.function(model$fit)) {
    return("a function")
  }
  if (is.character(model$fit)) {
    return(paste("the column", listed(model$fit)))
  }
  fit <- if (inherits(model$fit, "gamm")) model$fit$gam else model$fit
  formula <- or_null(stats::formula(fit)) %||% model[["formula"]]
  if (is.null(formula)) class(model$fit)[[1]] else sub("~ 1 [+] ", "~ ", deparse1(formula))
}

# The values that identify training rows among `rows`: the training rows' `y` on the model's scale
# and `fitted` value, and the `new_fitted` values of `rows`. A frequency table adds `counts` and
# `new_counts`. A forest whose training data are gone gives `leaves` instead, and any other such fit
# gives NULL.
training_fingerprints <- function(model, new_fitted, rows) {
  reading <- reading_of(model)
  training <- if (length(new_fitted) > 0) training_of(reading, model$response)
  if (is.null(training)) {
    return(leaves_of(model, reading, rows))
  }
  training$new_fitted <- new_fitted
  counts <- reading[["frame"]][["(weights)"]]
  has_counts <- !is.null(model[["case_weights"]]) && length(counts) > 0 && all(counts %% 1 == 0)
  if (has_counts && anyDuplicated(training$fitted)) {
    training$counts <- as.numeric(counts)
    training$new_counts <- rep_len(or_null(case_weights_for(model, rows)) %||% 1, nrow(rows))
  }
  training
}

leaves_of <- function(model, reading, rows) {
  leaves <- reading[["leaves"]]
  found <- if (!is.null(leaves)) or_null(leaves(conform(rows, model[["prototypes"]])))
  if (!is.null(found)) list(leaves = found)
}

training_of <- function(reading, response) {
  frame <- reading[["frame"]]
  fitted <- if (!is.null(frame) && !is.null(reading[["fitted"]])) bare(reading[["fitted"]]())
  if (!is.numeric(fitted) || length(fitted) != nrow(frame)) {
    return(NULL)
  }
  y <- frame[[1]]
  if (is.matrix(y)) y <- y[, 1]
  if (is.factor(y)) y <- as.integer(y) > 1
  if (isTRUE(response$proportion)) y <- round(y * (frame[["(weights)"]] %||% 1))
  list(y = as.numeric(bare(unclass(y))), fitted = fitted)
}
