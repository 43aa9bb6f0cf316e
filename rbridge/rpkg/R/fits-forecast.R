# A described fit's forecast for new rows: a family, its parameters and the covariates.

# The forecast for complete rows, on the model's scale. `inputs` holds any of offset, exposure,
# var_weights and trials, with one value a row. `check` makes sure that no row's forecast depends
# on the others, which is needed only once. `convert` reads what the model gives. Where
# `model$as_new` names columns of groups, every row is forecast as if those groups were new.
forecast_rows <- function(model, rows, inputs = list(), check = TRUE, convert = as_forecast) {
  reading <- reading_of(model)
  rows <- with_group_columns(model, rows)
  values <- read_inputs(model, rows, inputs, reading, check)
  data <- if (is_opaque(model)) rows else take_columns(rows, model$columns)
  data <- conform(data, model[["prototypes"]], open = model[["groupings"]])
  if (check && !is_opaque(model)) check_terms_are_rowwise(model, data)
  run <- function(data) convert(run_forecast(model, reading, data, values), nrow(rows))
  forecast <- run(data)
  renewed <- model[["as_new"]]
  if (!are_all_new(data, renewed, reading[["frame"]])) {
    # Training rows are identified by the fitted value in their own group, so that value is kept.
    fitted <- forecast$fitted
    forecast <- run(in_new_groups(data, renewed, model[["prototypes"]]))
    forecast$fitted <- fitted
  }
  is_point <- identical(forecast$family, "point") && length(values) == 0
  if (check && is_point) check_predictions_are_rowwise(reading, data)
  forecast$transform <- model[["transform"]] %||% forecast[["transform"]]
  if (!is_opaque(model)) {
    forecast$covariates <- as_covariates(as_fitted_factors(data[model$covariates], reading))
  }
  forecast
}

run_forecast <- function(model, reading, data, inputs) {
  if (is.function(model$fit)) {
    return(reading$forecast(data, inputs))
  }
  tryCatch(reading$forecast(data, inputs), error = function(error) {
    types <- paste0(names(data), " (", vapply(data, function(x) class(x)[[1]], ""), ")")
    refuse(
      "The fit cannot predict these rows: ", conditionMessage(error), ". Their columns are ",
      toString(types, width = 300), "."
    )
  })
}

# Reads a model's output for `size` rows as a `family`, its `params` and the `fitted` values.
as_forecast <- function(made, size) {
  if (!is.list(made) || is.data.frame(made)) {
    mean <- as_points(made, size)
    return(list(family = "point", params = list(mean = mean), fitted = mean))
  }
  made <- unclass(made)
  if (!is.character(made[["family"]]) || !is.list(made[["params"]])) refuse_prediction(made)
  params <- lapply(made$params, function(x) if (is.matrix(x)) unname(x) else as.numeric(bare(x)))
  centres <- params[intersect(c("mean", "loc", "prob"), names(params))]
  fitted <- made[["fitted"]] %||% if (length(centres) > 0) centres[[1]]
  fitted <- bare(fitted)
  list(family = made$family, params = params, transform = made[["transform"]], fitted = fitted)
}

as_points <- function(made, size) {
  values <- if (is.data.frame(made)) as.matrix(made) else made
  if (!is.numeric(values) || NCOL(values) != 1) refuse_prediction(made)
  if (!length(values) %in% c(1, size)) {
    refuse("The model gave ", length(values), " predictions for ", size, " rows.")
  }
  rep_len(as.numeric(bare(unclass(values))), size)
}

refuse_prediction <- function(made) {
  refuse(
    "The model must give a number for each row, or a distribution(), but it gave a ",
    class(made)[[1]], if (NCOL(made) > 1) paste(" with", NCOL(made), "columns"), ". ",
    "Give it as a function of the rows that returns one of those."
  )
}

# A function or a recipe has no terms to inspect, so its predictions are compared with and without
# the other rows.
check_predictions_are_rowwise <- function(reading, data) {
  # Some models compute in single precision.
  tolerance <- 1e-4
  predict <- function(rows) as_points(reading$forecast(rows, list()), nrow(rows))
  first <- data[1, , drop = FALSE]
  is_repeatable <- function() isTRUE(or_null(identical(predict(first), predict(first))))
  if (keeping_seed(differs_alone(predict, data, tolerance) && is_repeatable())) {
    refuse(
      "The model's prediction for a row depends on the other rows, so it means something else on ",
      "new data. Compute such a term as a column before fitting."
    )
  }
}
