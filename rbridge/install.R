# Installs the R package, the R packages that it needs, and its Python side.
#
#     Rscript rbridge/install.R

script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
folder <- dirname(gsub("~+~", " ", script, fixed = TRUE))

# A script cannot ask for a mirror or a personal library, as install.packages() would.
repos <- getOption("repos", "@CRAN@")
repos[repos == "@CRAN@"] <- "https://cloud.r-project.org"
if (file.access(.libPaths()[[1]], mode = 2) != 0) {
  dir.create(Sys.getenv("R_LIBS_USER"), showWarnings = FALSE, recursive = TRUE)
  .libPaths(Sys.getenv("R_LIBS_USER"))
}

if (!nzchar(system.file(package = "reticulate")) || packageVersion("reticulate") < "1.41") {
  install.packages("reticulate", repos = repos)
}
# install.packages() only warns when it fails.
tryCatch(install.packages(file.path(folder, "rpkg"), repos = NULL, type = "source"), warning = stop)
quantrecal::install_quantrecal(file.path(folder, ".."))
