#' Is the model calibrated? If not, where and how?
#'
#' Judges the recalibrated model on test rows, beside the model as it was. Without `newdata` it
#' shows what was wrong with the original model on the calibration rows, since those rows cannot
#' also judge the correction.
#'
#' @param object,x The result of [recalibrate()]. `plot()` also takes a summary.
#' @param newdata Test rows, with the response, that were used for neither fitting nor calibration.
#' @param level The level of the intervals whose coverage is judged.
#' @param along What to plot coverage against: `"prediction"` or the name of a feature.
#' @param clusters,time The rows' dependence, as values or a column's name: rows that share a label
#'   are dependent, and so are rows near in time. They default to the object's own `groups` and
#'   `time`. Without either, dependence is allowed for where it is plain from the rows.
#' @param ... Row inputs and labels, as in [recalibrate()].
#' @return `summary()` gives a list that prints as a verdict. It has `calibrated` (`TRUE` or
#'   `FALSE`), `verdict`, and the data frames `findings`, `pit_histogram`, `calibration_curve` and
#'   `coverage`. `plot()` draws the last three, each with the grey band in which a calibrated
#'   forecast falls 95% of the time, and returns the summary invisibly.
#' @examplesIf reticulate::py_module_available("quantrecal")
#' fit <- lm(stations ~ mag, quakes[1:300, ])
#' rec <- recalibrate(fit, quakes[301:700, ], method = "local")
#' summary(rec, quakes[701:1000, ])
#' plot(rec, quakes[701:1000, ], along = "mag")
#' @export
summary.recalibrated <- function(object, newdata, level = 0.95, clusters = NULL, time = NULL,
                                 ...) {
  if (missing(newdata)) {
    dist <- with_recalibration(object$calibration, object$recalibration["bounds"])
    y <- object$y
    rows <- list2DF(nrow = length(y))
    title <- "Before recalibration, on the calibration rows. Pass newdata to judge the result."
  } else {
    rows <- as_rows(newdata)
    dist <- predict_dist(object, rows, ..., time = if (!is.null(object$labels$time)) time)
    y <- outcomes(object$model, rows, new_arguments(object, list(...))$inputs)
    check_held_out(object$model, dist, y)
    title <- "After recalibration, on newdata."
  }
  batch <- dependent_batch(list(dist), y, dependence(list(dist), rows, clusters, time))
  features <- dist$covariates[batch$kept[dist$complete], , drop = FALSE]
  diagnosis <- overall(
    batch, "diagnose", batch$y, batch$dists[[1]], to_covariates(features), batch$labels,
    level = level
  )
  structure(class = "summary.recalibrated", list(
    title = title,
    calibrated = diagnosis$calibrated,
    verdict = diagnosis$verdict,
    findings = from_table(diagnosis$findings),
    pit_histogram = from_table(diagnosis$pit_histogram),
    calibration_curve = from_table(diagnosis$calibration_curve),
    coverage = do.call(rbind, lapply(diagnosis$coverage, from_table))
  ))
}

check_held_out <- function(model, dist, y) {
  base <- with_recalibration(dist, NULL)
  if (score_overall("are_training_rows", y, base, model$transform, to_training(model))) {
    refuse("newdata holds rows that the model was trained on. Judge it on held-out rows.")
  }
}

#' @export
print.summary.recalibrated <- function(x, ...) {
  cat(x$title, "", x$verdict, sep = "\n")
  invisible(x)
}

#' @rdname summary.recalibrated
#' @export
plot.recalibrated <- function(x, newdata, level = 0.95, along = "prediction", clusters = NULL,
                              time = NULL, ...) {
  plot(summary.recalibrated(x, newdata, level, clusters, time, ...), along = along)
}

#' @rdname summary.recalibrated
#' @export
plot.summary.recalibrated <- function(x, along = "prediction", ...) {
  chkDots(...)
  if (!isTRUE(along %in% x$coverage$along)) {
    refuse("along must be one of ", listed(unique(x$coverage$along)), ".")
  }
  old <- graphics::par(mfrow = c(1, 3))
  on.exit(graphics::par(old))

  pits <- x$pit_histogram
  steps <- pits[rep(seq_len(nrow(pits)), each = 2), ]
  draw_panel(steps, c(rbind(pits$left, pits$right)), steps$density, "PIT", "Density")
  curve <- x$calibration_curve
  draw_panel(curve, curve$nominal, curve$observed, "Nominal probability", "Observed share")
  forecasts <- unique(curve$forecast)
  graphics::legend("topleft", forecasts, col = colour_of(forecasts), lwd = 2, bty = "n")

  bins <- x$coverage[x$coverage$along == along, ]
  if (anyNA(bins$x)) {
    labels <- unique(bins$bin)
    at <- match(bins$bin, labels)
    draw_panel(bins, at, bins$coverage, along, "Coverage", type = "b", xaxt = "n")
    graphics::axis(1, seq_along(labels), labels)
  } else {
    draw_panel(bins, bins$x, bins$coverage, along, "Coverage", type = "b")
  }
  invisible(x)
}

# One line for each forecast in `table`, over the last one's band.
draw_panel <- function(table, x, y, xlab, ylab, type = "l", ...) {
  ylim <- range(y, table$band_low, table$band_high, finite = TRUE)
  plot(x, y, type = "n", ylim = ylim, xlab = xlab, ylab = ylab, bty = "l", ...)
  last <- table$forecast == table$forecast[[nrow(table)]]
  edge <- c(table$band_low[last], rev(table$band_high[last]))
  graphics::polygon(c(x[last], rev(x[last])), edge, col = "grey88", border = NA)
  for (forecast in unique(table$forecast)) {
    own <- table$forecast == forecast
    graphics::lines(x[own], y[own], type = type, col = colour_of(forecast), lwd = 2, pch = 16)
  }
}

colour_of <- function(forecast) ifelse(forecast == "after", "#0072B2", "#D55E00")
