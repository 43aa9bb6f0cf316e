#' @rdname diagnose
#' @export
plot.recalibrated <- function(x, newdata = NULL, level = 0.95, along = "prediction",
                              clusters = NULL, time = NULL, ...) {
  plot(diagnose(x, newdata, level, clusters, time, ...), along = along)
}

#' @rdname diagnose
#' @export
plot.summary.recalibrated <- function(x, along = "prediction", ...) {
  check_unused(...)
  types <- c("pit", "curve", "coverage", if (isTRUE(along %in% x$bias$along)) "bias")
  panels <- lapply(types, panel_of, diagnosis = x, along = along)
  old <- graphics::par(mfrow = c(1, length(panels)))
  on.exit(graphics::par(old))

  draw_panel(panels[[1]])
  draw_panel(panels[[2]])
  forecasts <- unique(x$calibration_curve$forecast)
  graphics::legend("topleft", forecasts, col = forecast_colours[forecasts], lwd = 2, bty = "n")
  for (panel in panels[-(1:2)]) draw_panel(panel, type = "b")
  invisible(x)
}

forecast_colours <- c(model = "#D55E00", before = "#D55E00", after = "#0072B2")
band_opacity <- 0.18

# What a figure shows: its `xlab` and `ylab`, a `table` of forecast, x, y and the band, and the
# `edges` of any faulty spells of time along x.
panel_of <- function(diagnosis, type, along) {
  panel <- function(table, x, y, xlab, ylab) {
    table <- data.frame(table[c("forecast", "band_low", "band_high")], x = x, y = y)
    is_time <- identical(xlab, diagnosis$time_name) && !is.factor(x)
    edges <- if (is_time) c(diagnosis$spells$start, diagnosis$spells$end)
    list(table = table, xlab = xlab, ylab = ylab, edges = edges)
  }
  if (type == "pit") {
    pits <- diagnosis$pit_histogram
    steps <- pits[rep(seq_len(nrow(pits)), each = 2), ]
    panel(steps, c(rbind(pits$left, pits$right)), steps$density, "PIT", "Density")
  } else if (type == "curve") {
    curve <- diagnosis$calibration_curve
    panel(curve, curve$nominal, curve$observed, "Nominal probability", "Observed share")
  } else if (type == "bias") {
    if (is.null(diagnosis$bias)) refuse("The bias is drawn over time, so it needs time =.")
    along <- along %||% diagnosis$bias$along[[1]]
    bins <- bins_along(diagnosis$bias, along, diagnosis$dates)
    panel(bins, bins$x, bins$bias, along, "Outcome minus forecast, in sds")
  } else {
    along <- along %||% "prediction"
    bins <- bins_along(diagnosis$coverage, along, diagnosis$dates)
    panel(bins, bins$x, bins$coverage, along, "Coverage")
  }
}

# A table's rows for one thing to plot along. Their x is numbers, a factor, or dates for `dates`.
bins_along <- function(table, along, dates) {
  if (!isTRUE(along %in% table$along)) {
    refuse("along must be one of ", listed(unique(table$along)), ".")
  }
  bins <- table[table$along == along, ]
  if (anyNA(bins$x)) {
    bins$x <- factor(bins$bin, unique(bins$bin))
  } else if (identical(along, dates)) {
    bins$x <- .POSIXct(bins$x, "UTC")
  }
  bins
}

# One line for each forecast, over its own band.
draw_panel <- function(panel, type = "l") {
  table <- panel$table
  levels <- levels(table$x)
  if (!is.null(levels)) table$x <- as.integer(table$x)
  plot(
    table$x, table$y,
    type = "n", xlim = range(table$x, panel$edges),
    ylim = range(table[c("y", "band_low", "band_high")], finite = TRUE),
    xlab = panel$xlab, ylab = panel$ylab, bty = "l", xaxt = if (is.null(levels)) "s" else "n"
  )
  if (!is.null(levels)) graphics::axis(1, seq_along(levels), abbreviate(levels, 8), las = 2)
  graphics::abline(v = panel$edges, lty = "dashed")
  for (own in split(table, factor(table$forecast, unique(table$forecast)))) {
    colour <- forecast_colours[[own$forecast[[1]]]]
    edge <- c(own$band_low, rev(own$band_high))
    tint <- grDevices::adjustcolor(colour, band_opacity)
    graphics::polygon(c(own$x, rev(own$x)), edge, col = tint, border = colour, lty = "dotted")
    graphics::lines(own$x, own$y, type = type, col = colour, lwd = 2, pch = 16)
  }
}
