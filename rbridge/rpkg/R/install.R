#' Install the Python side
#'
#' Creates the virtual environment `r-quantrecal` and installs the Python package there from a
#' clone of the project. Run it once: reticulate finds that environment by its name in later
#' sessions. To use another Python that has the package, set `RETICULATE_PYTHON` instead.
#'
#' @param clone The folder that holds the project's `pyproject.toml`.
#' @param python The Python to build on. The default is the one on the `PATH`, as in a terminal,
#'   or if that is older than 3.11 any other that reticulate finds. An environment that exists
#'   already is kept, unless `python` or `...` is given.
#' @param ... Passed to [reticulate::virtualenv_create()], by name.
#' @return The path of the environment, invisibly.
#' @examples
#' \dontrun{
#' install_quantrecal("~/quantrecal")
#' }
#' @export
install_quantrecal <- function(clone = ".", python = NULL, ...) {
  if (!all(file.exists(file.path(clone, c("pyproject.toml", "quantrecal"))))) {
    refuse("clone must be the top folder of a clone of quantrecal, but it is ", listed(clone), ".")
  }
  options <- list(...)
  unknown <- setdiff(names_of(options), names(formals(reticulate::virtualenv_create)))
  if (length(unknown) > 0) refuse("Unused argument ", listed(unknown), ".")
  defaults <- list(
    envname = "r-quantrecal", python = python %||% usual_python(), packages = FALSE,
    force = !is.null(python) || length(options) > 0
  )
  path <- do.call(reticulate::virtualenv_create, utils::modifyList(defaults, options))
  # The plot extra draws the report of diagnose().
  reticulate::virtualenv_install(path, shQuote(paste0(normalizePath(clone), "[plot]")))
  invisible(path)
}

# reticulate alone would prefer the newest Python that it finds anywhere.
usual_python <- function() {
  is_recent <- function(python) {
    system2(python, c("-c", shQuote("import sys; sys.exit(sys.version_info < (3, 11))"))) == 0
  }
  on_path <- Filter(nzchar, unname(Sys.which(c("python3", "python"))))
  Find(is_recent, on_path) %||%
    reticulate::virtualenv_starter(">=3.11") %||%
    refuse("quantrecal needs Python 3.11 or newer. Install one, or give its path as python =.")
}
