# The way into Python and back. Every call goes through `in_python` to the module quantrecal.r_api.

# Holds r_api's `call`, since looking it up takes as long as a small task does.
api_cache <- new.env(parent = emptyenv())

python_api <- function() {
  # A process keeps the first OpenSSL that it loads. This call loads R's own, without which an older
  # one of Python's would break R's sockets and downloads, and so its parallel workers.
  libcurlVersion()
  tryCatch(reticulate::import("quantrecal.r_api", convert = FALSE), error = function(error) {
    refuse(
      "quantrecal's Python side could not be loaded. Run install_quantrecal() on a clone and ",
      "restart R, or set RETICULATE_PYTHON to a Python that has it.\n", conditionMessage(error)
    )
  })
}

# Runs one of r_api's tasks, with Python's warnings and errors as R's own. `row_names` names the
# rows that the task is given.
in_python <- function(task, ..., row_names = NULL) {
  call <- cached(api_cache, python_api()$call)
  reply <- tryCatch(
    reticulate::py_to_r(call(task, ...)),
    python.builtin.Exception = function(error) {
      problem <- reticulate::py_to_r(python_api()$explain(error))
      stop(as_condition(problem, row_names, c("quantrecal_error", "error")))
    }
  )
  for (problem in reply$warnings) {
    warning(as_condition(problem, row_names, c("quantrecal_warning", "warning")))
  }
  reply$value
}

# Python knows a row only by its place among those that it was given, which have no NA.
as_condition <- function(problem, row_names, class) {
  name_row <- function(number) row_names[number] %||% as.character(number)
  parts <- lapply(problem$parts, function(part) if (is.numeric(part)) name_row(part) else part)
  structure(class = c(class, "condition"), list(
    message = paste(parts, collapse = ""),
    call = NULL,
    argument = problem$argument,
    row = if (!is.null(problem$row)) name_row(problem$row),
    count = problem$count
  ))
}

# A vector of any length as a NumPy array. reticulate would make a list or a scalar of it.
to_array <- function(values, name) {
  if (inherits(values, "Surv")) refuse(name, " must be numeric, but it is a Surv object.")
  if (!is.numeric(values) && !is.logical(values)) {
    refuse(name, " must be numeric, but it is ", class(values)[[1]], ".")
  }
  array(as.numeric(values), dim(values) %||% length(values))
}

# reticulate would send a logical NA as True, and a seed of 1 as 1.0.
to_scalar <- function(value, name) {
  if (!is.atomic(value) || length(value) != 1 || is.na(value)) {
    refuse(name, " must be a single value that is not NA.")
  }
  whole <- is.numeric(value) && value == round(value) && abs(value) <= .Machine$integer.max
  if (whole) as.integer(value) else value
}

# reticulate would send factors as text, row by row, and their codes are far quicker.
to_covariates <- function(frame) {
  columns <- lapply(frame, function(x) {
    if (!is.factor(x)) {
      return(as.array(unclass(x)))
    }
    # pandas counts from 0, and has -1 for NA.
    codes <- replace(as.integer(x), is.na(x), 0L) - 1L
    list(codes = as.array(codes), levels = as.list(levels(x)), ordered = is.ordered(x))
  })
  list(rows = nrow(frame), columns = columns)
}

# A data frame from a list of columns. Numbers come as arrays, and text as a list if it is empty.
from_table <- function(columns) {
  list2DF(lapply(columns, function(column) as.vector(unlist(column) %||% character())))
}

# A seed for NumPy from R's own stream, so that set.seed governs it.
draw_seed <- function() sample.int(.Machine$integer.max, 1)

# saveRDS keeps an environment but not the Python object in it, which is then made again.
# R evaluates `make` only in that case.
cached <- function(cache, make) {
  if (is.null(cache$object) || reticulate::py_is_null_xptr(cache$object)) cache$object <- make
  cache$object
}

new_cache <- function(object = NULL) list2env(list(object = object), parent = emptyenv())
