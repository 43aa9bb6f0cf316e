# Several responses: one fit, one set of rows and one set of arguments for each.

are_several <- function(fit, response) {
  inherits(fit, "mlm") || (is.list(fit) && !is.object(fit)) || length(response) > 1
}

# A named list with a fit for each response.
fits_by_response <- function(fit, response) {
  fits <- if (inherits(fit, "mlm")) {
    split_mlm(fit)
  } else if (is.list(fit) && !is.object(fit)) {
    fit
  } else if (is.character(response) && is.character(fit) && length(fit) == length(response)) {
    stats::setNames(as.list(fit), response)
  } else if (is.character(response) && !is.character(fit)) {
    sapply(response, one_output, fit = fit, responses = response, simplify = FALSE)
  } else {
    refuse("response must name the outcomes' columns, one for each of the model's outputs.")
  }
  if (length(fits) < 2 || !all(nzchar(names_of(fits))) || anyDuplicated(names(fits))) {
    refuse("Several responses need two fits or more, in a list with a distinct name for each.")
  }
  if (!is.null(response) && !setequal(response, names(fits))) {
    refuse("response must be left out or be the fit's own, ", listed(names(fits)), ".")
  }
  in_python("check_response_count", length(fits))
  fits
}

# The `lm` of each response, which has the same coefficients as if it had been fitted alone.
split_mlm <- function(fit) {
  left <- fit$terms[[2]]
  if (!is_call_to(left, "cbind") || length(left) - 1 != ncol(fit$coefficients)) {
    refuse("A multivariate lm must name its responses' columns, as in cbind(a, b) ~ x.")
  }
  one <- function(j) {
    part <- structure(fit, class = "lm")
    for (name in c("coefficients", "residuals", "fitted.values", "effects", "y")) {
      values <- fit[[name]]
      if (!is.null(values)) part[[name]] <- stats::setNames(values[, j], rownames(values))
    }
    part$terms <- with_left_side(fit$terms, left[[j + 1]])
    part$call$formula <- stats::formula(part$terms)
    if (!is.null(fit[["model"]])) {
      part$model[[1]] <- fit$model[[1]][, j]
      names(part$model)[[1]] <- deparse1(left[[j + 1]])
      attr(part$model, "terms") <- part$terms
    }
    part
  }
  columns <- vapply(as.list(left)[-1], function(side) c(all.vars(side), "")[[1]], "")
  stats::setNames(lapply(seq_along(columns), one), columns)
}

with_left_side <- function(terms, left) {
  kept <- attributes(terms)
  kept$variables[[2]] <- kept$predvars[[2]] <- left
  kept$dataClasses[[1]] <- "numeric"
  names(kept$dataClasses)[[1]] <- deparse1(left)
  if (length(kept$factors) > 0) rownames(kept$factors)[[1]] <- deparse1(left)
  terms[[2]] <- left
  attributes(terms) <- kept
  terms
}

# A function that gives one response's part of a prediction, by name or else by position.
one_output <- function(response, fit, responses) {
  force(response)
  force(fit)
  force(responses)
  function(rows, ...) {
    made <- if (is.function(fit)) fit(rows, ...) else stats::predict(fit, rows)
    if (is.matrix(made)) made <- as.data.frame(made)
    count <- if (is.data.frame(made) || (is.list(made) && !is.object(made))) length(made) else 1
    if (count != length(responses)) {
      refuse("There are ", length(responses), " responses, but the model gives ", count, " a row.")
    }
    made[[if (setequal(names(made), responses)) response else match(response, responses)]]
  }
}

# Everything that the calls for single responses need: the `fits`, their `models`, the `rows`, and
# `call(task, name, ...)`, which runs `task` for one of them.
by_response <- function(fit, rows, response, arguments) {
  fits <- fits_by_response(fit, response)
  responses <- names(fits)
  outcome_of <- function(fit, name) if (is.null(describe_fit(fit)$response)) name
  columns <- Map(outcome_of, fits, responses)
  models <- Map(describe_fit, fits, columns)
  if (anyDuplicated(lapply(models, function(model) model$response$outcome))) {
    refuse("Each fit in a list must have a response of its own, but two have the same.")
  }
  if (is.null(rows)) {
    rows <- shared_rows(Map(rows_of_fit, fits, columns))
    arguments$cv <- arguments[["cv"]] %||% default_folds
  }
  refit <- arguments[["refit"]]
  if (is.function(refit) && (is.object(fit) || !is.list(fit))) {
    # The copies of a model of all the responses are trained on them all.
    refit_one <- function(name) {
      force(name)
      function(part) {
        fits_by_response(refit(rows[row.names(part), , drop = FALSE]), response)[[name]]
      }
    }
    arguments$refit <- sapply(responses, refit_one, simplify = FALSE)
  }
  call <- function(task, name, ...) {
    own <- c(arguments_of(name, arguments, responses), list(response = columns[[name]], ...))
    own_rows <- without_others(rows, models, name)
    about_response(name, do.call(task, c(list(fits[[name]], own_rows), own)))
  }
  list(fits = fits, models = models, rows = rows, call = call)
}

shared_rows <- function(tables) {
  if (length(unique(lapply(tables, row.names))) > 1) {
    refuse("The fits were trained on different rows. Pass them all as newdata, with cv.")
  }
  columns <- do.call(c, unname(lapply(tables, as.list)))
  rows <- tables[[1]]
  rows[setdiff(names(columns), names(rows))] <- columns[setdiff(names(columns), names(rows))]
  rows
}

# The other responses are unknown when a forecast is made, so no fit or feature may read them.
without_others <- function(rows, models, name) {
  outcomes <- lapply(models, function(model) all.vars(model$response$outcome))
  others <- setdiff(unlist(outcomes), outcomes[[name]])
  rows[!names(rows) %in% others]
}

# A named list, or a vector with responses' names, has a value for each. Others get the default.
arguments_of <- function(name, arguments, responses) {
  own <- list()
  for (argument in names(arguments)) {
    value <- arguments[[argument]]
    is_shared <- argument %in% c("cv", "sample_weight", "clusters", label_names)
    is_named <- !is.null(names(value)) && (is.list(value) || any(names(value) %in% responses))
    if (is_shared || !is_named) {
      own[argument] <- list(value)
      next
    }
    unknown <- setdiff(names(value), responses)
    if (length(unknown) > 0) refuse(argument, " names ", listed(unknown), ", which is no response.")
    if (name %in% names(value)) own[argument] <- list(value[[name]])
  }
  own
}

about_response <- function(name, result) {
  tryCatch(result, error = function(error) {
    error$message <- paste0(conditionMessage(error), "\nThis concerns the response ", name, ".")
    stop(error)
  })
}
