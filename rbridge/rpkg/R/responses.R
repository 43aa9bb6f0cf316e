#' Several responses at once
#'
#' [recalibrate()] takes a multivariate `lm` such as `cbind(a, b) ~ x`, a named list with a fit for
#' each response, or a function that returns a matrix, with `response = c("a", "b")`. Each response
#' is recalibrated on its own, and a Gaussian copula of their out-of-fold scores joins them.
#'
#' An argument such as `family` takes one value for all, or a named list. A row that lacks one
#' response still calibrates the others. With `guarantee = TRUE` the box is split conformal. `time`,
#' censored outcomes and more than 100 responses are refused.
#'
#' The result is a list of each response's recalibrated model, and [predict_dist()] gives a list of
#' their distributions, so `rec$a` and `dist$a` work as for one response. [diagnose()] judges each,
#' under `responses`, and gives the `coverage` of the box and the region.
#'
#' * `joint_box()` gives limits that hold all the responses at once, as `simultaneous = TRUE` does.
#' * `joint_contains()` says whether outcomes lie in the region of highest density, and
#'   `joint_volume()` gives that region's volume.
#' * `joint_total()` gives the [distributions][distribution] of a weighted sum.
#' * `joint_logpdf()` is the log density, and `energy_score()` the CRPS of several responses.
#' * `simulate()` gives joint draws, as an array of rows by draws by responses.
#' * `plot()` shows one row's region for two responses, before and after recalibration.
#'
#' @param object,x The result of [recalibrate()] for several responses, or for `simulate()` that of
#'   [predict_dist()].
#' @param dist The result of [predict_dist()] for several responses.
#' @param newdata,new_data A data frame, under either name. The default is the calibration rows.
#' @param interval `"prediction"` adds intervals, in columns such as `a_fit`, `a_lwr` and `a_upr`.
#' @param level The probability that an interval, a box or a region holds.
#' @param simultaneous Whether the intervals are to hold all the responses at once.
#' @param y A data frame with the responses' columns, or a matrix of them.
#' @param weights One number for each response, or named numbers for some. The default is the sum.
#' @param nsim,seed The number of draws for each row, and a whole number that fixes them.
#' @param row,responses The number of a row, and the names or the numbers of two responses.
#' @param ... Row inputs and labels, and for `predict()` the other arguments of
#'   [predict.recalibrated()].
#' @return Matrices and vectors with the rows' names, and NA for a row that lacks a value.
#'   `joint_box()` gives a list of the matrices `lower` and `upper`.
#' @examplesIf reticulate::py_module_available("quantrecal")
#' fit <- lm(cbind(mag, stations) ~ depth, quakes[1:400, ])
#' rec <- recalibrate(fit, quakes[401:900, ], "global")
#' new <- quakes[901:903, ]
#' predict(rec, new, interval = "prediction", level = 0.9, simultaneous = TRUE)
#' joint_contains(new, predict_dist(rec, new), level = 0.9)
#' @name responses
NULL

recalibrate_jointly <- function(fit, rows, method, response, arguments) {
  for (name in intersect(c("event", "entry"), names(without_null(arguments)))) {
    refuse(name, " brings censored outcomes, which cannot be used with several responses.")
  }
  each <- by_response(fit, rows, response, arguments)
  rows <- each$rows
  responses <- names(each$fits)
  outcome <- function(name) {
    inputs <- arguments_of(name, arguments[names_of(arguments) %in% row_inputs], responses)
    about_response(name, outcomes(each$models[[name]], rows, inputs))
  }
  labels <- without_null(arguments[intersect(label_names, names(arguments))])
  if (isFALSE(labels$cutoff)) labels$cutoff <- NULL
  for (model in each$models) labels$groups <- labels$groups %||% groups_for(model, rows)
  # Each response's own fit leaves out the rows whose label is NA.
  filled <- function(values) replace(values, is.na(values), values[!is.na(values)][1])
  labels <- list2DF(lapply(label_values(labels, rows), filled), nrow(rows))
  options <- arguments[names_of(arguments) %in% in_python("option_names", method)]
  y <- lapply(responses, outcome)
  is_exact <- function(values) is.vector(values, "numeric") && length(values) == nrow(rows)
  if (!all(vapply(y, is_exact, NA))) {
    refuse("Censored outcomes cannot be used with several responses.")
  }
  y <- do.call(cbind, y)
  scores <- in_python("start_scores", y, to_labels(labels), method, to_options(options, method))

  recalibrate_one <- function(name) {
    position <- match(name, responses) - 1L
    column <- function(kept) in_python("score_column", scores, position, as.array(kept))
    each$call(recalibrate, name, method = method, score_column = column)
  }
  parts <- sapply(responses, recalibrate_one, simplify = FALSE)
  handles <- lapply(unname(parts), function(part) python_recalibration(part$recalibration))
  coupling <- list(bytes = in_python("couple", scores, handles), cache = new_cache())
  structure(parts, coupling = coupling, class = "recalibrated_jointly")
}

# The handle of an object's copula, or NULL where the responses are taken as independent.
python_coupling <- function(object) {
  coupling <- attr(object, "coupling")
  if (!is.null(coupling)) cached(coupling$cache, in_python("load_coupling", coupling$bytes))
}

#' @export
print.recalibrated_jointly <- function(x, ...) {
  for (name in names(x)) {
    cat("Response ", name, ". ", sep = "")
    print(x[[name]], ...)
  }
  invisible(x)
}

# Runs `task` on each response's recalibrated model, with its own rows and arguments.
for_each_part <- function(object, task, rows, arguments) {
  models <- lapply(unclass(object), function(part) part$model)
  run <- function(name) {
    own <- arguments_of(name, arguments, names(object))
    # A row input that is given once goes only to the responses that had it in calibration.
    had <- unlist(lapply(unclass(object), function(part) names(part$inputs)))
    own <- own[!names_of(own) %in% setdiff(had, names(object[[name]]$inputs))]
    own_rows <- if (!is.null(rows)) without_others(rows, models, name)
    about_response(name, task(name, object[[name]], own_rows, own))
  }
  sapply(names(object), run, simplify = FALSE)
}

joint_forecast <- function(object, rows, dots) {
  forecast <- function(name, part, rows, own) recalibrated_dist(part, rows, own)
  dists <- for_each_part(object, forecast, rows, named_once(dots))
  structure(dists, coupling = attr(object, "coupling"), class = "quantrecal_joint")
}

#' @export
print.quantrecal_joint <- function(x, ...) {
  chkDots(...)
  cat("Joint distributions of", toString(names(x)), "for", length(x[[1]]), "rows\n")
  invisible(x)
}

#' @rdname responses
#' @export
predict.recalibrated_jointly <- function(object, newdata = NULL, interval = "none", level = NULL,
                                         simultaneous = FALSE, ..., new_data = NULL) {
  dots <- list(...)
  is_reading <- names_of(dots) %in% c("type", "probs", "at", "side")
  dist <- joint_forecast(object, rows_given(newdata, new_data), dots[!is_reading])
  reading <- list(dist, interval = interval, level = level, simultaneous = simultaneous)
  do.call(stats::predict, c(reading, dots[is_reading]))
}

#' @export
predict.quantrecal_joint <- function(object, type = NULL, interval = "none", level = NULL,
                                     simultaneous = FALSE, ...) {
  dist <- object
  dots <- list(type = type, ...)
  read <- function(name) {
    own <- arguments_of(name, dots, names(dist))
    do.call(stats::predict, c(list(dist[[name]], interval = interval, level = level), own))
  }
  tables <- sapply(names(dist), read, simplify = FALSE)
  if (!isFALSE(simultaneous)) {
    is_two_sided <- identical(colnames(tables[[1]]), c("fit", "lwr", "upr")) &&
      identical(dots[["side"]] %||% "both", "both")
    if (!isTRUE(simultaneous) || !is_two_sided) {
      refuse("simultaneous must be FALSE, or TRUE with interval = \"prediction\" on both sides.")
    }
    box <- joint_box(dist, level %||% 0.95)
    for (name in names(dist)) tables[[name]][, -1] <- c(box$lower[, name], box$upper[, name])
  }
  for (name in names(dist)[vapply(tables, is.matrix, NA)]) {
    colnames(tables[[name]]) <- paste(name, colnames(tables[[name]]), sep = "_")
  }
  do.call(cbind, tables)
}

# The rows that are complete in `dist` and in any outcomes `y`, with the Python handle for them.
joint_batch <- function(dist, y = NULL) {
  if (!inherits(dist, "quantrecal_joint")) {
    refuse("dist must come from predict_dist() for several responses.")
  }
  if (!is.null(y)) {
    if (is.data.frame(y) || all(names(dist) %in% colnames(y))) {
      y <- as.matrix(take_columns(as.data.frame(y), names(dist)))
    }
    y <- to_array(if (is.null(dim(y))) rbind(y) else y, "y")
    if (ncol(y) != length(dist)) {
      refuse("y must have a column for each of ", listed(names(dist)), ".")
    }
  }
  batch <- complete_batch(unclass(dist)[names(dist)], if (is.null(y)) 0 else rowSums(y))
  if (any(batch$kept)) batch$joint <- in_python("join", batch$dists, python_coupling(dist))
  if (!is.null(y)) {
    batch$y <- y[rep_len(seq_len(nrow(y)), length(batch$kept))[batch$kept], , drop = FALSE]
  }
  batch
}

#' @rdname responses
#' @export
joint_box <- function(dist, level = 0.95) {
  batch <- joint_batch(dist)
  level <- to_scalar(level, "level")
  ends <- per_row(batch, "joint_box", batch$joint, level, columns = rep(names(dist), 2))
  first <- seq_along(dist)
  list(lower = ends[, first, drop = FALSE], upper = ends[, -first, drop = FALSE])
}

#' @rdname responses
#' @export
joint_contains <- function(y, dist, level = 0.95) {
  batch <- joint_batch(dist, y)
  per_row(batch, "joint_contains", batch$joint, batch$y, to_scalar(level, "level")) == 1
}

#' @rdname responses
#' @export
joint_volume <- function(dist, level = 0.95) {
  batch <- joint_batch(dist)
  per_row(batch, "joint_volume", batch$joint, to_scalar(level, "level"))
}

#' @rdname responses
#' @export
joint_logpdf <- function(y, dist) {
  batch <- joint_batch(dist, y)
  per_row(batch, "joint_logpdf", batch$joint, batch$y)
}

#' @rdname responses
#' @export
energy_score <- function(y, dist) {
  batch <- joint_batch(dist, y)
  per_row(batch, "energy_score", batch$joint, batch$y)
}

#' @rdname responses
#' @export
joint_total <- function(dist, weights = NULL) {
  kept <- joint_batch(dist)$kept
  total <- new_distribution(list(family = "total", joint = dist, weights = weights), kept)
  if (any(kept)) python_dist(total)
  total
}

python_total <- function(total) {
  weights <- total$weights
  if (!is.null(weights)) {
    weights <- if (is.null(names(weights))) to_array(weights, "weights") else as.list(weights)
  }
  in_python("joint_total", joint_batch(total$joint)$joint, weights)
}

#' @rdname responses
#' @export
simulate.quantrecal_joint <- function(object, nsim = 1, seed = NULL, ...) {
  check_unused(...)
  batch <- joint_batch(object)
  nsim <- to_scalar(nsim, "nsim")
  if (!is.integer(nsim) || nsim < 1) refuse("nsim must be a whole number, 1 or more.")
  seed <- if (is.null(seed)) draw_seed() else to_scalar(seed, "seed")
  names <- list(names(batch$kept), NULL, names(object))
  draws <- array(NA_real_, c(length(batch$kept), nsim, length(object)), names)
  if (any(batch$kept)) draws[batch$kept, , ] <- in_python("joint_sample", batch$joint, nsim, seed)
  draws
}

#' @rdname responses
#' @export
simulate.recalibrated_jointly <- function(object, nsim = 1, seed = NULL, newdata = NULL, ...,
                                          new_data = NULL) {
  stats::simulate(joint_forecast(object, rows_given(newdata, new_data), list(...)), nsim, seed)
}

#' @rdname responses
#' @export
plot.recalibrated_jointly <- function(x, newdata = NULL, row = 1, responses = 1:2, level = 0.95,
                                      ...) {
  after <- joint_forecast(x, rows_given(newdata, NULL), list(...))
  if (is.numeric(responses)) responses <- names(x)[responses]
  if (!isTRUE(row %in% which(joint_batch(after)$kept))) {
    refuse("row must be the number of a row that has a forecast of every response.")
  }
  before <- lapply(after, function(dist) with_recalibration(dist, dist$recalibration, "before"))
  of_row <- function(dists) lapply(dists, function(dist) python_dist(dist[row]))
  forecasts <- list(
    before = in_python("join", of_row(before), NULL),
    after = in_python("join", of_row(after), python_coupling(x))
  )
  grids <- from_table(in_python("joint_region", forecasts, as.list(responses), level))
  observed <- or_null(lapply(responses, function(name) {
    outcomes_of(x[[name]], rows_given(newdata, NULL), list())[[row]]
  }))
  draw_regions(grids, responses, observed)
  invisible(grids)
}

draw_regions <- function(grids, responses, observed) {
  inside <- grids[grids$inside == 1, ]
  plot(
    c(inside$x, observed[[1]]), c(inside$y, observed[[2]]),
    type = "n", xlab = responses[[1]], ylab = responses[[2]], bty = "l"
  )
  stages <- unique(grids$forecast)
  for (stage in stages) {
    own <- grids[grids$forecast == stage, ]
    graphics::contour(
      sort(unique(own$x)), sort(unique(own$y)), tapply(own$inside, own[c("x", "y")], mean),
      levels = 0.5, drawlabels = FALSE, col = forecast_colours[[stage]], lwd = 2, add = TRUE
    )
  }
  if (!is.null(observed)) graphics::points(observed[[1]], observed[[2]], pch = 16)
  graphics::legend("topleft", stages, col = forecast_colours[stages], lwd = 2, bty = "n")
}
