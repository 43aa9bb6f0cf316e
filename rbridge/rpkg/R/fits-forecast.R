# A described fit's forecast for new rows: a family, its parameters and the covariates.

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

# poly() and scale() remember the training rows, but I(x - mean(x)) would use the new rows' mean.
check_rows_stand_alone <- function(terms, data) {
  # A term is evaluated on the first rows and on half of them. A few dozen keep that cheap.
  most_rows <- 40
  sample <- data[seq_len(min(nrow(data), most_rows)), , drop = FALSE]
  part <- seq_len(nrow(sample) %/% 2)
  variables <- attr(terms, "predvars") %||% attr(terms, "variables")
  # The variables are the call list(response, ...).
  predictors <- as.list(variables)[-(1:2)]
  for (term in Filter(is.call, predictors)) {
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

glm_params <- function(family, mean, values) {
  dispersion <- family$dispersion / (values$var_weights %||% 1)
  switch(family$name,
    normal = list(mean = mean, sd = sqrt(dispersion)),
    gamma = list(mean = mean, shape = 1 / dispersion),
    inverse_gaussian = list(mean = mean, dispersion = dispersion),
    # The variance function is mean^power.
    tweedie = list(mean = mean, dispersion = dispersion, power = log2(family$variance(2))),
    poisson = list(mean = mean),
    binomial = list(trials = values$trials %||% 1, prob = mean),
    negative_binomial = list(mean = mean, size = negative_binomial_size(family, mean, dispersion))
  )
}

# Solves variance = mean + mean^2 / size.
negative_binomial_size <- function(family, mean, dispersion) {
  if (family$quasi) {
    # The variance is dispersion * mean. No size gives less than Poisson's, so a dispersion below
    # 1 becomes one just above it.
    least_excess <- 1e-6
    return(mean / pmax(dispersion - 1, least_excess))
  }
  # At a large mean the quadratic term dominates, so the subtraction loses few digits.
  large_mean <- 1e6
  large_mean^2 / (family$variance(large_mean) - large_mean)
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
    if (name %in% model$leaking) refuse_leak(name, source)
    needed <- model$input_columns[[name]]
    # A vector written into the call belongs to the training rows.
    is_fixed_vector <- length(needed) == 0 && length(eval(source, environment(fit$terms))) > 1
    if (is_fixed_vector || !all(needed %in% names(rows))) {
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
