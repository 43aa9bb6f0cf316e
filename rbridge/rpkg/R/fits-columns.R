# The columns of new rows, in the types that the fit was trained on.

take_columns <- function(rows, names) {
  held <- names(rows)
  if (!all(names %in% held)) {
    missing <- setdiff(names, held)
    refuse("The data are missing the column ", listed(missing), ", which the model needs.")
  }
  twice <- if (anyDuplicated(held)) intersect(names, held[duplicated(held)])
  if (length(twice) > 0) refuse("The data have more than one column named ", listed(twice), ".")
  rows[names]
}

# An empty column of the training type for each of `columns` whose type can be found.
prototypes_of <- function(columns, reading, scope) {
  found <- as_prototypes(reading[["frame"]], columns)
  absent <- setdiff(columns, names(found))
  levels <- reading[["levels"]]
  classes <- attr(reading[["formula"]], "dataClasses")
  if (length(absent) > 0 && scope$has_cheap_data && is.data.frame(scope$data)) {
    # A table with fewer rows than the model frame cannot be the one that the fit was given.
    is_training <- !is.null(reading[["data"]]) || nrow(scope$data) >= scope$size
    in_data <- if (is_training) intersect(absent, names(scope$data))
    found <- c(found, as_prototypes(scope$data, in_data))
    # Not every fit records the levels of its text.
    for (name in setdiff(in_data[classes[in_data] %in% "character"], names(levels))) {
      levels[[name]] <- levels(factor(scope$data[[name]]))
    }
  }
  for (name in intersect(columns, names(levels))) {
    is_ordered <- is.ordered(found[[name]]) || isTRUE(classes[name] == "ordered")
    found[[name]] <- factor(character(), levels[[name]], ordered = is_ordered, exclude = NULL)
  }
  found
}

as_prototypes <- function(rows, columns) {
  lapply(as.list(rows)[intersect(columns, names(rows))], `[`, 0)
}

# The columns of `data` in the types of their `prototypes`. Those named in `open` may hold new
# levels.
conform <- function(data, prototypes, open = NULL) {
  # Assigning to a list is far quicker than assigning to a data frame.
  columns <- unclass(data)
  for (name in names(data)[names(data) %in% names(prototypes)]) {
    prototype <- prototypes[[name]]
    if (name %in% open && is.factor(prototype)) prototype <- widened(prototype, columns[[name]])
    columns[[name]] <- as_type(columns[[name]], prototype, name)
  }
  `class<-`(columns, class(data))
}

as_type <- function(values, prototype, name) {
  is_text <- is.character(values) || is.factor(values)
  is_time <- inherits(values, c("Date", "POSIXt"))
  is_number <- is.numeric(values) || is.logical(values)
  conformed <- if (is.factor(prototype)) {
    as_levels(values, prototype, name)
  } else if (is.character(prototype)) {
    as.character(values)
  } else if (inherits(prototype, c("Date", "POSIXct"))) {
    if (is_time || is_text) or_null(as_time(values, prototype))
  } else if (inherits(prototype, "difftime")) {
    if (inherits(values, "difftime")) `units<-`(values, units(prototype))
  } else if (is.numeric(prototype)) {
    if (is_number) as_number(values, prototype)
  } else if (is.logical(prototype)) {
    if (all(values %in% c(TRUE, FALSE, NA))) as.logical(values)
  } else {
    values
  }
  if (is.null(conformed)) {
    wanted <- if (is.numeric(prototype)) "numeric" else class(prototype)[[1]]
    refuse(
      "The column ", listed(name), " must be ", wanted, ", as it was before, but it is ",
      class(values)[[1]], "."
    )
  }
  conformed
}

as_number <- function(values, prototype) {
  if (inherits(prototype, "haven_labelled")) {
    return(`attributes<-`(as.vector(unclass(values), typeof(prototype)), attributes(prototype)))
  }
  if (inherits(values, "haven_labelled")) values <- as.vector(unclass(values))
  # Adding zero turns a logical column into numbers, and keeps a matrix's shape.
  values + 0L
}

# A time becomes the date in its own time zone, and a date becomes its midnight.
as_time <- function(values, prototype) {
  if (inherits(prototype, "Date")) {
    return(as.Date(if (inherits(values, "POSIXct")) as.POSIXlt(values) else values))
  }
  zone <- c(attr(prototype, "tzone"), "")[[1]]
  if (inherits(values, "Date")) {
    # Python's times without a zone arrive as days with a fraction.
    values <- format(.POSIXct(round(unclass(values) * 86400, 3), "UTC"), "%F %H:%M:%OS6")
  }
  if (!inherits(values, "POSIXt")) values <- as.POSIXct(values, tz = zone)
  .POSIXct(as.numeric(as.POSIXct(values)), zone)
}

# The prototype with a level for each of `values` that it lacks.
widened <- function(prototype, values) {
  values <- unique(values[!is.na(values)])
  new <- as.character(values[is.na(level_codes(values, levels(prototype)))])
  structure(integer(), levels = union(levels(prototype), new), class = class(prototype))
}

level_codes <- function(values, known) {
  if (is.factor(values)) {
    return(match(levels(values), known)[values])
  }
  if (!is.numeric(values)) {
    return(match(as.character(values), known))
  }
  # 100000 and "1e+05" are one level. A fraction is its level only to fifteen digits.
  codes <- match(values, suppressWarnings(as.numeric(known)))
  replace(codes, is.na(codes), match(as.character(values[is.na(codes)]), known))
}

as_levels <- function(values, prototype, name) {
  known <- levels(prototype)
  codes <- level_codes(values, known)
  is_new <- is.na(codes) & !is.na(values)
  if (any(is_new)) {
    refuse(
      "The column ", listed(name), " has the new level ", listed(unique(values[is_new])),
      ", which the fit never saw. Its levels are ", listed(known), "."
    )
  }
  structure(codes, levels = known, class = class(prototype))
}

# A column that the formula wraps in factor() is a category, whatever it holds.
as_fitted_factors <- function(data, reading) {
  for (variable in as.list(attr(reading[["formula"]], "variables"))[-(1:2)]) {
    wrapped <- is_call_to(variable, c("factor", "as.factor")) && is.name(variable[[2]])
    if (wrapped && as.character(variable[[2]]) %in% names(data)) {
      name <- as.character(variable[[2]])
      data[[name]] <- as.factor(data[[name]])
    }
  }
  data
}

# The columns as doubles and factors, which reticulate and rpy2 both convert in the same way.
as_covariates <- function(data) {
  if (any(vapply(data, is.matrix, TRUE))) {
    # data.frame() gives each column of a plain matrix a column of its own.
    columns <- lapply(data, function(x) if (is.matrix(x)) unclass(x) else x)
    data <- do.call(data.frame, c(columns, check.names = FALSE))
  }
  columns <- lapply(data, function(x) {
    if (inherits(x, "distribution")) x <- stats::median(x)
    if (is.character(x) || is.factor(x)) as.factor(x) else as.numeric(x)
  })
  list2DF(columns, nrow(data))
}
