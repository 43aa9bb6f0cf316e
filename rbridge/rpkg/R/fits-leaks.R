# Terms, weights and offsets that read the outcome, which a forecast must not know.

reads_outcome <- function(expression, response) {
  # A proportion or a rate k / n names its denominator too, which is known beforehand.
  known <- all.vars(if (isTRUE(response$proportion)) response$trials else response[["denominator"]])
  any(variables_in(expression) %in% setdiff(response$columns, known))
}

check_terms_for_outcome <- function(terms, response) {
  for (term in terms) {
    if (reads_outcome(term, response)) refuse_term(shown(term))
  }
}

refuse_term <- function(term) {
  refuse(
    "The formula's ", term, " reads the outcome, which a forecast cannot know. Refit with values ",
    "that are known beforehand."
  )
}

# The names of the row inputs whose `sources` read the outcome. The formula's offsets are refused
# here, since nothing can be passed in their place.
leaking_inputs <- function(reading, response, sources) {
  frame <- reading[["frame"]]
  restates <- function(values) is_monotone_in_outcome(values, training_of(reading, response))
  for (name in grep("^offset[(]", names(frame), value = TRUE)) {
    if (restates(frame[[name]])) refuse_term(name)
  }
  values <- list(offset = frame[["(offset)"]], var_weights = frame[["(weights)"]])
  leaks <- function(name) reads_outcome(sources[[name]], response) || restates(values[[name]])
  Filter(leaks, intersect(names(values), names(sources)))
}

# Whether `values` order the training rows exactly as the outcome or its size does, while the
# fitted values do not. That shows a column such as w = 1 / y^2, whatever its name.
is_monotone_in_outcome <- function(values, training) {
  # With fewer distinct values than this, an exact order could be chance.
  least_distinct <- 20
  if (length(unique(values)) < least_distinct) {
    return(FALSE)
  }
  follows <- function(x, y) {
    sorted <- x[order(y)]
    !is.unsorted(sorted) || !is.unsorted(rev(sorted))
  }
  y <- training$y
  length(unique(y)) >= least_distinct && !follows(training$fitted, y) &&
    (follows(values, y) || follows(values, abs(y)))
}
