# Weights and offsets that read the outcome, which a forecast must not know.

# The names of the row inputs whose `sources` read the outcome. A formula's offset is refused here,
# since nothing can be passed in its place.
leaking_inputs <- function(fit, response, sources) {
  # A proportion k / n names its trials too, which are known beforehand.
  known <- if (isTRUE(response$proportion)) all.vars(response$trials)
  outcome <- setdiff(all.vars(response$outcome), known)
  names_outcome <- function(expression) any(all.vars(expression) %in% outcome)

  variables <- as.list(attr(fit$terms, "variables"))[-1]
  offsets <- variables[attr(fit$terms, "offset")]
  offset_restates <- restates_outcome(fit[["offset"]], fit)
  if (any(vapply(offsets, names_outcome, TRUE)) || (offset_restates && is.null(sources$offset))) {
    refuse(
      "The formula's ", toString(vapply(offsets, deparse1, "")), " reads the outcome, which a ",
      "forecast cannot know. Refit with an offset that is known beforehand."
    )
  }
  leaks <- c(
    offset = offset_restates || names_outcome(sources$offset),
    var_weights = names_outcome(sources$var_weights) || restates_outcome(prior_weights(fit), fit)
  )
  intersect(names(which(leaks)), names(sources))
}

# Whether `values` order the training rows exactly as the outcome or its size does, while the
# fitted values do not. That shows a column such as w = 1 / y^2, whatever its name.
restates_outcome <- function(values, fit) {
  # With fewer distinct values than this, an exact order could be chance.
  least_distinct <- 20
  if (length(unique(values)) < least_distinct) {
    return(FALSE)
  }
  training <- training_rows(list(fit = fit))
  follows <- function(x, y) {
    sorted <- x[order(y)]
    !is.unsorted(sorted) || !is.unsorted(rev(sorted))
  }
  y <- training$y
  length(unique(y)) >= least_distinct && !follows(training$fitted, y) &&
    (follows(values, y) || follows(values, abs(y)))
}

refuse_leak <- function(name, source) {
  refuse(
    "The fit took its ", name, " from ", toString(deparse1(source), width = 60), ", which reads ",
    "the outcome, and a forecast cannot know that. Pass ", name, " = with values that are known ",
    "beforehand", if (name == "var_weights") ", such as the same function of the prediction", "."
  )
}
