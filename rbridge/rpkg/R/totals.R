#' Totals over rows, and joint draws
#'
#' Errors are dependent: a day's hours are too high together, and so are one customer's claims.
#' Summing independent draws makes a total far too certain. These functions keep the dependence
#' that the calibration rows showed, in time and within groups, so the rows need their `groups` and
#' `time` if calibration had those.
#'
#' @param object The result of [recalibrate()]. `simulate()` also takes
#'   [distributions][distribution], whose rows it draws independently.
#' @param newdata,new_data A data frame, under either name. The default is the calibration rows.
#' @param by Values, the names of one or more columns, or a data frame, for one total a label. By
#'   default there is one total.
#' @param nsim The number of draws for each row.
#' @param seed A whole number that fixes the draws. By default [set.seed()] governs them.
#' @param ... Row inputs and labels, as in [recalibrate()].
#' @return `predict_total()` gives [distributions][distribution], named by the labels in sorted
#'   order, with `/` between those of several columns. A total with NA in one of its rows is NA.
#'   `simulate()` gives a data frame whose `nsim` columns are each one scenario.
#' @examplesIf reticulate::py_module_available("quantrecal")
#' fit <- lm(stations ~ mag, quakes[1:400, ])
#' rec <- recalibrate(fit, quakes[401:900, ], method = "local")
#' new <- quakes[901:1000, ]
#' predict(predict_total(rec, new, by = new$depth > 300), interval = "prediction")
#' simulate(rec, nsim = 2, seed = 1, newdata = head(new))
#' @export
predict_total <- function(object, newdata = NULL, by = NULL, ..., new_data = NULL) {
  check_recalibrated(object)
  rows <- rows_given(newdata, new_data)
  dist <- joint_dist(object, rows, list(...))
  if (length(dist) == 0) refuse("newdata is empty: a total needs at least one row.")
  by <- total_labels(by, rows %||% list2DF(nrow = length(dist)))
  dist$by <- as.integer(by)[dist$complete]

  codes <- seq_len(nlevels(by))
  totals <- new_distribution(
    list(family = "total", stage = "total", summed = dist, recalibration = dist$recalibration),
    complete = codes %in% dist$by
  )
  has_gap <- codes %in% as.integer(by)[!dist$complete]
  totals <- stats::setNames(totals[ifelse(has_gap, NA_integer_, codes)], levels(by))
  if (any(totals$complete)) python_dist(totals)
  totals
}

#' @rdname predict_total
#' @importFrom stats simulate
#' @export
simulate.recalibrated <- function(object, nsim = 1, seed = NULL, newdata = NULL, ...,
                                  new_data = NULL) {
  dist <- joint_dist(object, rows_given(newdata, new_data), list(...))
  batch <- list(kept = dist$complete)
  as_draws(nsim, seed, function(nsim, seed, columns) {
    per_row(
      batch, "simulate", python_recalibration(dist$recalibration),
      to_base(dist), to_covariates(dist$covariates), to_labels(dist$labels), nsim, seed,
      columns = columns
    )
  })
}

#' @rdname predict_total
#' @export
simulate.quantrecal_dist <- function(object, nsim = 1, seed = NULL, ...) {
  check_unused(...)
  as_draws(nsim, seed, function(nsim, seed, columns) {
    read_rows("sample", object, nsim, seed, columns = columns)
  })
}

# The forecasts of `rows`, with the columns that tell apart any units which calibration found.
joint_dist <- function(object, rows, dots) {
  dist <- recalibrated_dist(object, rows, dots, needs_groups = TRUE)
  wanted <- intersect(unlist(object$recalibration$unit_columns), names(rows))
  for (name in setdiff(wanted, names(dist$covariates))) {
    dist$covariates[[name]] <- as.factor(rows[[name]][dist$complete])
  }
  dist
}

# A factor with a level for each total, in sorted order.
total_labels <- function(by, rows) {
  # Text is one label a row, unless its length or its words show it to be names.
  are_names <- is.character(by) &&
    (length(by) != nrow(rows) || (all(by %in% names(rows)) && !anyDuplicated(by)))
  if (are_names) by <- take_columns(rows, by)
  columns <- if (is.data.frame(by)) as.list(by) else list(by %||% factor("total"))
  if (length(columns) == 0) refuse("by must have at least one column, but it has none.")
  read <- function(values) if (is.data.frame(by)) factor(values) else values
  columns <- lapply(columns, function(values) factor(one_a_row(read(values), "by", rows)))
  if (anyNA(columns, recursive = TRUE)) refuse("by must be known for every row, but it has NA.")
  # Labels may themselves hold a slash, so the totals are told apart by the columns' codes.
  codes <- unname(lapply(columns, as.integer))
  keys <- do.call(paste, codes)
  sorted <- do.call(order, codes)
  firsts <- sorted[!duplicated(keys[sorted])]
  labels <- do.call(paste, c(unname(lapply(columns, `[`, firsts)), sep = "/"))
  factor(keys, keys[firsts], make.unique(labels))
}

# What `draw` gives, in the form that simulate() promises.
as_draws <- function(nsim, seed, draw) {
  nsim <- to_scalar(nsim, "nsim")
  if (!is.integer(nsim) || nsim < 1) refuse("nsim must be a whole number, 1 or more.")
  seed <- if (is.null(seed)) draw_seed() else to_scalar(seed, "seed")
  structure(as.data.frame(draw(nsim, seed, paste0("sim_", seq_len(nsim)))), seed = seed)
}
