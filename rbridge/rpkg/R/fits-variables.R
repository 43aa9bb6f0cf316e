# Which of a formula's names are columns and which are constants, and how the constants are kept.

# Where a fit's variables are looked up: the formula's environment `home`, and the training `data`,
# which has `size` rows.
new_scope <- function(fit, reading) {
  scope <- new.env()
  scope$home <- environment(reading[["formula"]]) %||% globalenv()
  scope$size <- nrow(reading[["frame"]]) %||% Inf
  given <- reading[["data"]] %||% or_null(stats::getCall(fit))[["data"]]
  # Any other `data` argument may be slow to evaluate, so that is done only if it is needed to tell
  # a column from a constant.
  scope$has_cheap_data <- is_selection(given)
  find <- function() tryCatch(keeping_seed(eval(given, scope$home)), error = function(error) NA)
  delayedAssign("data", find(), assign.env = scope)
  scope
}

# Whether a `data` argument only picks from a table that exists, unlike read.csv() or a simulation.
is_selection <- function(data) {
  pickers <- c("[", "[[", "$", "subset", "head", "tail", "na.omit", "droplevels", "filter", "slice")
  !is.call(data) || (is_call_to(data, pickers) && is_selection(data[[2]]))
}

# Like all.vars(), but without the names that are not looked up as variables.
variables_in <- function(expression) {
  if (!is.call(expression)) {
    return(all.vars(expression))
  }
  parts <- as.list(expression)[-1]
  if (is_call_to(expression, c("::", ":::"))) parts <- list()
  # The b of a$b, and the contrast of C(g, helmert).
  if (is_call_to(expression, c("$", "@"))) parts <- parts[1]
  if (is_call_to(expression, "C")) parts <- parts[!as.character(parts) %in% contrast_names]
  if (is_call_to(expression, "function")) {
    return(setdiff(variables_in(expression[[3]]), names(expression[[2]])))
  }
  as.character(unique(unlist(lapply(parts, variables_in))))
}

contrast_names <- c("poly", "helmert", "sum", "treatment", "SAS")

# The variables of `expressions` that must be columns. R would take a missing one from the global
# environment, which is right only for a constant such as the k of poly(x, k).
columns_of <- function(expressions, scope) {
  per_term <- lapply(expressions, function(expression) {
    names <- variables_in(expression)
    if (length(names) < 2) {
      return(names)
    }
    columns <- Filter(function(name) !is_constant(name, scope), names)
    if (length(columns) > 0) columns else names
  })
  as.character(unique(unlist(per_term)))
}

# Whether a variable is a constant of the formula: neither a column nor a vector as long as one.
is_constant <- function(name, scope) {
  value <- get0(name, scope$home)
  if (is.null(value) || (is.atomic(value) && NROW(value) >= scope$size)) {
    return(FALSE)
  }
  data <- scope$data
  if (is.list(data)) {
    return(!name %in% names(data))
  }
  # If the training data can no longer be found, any name but pi may have been a column.
  is.null(data) || is.environment(data) || name == "pi"
}

# An environment that holds today's value of each constant and function in `expressions`.
# saveRDS() does not keep the workspace or the attached packages, where they would be looked up.
snapshot_environment <- function(expressions, scope) {
  constants <- setdiff(unlist(lapply(expressions, variables_in)), columns_of(expressions, scope))
  called <- setdiff(unlist(lapply(expressions, all.names)), unlist(lapply(expressions, all.vars)))
  held <- copy_variables(c(constants, called), scope$home)
  # A fit from another session must find bs() and ns() whether or not splines is attached.
  for (name in intersect(called, c("bs", "ns"))) {
    held[[name]] <- get0(name, held, mode = "function") %||% switch(name,
      bs = splines::bs,
      ns = splines::ns
    )
  }
  if (length(held) > 0) held else scope$home
}

# A child environment of `home` with copies of the variables `names`. A user's function gets such an
# environment too, with the variables that it uses.
copy_variables <- function(names, home, seen = character()) {
  held <- new.env(parent = home)
  for (name in setdiff(names, seen)) {
    value <- get0(name, home)
    if (is.null(value) || identical(value, get0(name, asNamespace("stats"), inherits = FALSE))) next
    if (identical(value, get0(name, baseenv()))) next
    if (typeof(value) == "closure" && identical(topenv(environment(value)), globalenv())) {
      used <- c(all.names(body(value)), unlist(lapply(formals(value), all.names)))
      used <- setdiff(used, names(formals(value)))
      environment(value) <- copy_variables(used, environment(value), c(seen, name))
    }
    held[[name]] <- value
  }
  held
}

# A copy of `x` in which each formula that lived in `old` lives in `new`.
with_formula_environment <- function(x, old, new) {
  if (identical(old, new) || is.environment(x)) {
    return(x)
  }
  if (inherits(x, "formula")) {
    if (identical(environment(x), old)) environment(x) <- new
    return(x)
  }
  if (is.list(x) || is.call(x)) {
    class <- oldClass(x)
    x <- unclass(x)
    nested <- which(vapply(as.list(x), is.recursive, TRUE))
    for (part in nested) x[[part]] <- with_formula_environment(x[[part]], old, new)
    oldClass(x) <- class
  }
  # A model frame keeps its formula in attributes, and an S4 fit keeps its frame in one.
  for (name in intersect(c("terms", "formula", "frame"), names(attributes(x)))) {
    attr(x, name) <- with_formula_environment(attr(x, name), old, new)
  }
  x
}
