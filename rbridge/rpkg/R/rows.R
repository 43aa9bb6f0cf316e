# From a model and a data frame to its base distribution and its outcomes.

row_inputs <- c("offset", "exposure", "var_weights", "trials")

# Like names(), but "" for each element of a list that has none.
names_of <- function(x) names(x) %||% character(length(x))

as_rows <- function(newdata) {
  if (!is.list(newdata)) {
    refuse("newdata must be a data frame, but it is ", class(newdata)[[1]], ".")
  }
  # as.data.frame() takes long over a tibble.
  if (inherits(newdata, "tbl_df")) class(newdata) <- "data.frame"
  if (is.data.frame(newdata)) as.data.frame(newdata) else data.frame(newdata, check.names = FALSE)
}

# `describe_fit`, and the model's features with the types that they have in these rows.
describe_model <- function(fit, rows, inputs, response, features) {
  if (!is.null(features) && !is.character(features)) refuse("features must be column names.")
  if (!is.null(response) && !(is.character(response) && length(response) == 1)) {
    refuse("response must be the name of the outcome's column.")
  }
  model <- describe_fit(fit, response)
  if (is.null(model$response)) {
    refuse(
      "response must name the outcome's column, since the model has no formula or has lost it. ",
      "If it predicts a transform of that column, give it as a function that undoes the transform."
    )
  }
  if (any(features %in% all.vars(model$response$outcome))) {
    refuse("features must not hold the response, which new rows will not have.")
  }
  if (is.character(fit)) {
    if (identical(fit, response)) refuse("fit must name a column of predictions, not the response.")
    # The other columns may be other models' forecasts, which new rows need not have.
    model[c("columns", "covariates")] <- fit
  }
  if (is_opaque(model)) features <- opaque_features(model, rows, inputs, features)
  model$features <- features
  # The fit's own types come first, and these rows supply those that it does not record.
  untyped <- setdiff(c(model$columns, features), names(model$prototypes))
  model$calibration_types <- as_prototypes(rows, untyped)
  model
}

# The model's own forecast for those of `rows` that have no NA and are `wanted`.
base_dist <- function(model, rows, inputs, labels = list(), wanted = TRUE) {
  labels <- label_values(labels, rows)
  rows <- with_group_columns(model, without_groups(model, rows, inputs[["re.form"]]))
  inputs <- input_values(inputs, rows)
  take_columns(rows, c(model$columns, model$features))
  needed <- c(columns_used(model, inputs), model$features)
  used <- as.list(rows)[names(rows) %in% needed & !names(rows) %in% model[["imputed"]]]
  used <- lapply(used, function(x) if (inherits(x, "distribution")) ifelse(is.na(x), NA, 0) else x)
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
  types <- model[["calibration_types"]]
  rows <- conform(rows, types, open = names(types))
  forecast <- forecast_rows(model, rows, inputs, !isTRUE(model[["is_checked"]]), as_own_forecast)
  if (!is.null(model$features)) {
    features <- conform(rows[model$features], model[["prototypes"]], open = model$features)
    forecast$covariates <- as_covariates(features)
  }
  if (length(model[["group_columns"]]) > 0) {
    forecast$is_known <- as.array(is_known_group(model, rows, model$group_columns))
  }
  if (!is.null(forecast$picked)) {
    # Unlike the parameters, the picks have a place for the incomplete rows too.
    places <- c("source", "row")
    forecast$picked[places] <- lapply(forecast$picked[places], on_all_rows, unname(complete))
  }
  forecast$levels <- model$response$levels
  forecast$labels <- labels[complete, , drop = FALSE]
  new_distribution(forecast, complete)
}

# The rows without a mixed model's group columns, if `re_form` leaves out the random effects.
without_groups <- function(model, rows, re_form) {
  if (is.null(re_form)) {
    return(rows)
  }
  columns <- intersect(model[["groupings"]], model[["columns"]])
  if (length(columns) == 0) refuse("re.form has no use here: the fit has no random effects.")
  if (!identical(re_form, NA) && deparse1(re_form) != "~0") {
    refuse("re.form must be NA, ~0 or NULL. To make one grouping new, leave out its column.")
  }
  rows[!names(rows) %in% columns]
}

# `as_forecast`, for this package's distributions too.
as_own_forecast <- function(made, size) {
  if (!inherits(made, c("quantrecal_dist", "distribution"))) {
    return(as_forecast(made, size))
  }
  dist <- check_dist(made)
  if (!is.null(dist$recalibration) || !all(dist$complete)) {
    refuse("The function must return a model's own distribution for every row that it is given.")
  }
  if (!length(dist$complete) %in% c(1, size)) {
    refuse(
      "The function returned ", length(dist$complete), " distributions for ", size, " rows. ",
      "A matrix of draws needs one row for each: transpose it with t()."
    )
  }
  if (is.null(dist$picked)) {
    return(as_forecast(unclass(dist), size))
  }
  list(picked = rep(dist, length.out = size)$picked)
}

# Each row input as one number a row, from values or a column's name.
input_values <- function(inputs, rows) {
  inputs <- inputs[names_of(inputs) != "re.form"]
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
  # Version 0.1.0 did not record the columns.
  names <- response[["columns"]] %||% Filter(
    function(name) is.name(response$outcome) || name %in% names(rows), all.vars(response$outcome)
  )
  y <- eval(response$outcome, take_columns(rows, names), environment_of(model))
  if (!is.null(response$levels)) y <- as_successes(y, response$levels, names[[1]])
  y <- as_outcomes(y, "The response")
  if (isTRUE(model[["is_survival"]]) && !inherits(y, "Surv")) {
    refuse("The response of a survival model must be a Surv object, which holds each event.")
  }
  if (isTRUE(response$proportion)) {
    trials <- read_inputs(model, rows, input_values(inputs, rows))$trials %||% 1
    # Six digits remove the division's rounding error, and leave a true fraction to be refused.
    y <- round(y * trials, 6)
  }
  y
}

# As in glm(), the first of a response's `levels` is a failure and every other is a success.
as_successes <- function(y, levels, name) {
  as.integer(as_levels(y, factor(character(), levels), name)) > 1
}

# What Python needs to tell whether the complete `rows` of `dist` are training rows.
to_training <- function(model, dist, rows) {
  fitted <- dist$fitted
  found <- training_fingerprints(model, fitted, rows[dist$complete, , drop = FALSE])
  if (!is.null(found)) lapply(found, as.array)
}
