# Fit a model again on some of its training rows.

# What cross-validation needs of a described fit, whose training rows are `rows`. `places` gives
# each one's position among the rows that the fit holds, if it holds any.
#
# `copy(train)` describes a copy that is fitted to the rows at those positions. `design` is the
# matrix of any unpenalised coefficients, by which a rare level is known. `is_parametric` marks
# a regression with a family, whose copy on all the rows should be the very same fit.
refitting_of <- function(model, rows, places = NULL) {
  own <- if (!is.null(places)) or_null(own_rows(model))
  rows <- if (is.null(own)) {
    conform(rows, model[["prototypes"]])
  } else {
    own[places, , drop = FALSE]
  }
  fit <- model$fit
  fit_to <- if (inherits(fit, c("workflow", "model_fit"))) {
    function(train) refit_tidymodel(model, rows[train, , drop = FALSE])
  } else {
    refit_by_call(model, rows, places)
  }
  has_design <- inherits(fit, c("lm", "merMod", "glmmTMB")) && !inherits(fit, "gam")
  design <- if (has_design && !is.null(places)) or_null(stats::model.matrix(fit))
  if (!is.null(design)) design <- design[has_weight(reading_of(model)), , drop = FALSE]
  list(
    copy = function(train) with_fit(model, fit_to(train)),
    design = design[places, , drop = FALSE],
    is_parametric = !is.null(model$family$name) || inherits(fit, c("rq", "rqs", "lm")),
    counts_cases = !is.null(model[["case_weights"]])
  )
}

# The description with another fit of the same kind. R evaluates `fit` only here, where its messages
# and warnings are dropped, since they say nothing of the user's own fit.
with_fit <- function(model, fit) {
  utils::capture.output(model$fit <- suppressMessages(suppressWarnings(fit)))
  model$packages <- packages_of(model$fit)
  model$is_checked <- TRUE
  model
}

refuse_refit <- function(...) {
  refuse(
    "The model cannot be refitted faithfully. ", ..., " Pass refit, a function from its rows to a ",
    "model that is trained as this one was."
  )
}

refit_tidymodel <- function(model, rows) {
  if (inherits(model$fit, "workflow")) {
    return(parsnip::fit(model$fit, data = rows))
  }
  if (is.null(model[["formula"]])) refuse_refit("This parsnip fit has no formula.")
  parsnip::fit(model$fit$spec, stats::as.formula(model$formula, environment_of(model)), rows)
}

# A function from positions to the fit's own call, evaluated on those of `rows`.
refit_by_call <- function(model, rows, places) {
  call <- call_for_refit(model)
  # Each argument with a value for each row becomes a column, so that it is cut with the rows.
  for (name in intersect(c("weights", "offset"), names(call))) {
    values <- row_argument(model, call[[name]], name, rows, places)
    if (is.numeric(values)) {
      column <- paste0(".", name)
      rows[[column]] <- values
      call[[name]] <- as.name(column)
    }
  }
  call[intersect(c("subset", "etastart", "mustart"), names(call))] <- NULL
  function(train) {
    call$data <- rows[train, , drop = FALSE]
    # Some functions evaluate their weights outside the data.
    columns <- call$data[intersect(c(".weights", ".offset"), names(rows))]
    eval(call, as.list(columns), environment_of(model))
  }
}

# The values of the call's `weights` or `offset`. nlme's weights are a model, and not numbers.
row_argument <- function(model, expression, name, rows, places) {
  reading <- reading_of(model)
  held <- reading$frame[[paste0("(", name, ")")]]
  if (any(variables_in(expression) %in% names(rows)) || is.null(held) || is.null(places)) {
    values <- or_null(eval(expression, rows, environment_of(model)))
    return(if (length(values) == nrow(rows) && is.numeric(values)) as.vector(values))
  }
  held[has_weight(reading)][places]
}

# The fit's call, with what the fit itself records in place of variables that may have changed.
call_for_refit <- function(model) {
  fit <- model$fit
  call <- if (inherits(fit, "gamm")) call_of_gamm(fit) else call_of(fit)
  if (is.null(call)) refuse_refit("A ", class(fit)[[1]], " does not record how it was fitted.")
  if (is.name(call[[1]])) call[[1]] <- fitting_function(call[[1]], model)
  call <- match.call(eval(call[[1]], environment_of(model)), call)
  formula <- or_null(stats::formula(fit))
  for (name in intersect(c("formula", "fixed", "model"), names(call))[1]) {
    if (!is.na(name) && inherits(formula, "formula")) call[[name]] <- formula
  }
  has_family <- inherits(fit, c("glm", "merMod")) && !inherits(fit, "gam")
  if (has_family && !is.null(call[["family"]])) call$family <- stats::family(fit)
  call
}

# The function's name, with its package where that is not attached in this session.
fitting_function <- function(name, model) {
  packages <- c(attr(class(model$fit), "package"), model$packages, "MASS")
  for (package in setdiff(packages, "quantrecal")) {
    if (exists(as.character(name), environment_of(model), mode = "function")) break
    if (as.character(name) %in% or_null(getNamespaceExports(package))) {
      return(call("::", as.name(package), name))
    }
  }
  name
}

# gamm() keeps no call, but its two parts record the formula, the family and the random effects.
call_of_gamm <- function(fit) {
  effects <- rev(as.list(fit$lme$modelStruct$reStruct))
  random <- lapply(effects, stats::formula)
  random <- Filter(function(formula) !any(startsWith(all.vars(formula), "Xr")), random)
  as.call(list(
    quote(mgcv::gamm),
    formula = stats::formula(fit$gam),
    random = if (length(random) > 0) random,
    family = fit$gam$family,
    method = fit$lme$method,
    verbosePQL = FALSE
  ))
}

# `own_rows` for Python: the columns that pandas can hold, and `y` on the model's scale.
own_rows_as_plain <- function(model) {
  rows <- own_rows(model)
  if (!is.null(rows)) {
    is_plain <- function(x) is.atomic(x) && is.null(dim(x)) && !is.complex(x) && !is.raw(x)
    list(rows = Filter(is_plain, rows), y = training_in_use(model)$y)
  }
}
