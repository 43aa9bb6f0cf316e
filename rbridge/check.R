# Lints the R package, then builds it and runs R CMD check, which runs its examples and tests.
#
#     RETICULATE_PYTHON=/path/to/python Rscript rbridge/check.R
#
# The default Python is the first on the PATH. Any lint, error or warning fails the run.

script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
package <- normalizePath(file.path(dirname(script), "rpkg"))
if (!nzchar(Sys.getenv("RETICULATE_PYTHON"))) Sys.setenv(RETICULATE_PYTHON = Sys.which("python"))
setwd(tempdir())
# With a repository set, the check downloads its index to look for cyclic dependencies.
writeLines("options(repos = character())", "profile")
Sys.setenv(R_PROFILE_USER = normalizePath("profile"))

r_cmd <- function(...) system2(file.path(R.home("bin"), "R"), c("CMD", ...))

stopifnot(r_cmd("build", shQuote(package)) == 0)
status <- r_cmd("check", "--no-manual", Sys.glob("quantrecal_*.tar.gz"))
for (log in Sys.glob("quantrecal.Rcheck/tests/testthat.Rout*")) {
  output <- readLines(log)
  writeLines(output[-seq_len(grep("test_check", output)[[1]])])
}
verdict <- grep("^Status:", readLines("quantrecal.Rcheck/00check.log"), value = TRUE)

# lintr looks up the functions of other files in the installed package.
.libPaths(c("quantrecal.Rcheck", .libPaths()))
lints <- lintr::lint_package(package)
print(lints)
quit(status = status != 0 || any(grepl("ERROR|WARNING", verdict)) || length(lints) > 0)
