# Runs from_r.Rmd into build/r/from_r.md, which the site includes, and keeps its key results.
# Run it from the repository's root.
source_file <- normalizePath("vignettes/from_r.Rmd")
knitr::opts_knit$set(base.dir = normalizePath("build/r"))
# A warning stops the build, as it does in the Python vignettes.
knitr::opts_chunk$set(error = FALSE, warning = NA, dpi = 110)
options(warn = 2)
page <- knitr::knit(source_file, "build/r/from_r.md", quiet = TRUE)

parts <- xfun::yaml_body(readLines(page))
writeLines(c(paste("#", parts$yaml$title), parts$body), page)

if (!nzchar(Sys.getenv("QUANTRECAL_QUICK"))) {
  writeLines(grep("^[|]", parts$body, value = TRUE), "vignettes/results/from_r.md")
  stopifnot(file.copy("build/r/figure/intervals-1.png", "vignettes/results/from_r.png", TRUE))
}
