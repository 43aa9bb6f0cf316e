# Offsets, weights and trials, which new rows get from the expressions that the fit was given.

# Stands for the expression of weights whose values alone the fit has kept.
lost_weights <- as.name("(weights)")

# The expressions from which the fit took its row inputs.
input_sources <- function(reading, response) {
  frame <- reading[["frame"]]
  is_weighted <- identical(reading[["weighting"]], "variance") && !is_all(frame[["(weights)"]], 1)
  sources <- list(
    offset = if (!is_all(frame[["(offset)"]], 0)) reading[["offset"]],
    var_weights = if (is_weighted) reading[["weights"]],
    trials = response$trials
  )
  Filter(Negate(is.null), sources)
}

is_all <- function(values, value) length(values) > 0 && all(values == value)

# The expression for weights that count cases. Those of a proportion count its trials.
case_weights <- function(reading, response) {
  counts_cases <- identical(reading[["weighting"]], "cases") && !isTRUE(response$proportion)
  if (counts_cases && !is_all(reading[["frame"]][["(weights)"]], 1)) reading[["weights"]]
}

# The case weights of the calibration rows, or NULL if the rows lack their columns.
case_weights_for <- function(model, rows) {
  source <- model[["case_weights"]]$source
  needed <- model[["case_weights"]]$columns
  if (!any(all.vars(source) %in% names(rows))) {
    return(NULL)
  }
  # Weights made from the outcome may undo a sampling scheme, or only balance the classes.
  if (!all(needed %in% names(rows)) || reads_outcome(source, model$response)) {
    refuse(
      "The fit has the case weights ", shown(source), ", which may not suit these rows. Pass ",
      "sample_weight = with the number of cases that each row stands for, which may be 1."
    )
  }
  as.numeric(eval(source, take_columns(rows, needed), environment_of(model)))
}

# The columns that `forecast_rows` reads when it is given `inputs`.
columns_used <- function(model, inputs) {
  given <- c(names(inputs), if (!is.null(inputs$exposure)) "offset")
  computed <- model$input_columns[setdiff(names(model$input_columns), given)]
  unique(c(model[["columns"]], unlist(computed, use.names = FALSE)))
}

# The columns from which groups, case weights and a forest's leaves are found.
columns_consulted <- function(model) {
  labels <- c(model[["groups"]], model[["case_weights"]]$source)
  as.character(c(model[["columns"]], model[["groupings"]], unlist(lapply(labels, all.vars))))
}

# Each row input as the caller gave it, or else computed from the rows as the fit computed it.
read_inputs <- function(model, rows, inputs, reading = reading_of(model), check = FALSE) {
  if (is.function(model$fit)) {
    return(inputs)
  }
  has_offset <- !is.null(model$sources$offset)
  allowed <- c(
    if (has_offset) "offset",
    if (has_offset && identical(reading[["link"]], "log")) "exposure",
    if (identical(reading[["weighting"]], "variance")) "var_weights",
    if (identical(reading[["family"]], "binomial") || is.character(model$fit)) "trials"
  )
  for (name in setdiff(names(inputs), allowed)) {
    refuse(
      name, " is not an input of this fit.",
      if (name %in% c("offset", "exposure")) " An offset() in the formula comes from its column.",
      if (name == "var_weights") " List its column in features, to learn the spread from it."
    )
  }
  if (!is.null(inputs$exposure)) {
    inputs$offset <- log(positive("exposure", inputs$exposure)) + (inputs$offset %||% 0)
  }
  for (name in setdiff(names(model$sources), names(inputs))) {
    inputs[[name]] <- compute_input(model, name, rows, check)
  }
  positive("var_weights", inputs$var_weights)
  inputs
}

compute_input <- function(model, name, rows, check) {
  source <- model$sources[[name]]
  needed <- model$input_columns[[name]]
  home <- environment_of(model)
  refuse_source <- function(...) {
    refuse("The fit took its ", name, " from ", shown(source), ", which ", ...)
  }
  if (name %in% model$leaking) {
    refuse_source(
      "reads the outcome, and a forecast cannot know that. Pass ", name, " = with values that are ",
      "known beforehand",
      if (name == "var_weights") ", such as the same function of the prediction", "."
    )
  }
  if (identical(source, lost_weights)) {
    refuse("The fit has weights, but does not record their column. Pass ", name, " =.")
  }
  # A vector written into the call belongs to the training rows.
  is_fixed_vector <- length(needed) == 0 && length(eval(source, home)) > 1
  if (is_fixed_vector || !all(needed %in% names(rows))) {
    refuse_source("these rows do not hold. Add the column, or pass ", name, " =.")
  }
  if (check && length(needed) > 0 && depends_on_batch(source, rows[needed], home)) {
    refuse_source(
      "depends on the other rows. Compute it as a column before fitting, or pass ", name, " =."
    )
  }
  eval(source, rows[needed], home)
}

positive <- function(name, values) {
  bad <- which(!values > 0)
  if (length(bad) > 0) refuse(name, " must be positive, but one row has ", values[[bad[[1]]]], ".")
  values
}
