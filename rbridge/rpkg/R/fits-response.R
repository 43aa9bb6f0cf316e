# The left side of a formula: the outcome on its own scale, and what the fit does to it.

# `outcome` is the expression for the outcome, and `columns` are those that it reads.
describe_response <- function(reading, left, scope) {
  if (is_call_to(left, c("$", "[["))) {
    refuse("The response ", shown(left), " is tied to the training rows. Refit with data =.")
  }
  is_binomial <- identical(reading[["family"]], "binomial")
  response <- if (is_binomial) {
    describe_successes(reading, left)
  } else if ("Surv" %in% all.names(left)) {
    list(outcome = left)
  } else if (isTRUE(reading[["is_rate"]]) && is_over_weights(left, reading[["weights"]])) {
    list(outcome = left, denominator = reading$weights)
  } else {
    describe_transform(reading, left, scope)
  }
  response$columns <- columns_of(list(response$outcome), scope)
  response
}

# Whether the response is written as in claims / exposure ~ x, with weights = exposure.
is_over_weights <- function(left, weights) {
  if (is_call_to(left, c("I", "("))) {
    return(is_over_weights(left[[2]], weights))
  }
  is_call_to(left, "/") && identical(left[[3]], weights)
}

# Python reads the transform from its text, with the table that statsmodels' formulas use too.
describe_transform <- function(reading, left, scope) {
  if (is_call_to(left, "scale") && is.numeric(left[["center"]]) && is.numeric(left[["scale"]])) {
    left <- bquote((.(left[[2]]) - .(bare(left$center))) / .(bare(left$scale)))
  }
  column <- columns_of(list(left), scope)
  if (length(column) != 1) {
    refuse(
      "The response ", shown(left), " reads ", length(column), " columns, so it cannot be undone. ",
      "Fit to a column that holds it."
    )
  }
  if (is.name(left)) {
    return(list(outcome = left))
  }
  constants <- mget(setdiff(variables_in(left), column), scope$home, inherits = TRUE)
  side <- do.call(substitute, list(left, lapply(constants, unname)))
  training <- reading[["frame"]][[1]]
  list(outcome = as.name(column), transform = list(
    side = deparse1(side, backtick = TRUE),
    range = if (is.numeric(training)) range(unclass(training)) else numeric()
  ))
}

# The expressions for a binomial fit's successes and trials, from each form that glm() accepts.
describe_successes <- function(reading, left) {
  if (is_call_to(left, "cbind")) {
    successes <- left[[2]]
    failures <- left[[3]]
    # In cbind(k, n - k) the trials are known before the outcome is.
    is_difference <- is_call_to(failures, "-") && length(failures) == 3
    known <- is_difference && identical(failures[[3]], successes)
    trials <- if (known) failures[[2]] else call("+", successes, failures)
    return(list(outcome = successes, trials = trials))
  }
  y <- reading[["frame"]][[1]]
  if (is.matrix(y)) {
    return(list(outcome = bquote(.(left)[, 1]), trials = bquote(rowSums(.(left)))))
  }
  if (is.factor(y) || (all(y %in% 0:1) && !is_call_to(left, "/"))) {
    return(list(outcome = left, levels = levels(y)))
  }
  list(outcome = left, trials = reading[["weights"]], proportion = TRUE)
}
