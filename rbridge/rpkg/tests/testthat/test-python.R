in_new_process <- function(code) {
  script <- tempfile(fileext = ".R")
  writeLines(c("library(quantrecal)", deparse(code)), script)
  rscript <- file.path(R.home("bin"), "Rscript")
  system2(rscript, shQuote(script), stdout = TRUE, stderr = TRUE, env = "R_TESTS=")
}

# The message, argument, row and count of the error that `code` raises.
fields_of <- function(code) {
  error <- testthat::expect_error(code, class = "quantrecal_error")
  c(list(message = conditionMessage(error)), error[c("argument", "row", "count")])
}

test_that("Python's errors are R conditions with fields", {
  expect_identical(fields_of(distribution("normal", mean = 0, sd = c(1, -1, -2))), list(
    message = "sd must be positive, but row 2 has -1 (2 such rows).",
    argument = "sd", row = "2", count = 2L
  ))
  expect_identical(
    fields_of(distribution("gamma", mean = 1, rate = 2))[-1],
    list(argument = NULL, row = NULL, count = NULL)
  )
})

test_that("an error names the user's row, whatever was dropped before it", {
  rows <- transform(calibration, x = replace(x, 2, NA), amount = replace(amount, 5, -1))
  row.names(rows)[5] <- "None=True \\1"
  found <- fields_of(recalibrate(glm(amount ~ x, Gamma("log"), train), rows))
  expect_match(found$message, "row None=True \\1 has -1", fixed = TRUE)
  expect_identical(found[-1], list(argument = "y", row = "None=True \\1", count = 1L))

  # The forecast is made for every row, but scored only where y is known.
  dist <- predict_dist(glm(amount ~ x, Gamma("identity"), train), transform(new, x = c(1, -99, 1)))
  expect_identical(fields_of(crps(c(NA, 1, 1), dist))$row, "r4")
})

test_that("errors spell code as R does", {
  few <- calibration[1:100, ]
  expect_error(recalibrate(fit, train), "^newdata holds rows that the model was trained on")
  expect_error(recalibrate(fit, few, bounds = c(NA, 1, 2)), 'NULL or "auto", but it is c\\(NA, 1')
  expect_error(recalibrate(fit, few, guarantee = "yes"), "TRUE or FALSE")
  expect_error(recalibrate(fit, few, guarantee = TRUE, sample_weight = "w"), "^guarantee = TRUE")
  expect_error(recalibrate(lm(y ~ 1, train), few, "local"), 'use method = "global"')
  expect_error(coverage(new$y, predict_dist(fit, new), level = NULL), "it is NULL")
  rough <- recalibrate(fit, few, "global", smooth = FALSE)
  expect_error(log_score(new$y, predict_dist(rough, new)), "smooth = TRUE")
})

test_that("the user's own text stays as it is", {
  for (text in c("None", "row 0 has", "a=True", "LocalRecalibrator", "{name} %s")) {
    quoted <- paste0("'", text, "'")
    expect_error(distribution(text, mean = 0), paste("it is", quoted), fixed = TRUE)

    rows <- calibration[1:50, ]
    rows[[text]] <- replace(rows$x, 7, Inf)
    found <- fields_of(recalibrate(fit, rows, "local", features = text))
    expected <- paste("The column", quoted, "of features must be finite, but row r7 has inf.")
    expect_match(found$message, paste(expected, 'method = "auto" accepts'), fixed = TRUE)
  }
})

test_that("Python's warnings are R's, every time", {
  tasks <- python_api()$TASKS
  tasks["warn"] <- reticulate::import("warnings", convert = FALSE)$warn
  on.exit(tasks$pop("warn"))
  text <- "None of row 0 has weight."
  for (time in 1:2) {
    expect_warning(in_python("warn", text), text, fixed = TRUE, class = "quantrecal_warning")
  }
})

test_that("a missing Python side says what to do", {
  local_mocked_bindings(import = function(...) stop("No module."), .package = "reticulate")
  local_mocked_bindings(api_cache = new_cache())
  expect_error(predict(rec, new), "install_quantrecal.*RETICULATE_PYTHON.*No module")
  expect_error(install_quantrecal(tempdir()), "top folder of a clone")
})

test_that("installing builds on the Python of the PATH, and ignores no argument", {
  clone <- tempfile()
  dir.create(file.path(clone, "quantrecal"), recursive = TRUE)
  file.create(file.path(clone, "pyproject.toml"))
  made <- NULL
  local_mocked_bindings(
    virtualenv_create = function(envname, python, packages, force) {
      made <<- list(python = python, force = force)
      envname
    },
    virtualenv_install = function(...) NULL,
    virtualenv_starter = function(...) "the newest anywhere",
    .package = "reticulate"
  )
  install_quantrecal(clone)
  expect_identical(made, list(python = unname(Sys.which("python3")), force = FALSE))
  install_quantrecal(clone, python = "mine")
  expect_identical(made, list(python = "mine", force = TRUE))
  expect_error(install_quantrecal(clone, pyhton = "mine"), "Unused argument 'pyhton'")
})

test_that("a future's worker predicts and updates as its parent does", {
  stream <- global(calibration[1:100, ], time = 1:100)
  rows <- new
  job <- quote(predict(update(stream, rows, time = 101:103), rows, time = 104))
  old <- future::plan(future::multisession, workers = I(1))
  on.exit(future::plan(old))
  in_worker <- future::future(job, substitute = FALSE, packages = "quantrecal", seed = TRUE)
  expect_identical(future::value(in_worker), eval(job))
})

test_that("a long backtest shows its progress on a terminal", {
  output <- in_new_process(quote({
    Sys.setenv(RETICULATE_REMAP_OUTPUT_STREAMS = "1")
    rec <- recalibrate(lm(mpg ~ 1, mtcars[1:5, ]), mtcars[6:25, ], "global", time = 6:25)
    reticulate::py_run_string("import sys, quantrecal; quantrecal.blocks.PATIENCE = 0")
    reticulate::py_run_string("sys.stderr.tty = True")
    invisible(backtest(rec, mtcars[26:32, ], time = 26:32))
  }))
  expect_match(output, "0/7", all = FALSE)
})
