# The columns of new rows, in the types that the fit was trained on.

take_columns <- function(rows, names) {
  missing <- setdiff(names, names(rows))
  if (length(missing) > 0) {
    refuse("The data are missing the column ", listed(missing), ", which the model needs.")
  }
  twice <- intersect(names, names(rows)[duplicated(names(rows))])
  if (length(twice) > 0) refuse("The data have more than one column named ", listed(twice), ".")
  rows[names]
}

conform <- function(data, prototypes) {
  for (name in intersect(names(data), names(prototypes))) {
    data[[name]] <- as_type(data[[name]], prototypes[[name]], name)
  }
  data
}

as_type <- function(values, prototype, name) {
  text <- is.character(values) || is.factor(values)
  if (is.factor(prototype)) {
    as_levels(values, prototype, name)
  } else if (inherits(prototype, "Date")) {
    as.Date(values)
  } else if (inherits(prototype, "POSIXct")) {
    as.POSIXct(values)
  } else if (is.character(prototype)) {
    as.character(values)
  } else if (is.numeric(prototype) && !text) {
    # Adding zero turns a logical column into numbers, and keeps a matrix's shape.
    values + 0L
  } else if (is.logical(prototype) && all(values %in% c(TRUE, FALSE))) {
    as.logical(values)
  } else if (is.numeric(prototype) || is.logical(prototype)) {
    refuse(
      "The column ", listed(name), " must be ", mode(prototype), ", as it was in the fit, but ",
      "it is ", class(values)[[1]], "."
    )
  } else {
    values
  }
}

as_levels <- function(values, prototype, name) {
  known <- levels(prototype)
  codes <- if (is.numeric(values)) {
    match(values, suppressWarnings(as.numeric(known)))
  } else if (is.factor(values)) {
    match(levels(values), known)[values]
  } else {
    match(values, known)
  }
  if (anyNA(codes)) {
    refuse(
      "The column ", listed(name), " has the new level ", listed(unique(values[is.na(codes)])),
      ", which the fit never saw. Its levels are ", listed(known), "."
    )
  }
  structure(codes, levels = known, class = class(prototype))
}

# A column that the formula wraps in factor() is a category, whatever it holds.
as_fitted_factors <- function(data, fit) {
  for (variable in as.list(attr(fit$terms, "variables"))[-(1:2)]) {
    wrapped <- is_call_to(variable, c("factor", "as.factor")) && is.name(variable[[2]])
    if (wrapped && as.character(variable[[2]]) %in% names(data)) {
      name <- as.character(variable[[2]])
      data[[name]] <- as.factor(data[[name]])
    }
  }
  data
}

# Only doubles and factors, which cross to Python the same way by either bridge.
as_covariates <- function(data) {
  if (any(vapply(data, is.matrix, TRUE))) {
    # data.frame() gives each column of a plain matrix a column of its own.
    columns <- lapply(data, function(x) if (is.matrix(x)) unclass(x) else x)
    data <- do.call(data.frame, c(columns, check.names = FALSE))
  }
  data[] <- lapply(data, function(x) {
    if (is.character(x) || is.factor(x)) as.factor(x) else as.numeric(x)
  })
  row.names(data) <- NULL
  data
}
