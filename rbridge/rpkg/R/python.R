# The way into Python and back.

#' Install the Python side
#'
#' Creates the virtual environment `r-quantrecal` and installs the Python package there from a
#' clone of the project. Run it once: reticulate finds that environment by its name in later
#' sessions. To use another Python that has the package, set `RETICULATE_PYTHON` instead.
#'
#' @param clone The folder that holds the project's `pyproject.toml`.
#' @param ... Passed to [reticulate::virtualenv_create()], such as `python`.
#' @return The path of the environment, invisibly.
#' @examples
#' \dontrun{
#' install_quantrecal("~/quantrecal")
#' }
#' @export
install_quantrecal <- function(clone = ".", ...) {
  if (!all(file.exists(file.path(clone, c("pyproject.toml", "quantrecal"))))) {
    refuse("clone must be the top folder of a clone of quantrecal, but it is ", listed(clone), ".")
  }
  reticulate::virtualenv_create("r-quantrecal", version = ">=3.11", packages = FALSE, ...)
  reticulate::virtualenv_install("r-quantrecal", shQuote(normalizePath(clone)))
  invisible(file.path(reticulate::virtualenv_root(), "r-quantrecal"))
}

# A Python module whose results stay in Python until `from_python` is asked for them.
module <- function(name = "quantrecal") {
  tryCatch(reticulate::import(name, convert = FALSE), error = function(error) {
    refuse(
      "quantrecal's Python side could not be loaded. Run install_quantrecal() on a clone and ",
      "restart R, or set RETICULATE_PYTHON to a Python that has it.\n", conditionMessage(error)
    )
  })
}

# Evaluates `code`, with Python's warnings and errors as R's own. `rows` names the rows in use.
in_python <- function(code, rows = NULL) {
  # The first import is what tells reticulate which environment to look for.
  module()
  recorder <- module("warnings")$catch_warnings(record = TRUE)
  caught <- recorder$`__enter__`()
  value <- tryCatch(
    code,
    python.builtin.Exception = function(error) {
      stop(errorCondition(in_r_terms(error, rows), class = "quantrecal_error"))
    },
    finally = recorder$`__exit__`(NULL, NULL, NULL)
  )
  for (record in reticulate::iterate(caught, simplify = FALSE)) {
    warning(warningCondition(in_r_terms(record$message, rows), class = "quantrecal_warning"))
  }
  value
}

# Python counts rows from 0, after those with NA are gone, and has its own names for things.
in_r_terms <- function(condition, rows) {
  text <- from_python(module("builtins")$str(condition))
  found <- regexpr("(?<=\\brow )[0-9]+(?= has)", text, perl = TRUE)
  if (found > 0) {
    row <- as.integer(regmatches(text, found)) + 1L
    regmatches(text, found) <- rows[row] %||% as.character(row)
  }
  text <- gsub("(Auto|Local|Global)Recalibrator", "method = \"\\L\\1\"", text, perl = TRUE)
  text <- sub("^X and y hold", "newdata holds", gsub("\\bNone\\b", "NULL", text))
  gsub("=(True|False)", " = \\U\\1", text, perl = TRUE)
}

# A vector of any length as a NumPy array. reticulate would make a list or a scalar of it.
to_array <- function(values, name) {
  if (!is.numeric(values) && !is.logical(values)) {
    refuse(name, " must be numeric, but it is ", class(values)[[1]], ".")
  }
  array(as.numeric(values), dim(values) %||% length(values))
}

# reticulate sends factors as text, row by row, and their codes are far quicker.
to_frame <- function(covariates) {
  pandas <- module("pandas")
  columns <- lapply(covariates, function(x) {
    if (!is.factor(x)) {
      return(as.array(x))
    }
    codes <- as.array(as.integer(x) - 1L)
    pandas$Categorical$from_codes(codes, as.list(levels(x)), ordered = is.ordered(x))
  })
  pandas$DataFrame(columns, index = pandas$RangeIndex(nrow(covariates)))
}

from_python <- function(object) {
  value <- reticulate::py_to_r(object)
  if (length(dim(value)) == 1) as.vector(value) else value
}

from_frame <- function(frame) {
  columns <- from_python(frame$to_dict("list"))
  list2DF(lapply(columns, function(column) unlist(column) %||% logical()))
}

# A seed for NumPy from R's own stream, so that set.seed governs it.
draw_seed <- function() sample.int(.Machine$integer.max, 1)

# saveRDS keeps an environment but not the Python object in it, which is then made again.
cached <- function(cache, make) {
  if (is.null(cache$object) || reticulate::py_is_null_xptr(cache$object)) cache$object <- make
  cache$object
}

new_cache <- function(object = NULL) list2env(list(object = object), parent = emptyenv())

to_bytes <- function(object) {
  stream <- module("io")$BytesIO()
  module()$save(object, stream)
  from_python(module("builtins")$bytearray(stream$getvalue()))
}

from_bytes <- function(bytes) module()$load(module("io")$BytesIO(bytes))
