# From a model and a data frame to its base distribution and its outcomes.

row_inputs <- c("offset", "exposure", "var_weights", "trials")

# Like names(), but "" for each element of a list that has none.
names_of <- function(x) names(x) %||% character(length(x))

as_rows <- function(newdata) {
  if (!is.list(newdata)) {
    refuse("newdata must be a data frame, but it is ", class(newdata)[[1]], ".")
  }
  if (is.data.frame(newdata)) as.data.frame(newdata) else data.frame(newdata, check.names = FALSE)
}

describe_model <- function(fit, rows, inputs, response, features) {
  if (!is.null(features) && !is.character(features)) refuse("features must be column names.")
  if (!is.function(fit)) {
    if (!is.null(response)) refuse("The response of a fit comes from its formula: leave it out.")
    model <- describe_fit(fit)
  } else if (is.character(response) && length(response) == 1) {
    model <- list(fit = fit, response = list(outcome = as.name(response)))
    features <- features %||% columns_read(model, rows, inputs)
  } else {
    refuse("response must name the outcome's column when the model is a function.")
  }
  if (any(features %in% all.vars(model$response$outcome))) {
    refuse("features must not hold the response, which new rows will not have.")
  }
  model$features <- features
  model
}

# The model's own forecast for those of `rows` that have no NA and are `wanted`.
base_dist <- function(model, rows, inputs, labels = list(), wanted = TRUE) {
  inputs <- input_values(inputs, rows)
  labels <- label_values(labels, rows)
  take_columns(rows, c(model$columns, model$features))
  used <- rows[names(rows) %in% c(columns_used(model, inputs), model$features)]
  # The row numbers give complete.cases() its length when the model uses no column.
  columns <- c(list(seq_len(nrow(rows))), used, inputs, labels)
  complete <- wanted & do.call(stats::complete.cases, columns)
  names(complete) <- row.names(rows)
  if (!any(complete)) {
    return(new_distribution(list(family = model$family$name), complete))
  }
  if (!all(complete)) {
    rows <- rows[complete, , drop = FALSE]
    inputs <- lapply(inputs, `[`, complete)
  }
  make_forecast <- if (is.function(model$fit)) call_model else forecast_rows
  forecast <- make_forecast(model, rows, inputs)
  if (!is.null(model$features)) forecast$covariates <- as_covariates(rows[model$features])
  forecast$labels <- labels[complete, , drop = FALSE]
  new_distribution(forecast, complete)
}

call_model <- function(model, rows, inputs) {
  dist <- check_dist(do.call(model$fit, c(list(rows), inputs)), "The function's result")
  if (!is.null(dist$recalibration) || !all(dist$complete)) {
    refuse("The function must return a model's own distribution for every row that it is given.")
  }
  if (!length(dist$complete) %in% c(1, nrow(rows))) {
    refuse(
      "The function returned ", length(dist$complete), " distributions for ", nrow(rows), " rows. ",
      "A matrix of draws needs one row for each: transpose it with t()."
    )
  }
  if (!is.null(dist$picked)) dist <- rep(dist, length.out = nrow(rows))
  list(family = dist$family, params = dist$params, transform = dist$transform, picked = dist$picked)
}

# Each row input as one number a row, from values or a column's name.
input_values <- function(inputs, rows) {
  given <- names_of(inputs)
  if (!all(given %in% row_inputs)) {
    refuse(
      "Unused argument ", listed(setdiff(given, row_inputs)), ". The row inputs are ",
      toString(row_inputs), "."
    )
  }
  inputs <- without_null(inputs)
  Map(function(value, name) row_values(value, name, rows), inputs, names(inputs))
}

row_values <- function(value, name, rows) {
  as.vector(to_array(one_a_row(value, name, rows), name))
}

one_a_row <- function(value, name, rows) {
  if (is.character(value) && length(value) == 1) value <- take_columns(rows, value)[[1]]
  if (!length(value) %in% c(1, nrow(rows))) {
    refuse(name, " has ", length(value), " values, but newdata has ", nrow(rows), " rows.")
  }
  rep(value, length.out = nrow(rows))
}

without_null <- function(values) Filter(Negate(is.null), values)

# What later calls can reuse of each argument: its column's name, or NA for values.
remember <- function(given) {
  lapply(given, function(value) if (is.character(value) && length(value) == 1) value else NA)
}

# An argument that named a column in calibration names it again. One given as values cannot.
with_remembered <- function(inputs, remembered) {
  for (name in setdiff(names(remembered), names(inputs))) {
    if (is.na(remembered[[name]])) {
      refuse(name, " is needed for these rows, as it was in calibration.")
    }
    inputs[[name]] <- remembered[[name]]
  }
  inputs
}

# The outcome on its own scale. A binomial one counts successes.
outcomes <- function(model, rows, inputs) {
  response <- model$response
  home <- if (is.function(model$fit)) baseenv() else environment(model$fit$terms)
  names <- if (is.name(response$outcome)) {
    as.character(response$outcome)
  } else {
    columns_of(list(response$outcome), model$fit)
  }
  y <- eval(response$outcome, take_columns(rows, names), home)
  if (!is.null(response$levels)) {
    seen <- !is.na(y)
    codes <- as_levels(y[seen], factor(character(), response$levels), names[[1]])
    # As in glm(), the first level is a failure and every other is a success.
    y <- replace(rep(NA, length(y)), seen, as.integer(codes) > 1)
  }
  y <- as.vector(to_array(y, "The response"))
  if (isTRUE(response$proportion)) {
    trials <- read_inputs(model, rows, input_values(inputs, rows))$trials %||% 1
    # Six digits remove the division's rounding error, and leave a true fraction to be refused.
    y <- round(y * trials, 6)
  }
  y
}
