# The rows that a fit was trained on, where it holds them or can find them.

# Those of the fit's data that it used, in its own order, or NULL if it does not record any.
#
# A call's variables may have changed since it was made, so rows count only if they give the fit's
# own outcomes and fitted values.
own_rows <- function(model) {
  if (isTRUE(model[["is_survival"]])) refuse_censored_folds()
  reading <- reading_of(model)
  training <- training_of(reading, model$response)
  if (is.null(training) || is_opaque(model)) {
    return(NULL)
  }
  data <- data_of_fit(model, reading)
  if (is.null(data)) {
    return(NULL)
  }
  is_used <- has_weight(reading)
  for (rows in possible_rows(model, data, reading$frame)) {
    if (nrow(rows) != length(is_used)) next
    rows <- rows[is_used, , drop = FALSE]
    if (isTRUE(or_null(reproduces(model, rows, lapply(training, `[`, is_used))))) {
      return(rows)
    }
  }
  refuse(
    "The fit's data have changed since it was made, so it cannot be refitted on them. Fit it ",
    "again, or pass its training rows, with cv."
  )
}

# A row of zero weight had no part in the fit.
has_weight <- function(reading) {
  rep_len((reading$frame[["(weights)"]] %||% 1) > 0, nrow(reading$frame))
}

# The table that the fit holds or was given, or else its model frame, if that has all the columns.
data_of_fit <- function(model, reading) {
  home <- environment_of(model)
  given <- reading[["data"]]
  if (!is.data.frame(given) || nrow(given) == 0) {
    expression <- call_of(model$fit)[["data"]]
    # A table that is read or simulated again may be another one, unlike the model frame.
    can_evaluate <- is_selection(expression) || !has_all_columns(model, reading$frame)
    given <- if (can_evaluate) or_null(keeping_seed(eval(expression, home)))
    if (is.null(expression) && !is.null(call_of(model$fit))) given <- list()
  }
  data <- if (is.list(given)) or_null(with_outside_variables(model, as.data.frame(given), home))
  for (table in list(data, with_named_inputs(reading))) {
    if (has_all_columns(model, table)) {
      return(table)
    }
  }
}

call_of <- function(fit) if (!is.function(fit) && !is.character(fit)) or_null(stats::getCall(fit))

columns_trained_on <- function(model) {
  inputs <- c(model$input_columns, list(model[["case_weights"]]$columns))
  unique(c(model$columns, model$response$columns, unlist(inputs, use.names = FALSE)))
}

has_all_columns <- function(model, table) {
  is.data.frame(table) && all(c(model$columns, model$response$columns) %in% names(table))
}

# `data` with the vectors that the formula took from its environment.
with_outside_variables <- function(model, data, home) {
  for (name in setdiff(columns_trained_on(model), names(data))) {
    values <- get0(name, home)
    if (!is.atomic(values) || length(values) == 0) next
    if (ncol(data) == 0) data <- list2DF(nrow = NROW(values))
    if (NROW(values) == nrow(data)) data[[name]] <- values
  }
  data
}

# The model frame, with its weights and offset under the names of their columns.
with_named_inputs <- function(reading) {
  frame <- structure(reading$frame, terms = NULL, na.action = NULL)
  for (name in c("weights", "offset")) {
    source <- reading[[name]]
    if (is.name(source)) frame[[as.character(source)]] <- frame[[paste0("(", name, ")")]]
  }
  frame[!startsWith(names(frame), "(")]
}

# The ways to find the fit's rows in `data`: all of them, by the frame's row names, or as the call
# chose them.
possible_rows <- function(model, data, frame) {
  subset <- or_null(eval(call_of(model$fit)[["subset"]], data, environment_of(model)))
  chosen <- if (is.null(subset)) data else data[subset, , drop = FALSE]
  used <- chosen[intersect(columns_trained_on(model), names(data))]
  list(
    data,
    data[match(row.names(frame), row.names(data), 0), , drop = FALSE],
    chosen[stats::complete.cases(used), , drop = FALSE]
  )
}

# Whether `rows` give the `training` values of `training_of`.
reproduces <- function(model, rows, training) {
  reading <- reading_of(model)
  frame <- reading$frame[has_weight(reading), , drop = FALSE]
  held <- list(offset = frame[["(offset)"]], var_weights = frame[["(weights)"]])
  inputs <- Filter(Negate(is.null), held[intersect(names(held), names(model$sources))])
  fitted <- forecast_rows(model, rows, inputs, check = FALSE)$fitted
  left <- eval(model$formula[[2]], rows, environment_of(model))
  found <- list(frame = response_frame(left, frame[["(weights)"]]), fitted = function() fitted)
  differences <- Map(`-`, training_of(found, model$response), training)
  # Some fits keep their values in single precision, or from the last step of their search.
  is_small <- function(gap, values) length(gap) > 0 && all(abs(gap) <= 1e-5 * max(abs(values)))
  length(differences) > 0 && all(unlist(Map(is_small, differences, training)))
}

# The training rows' `y` on the model's scale and `fitted` value, without those of zero weight.
training_in_use <- function(model) {
  reading <- reading_of(model)
  training <- training_of(reading, model$response)
  if (!is.null(training)) lapply(training, `[`, has_weight(reading))
}
