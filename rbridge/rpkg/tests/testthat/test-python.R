in_new_process <- function(code) {
  script <- tempfile(fileext = ".R")
  writeLines(c("library(quantrecal)", deparse(code)), script)
  rscript <- file.path(R.home("bin"), "Rscript")
  system2(rscript, shQuote(script), stdout = TRUE, stderr = TRUE, env = "R_TESTS=")
}

test_that("Python's errors are plain R conditions, in R's terms", {
  error <- expect_error(distribution("normal", mean = 0, sd = c(1, -1)), class = "quantrecal_error")
  expect_identical(conditionMessage(error), "sd must be positive, but row 2 has -1.")

  rows <- transform(calibration, x = replace(x, 2, NA), amount = replace(amount, 5, -1))
  expect_error(recalibrate(glm(amount ~ x, Gamma("log"), train), rows), "row r5 has -1")
})

test_that("Python's warnings are R's, every time", {
  warn <- function() in_python(module("warnings")$warn("Take care."))
  expect_warning(warn(), "^Take care.$", class = "quantrecal_warning")
  expect_warning(warn(), "^Take care.$")
})

test_that("saveRDS and readRDS work in a new process", {
  formula <- count ~ s(x) + group
  environment(formula) <- globalenv()
  smooth <- recalibrate(mgcv::gam(formula, poisson, train), calibration)
  file <- tempfile(fileext = ".rds")
  saveRDS(list(models = list(rec, smooth), new = new), file)
  output <- in_new_process(bquote({
    saved <- readRDS(.(file))
    saveRDS(lapply(saved$models, predict, saved$new, interval = "prediction"), .(file))
  }))
  expect_identical(output, character())
  expect_identical(readRDS(file), list(intervals(rec), intervals(smooth)))
})

test_that("a missing Python side says what to do", {
  expect_error(module("quantrecal.absent"), "install_quantrecal.*RETICULATE_PYTHON")
  expect_error(install_quantrecal(tempdir()), "top folder of a clone")
})
