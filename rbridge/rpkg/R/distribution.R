#' Predictive distributions, one a row
#'
#' `distribution()` makes them from a family's parameters or from draws. `predict_dist()` gets
#' them from a fit or a recalibrated model. Either result can be scored, and has `predict()`
#' and `simulate()` methods.
#'
#' | `family` | parameters |
#' | --- | --- |
#' | `"normal"` | `mean`, `sd` |
#' | `"student_t"` | `loc`, `scale`, `df` |
#' | `"lognormal"` | `meanlog`, `sdlog` |
#' | `"gamma"` | `mean`, `shape` |
#' | `"inverse_gaussian"` | `mean`, `dispersion` |
#' | `"tweedie"` | `mean`, `dispersion`, `power` |
#' | `"poisson"` | `mean` |
#' | `"negative_binomial"` | `mean`, `size` |
#' | `"binomial"` | `trials`, `prob` |
#' | `"empirical"` | `samples`, a matrix of rows by draws: transpose `posterior_predict()` |
#' | `"quantile_grid"` | `probs`, and `values`, a matrix of rows by `probs` |
#'
#' @param family A name from the table.
#' @param ... For `distribution()`, the parameters by name, each with one value or one a row.
#'   For `predict_dist()`, row inputs as in [recalibrate()].
#' @param object A fit that [recalibrate()] accepts, or its result.
#' @param newdata A data frame. A row with NA in a column that the model uses gives NA.
#' @return An object of class `quantrecal_dist`.
#' @examplesIf reticulate::py_module_available("quantrecal")
#' predict(distribution("gamma", mean = c(10, 20), shape = 2), interval = "prediction")
#'
#' fit <- glm(breaks ~ wool + tension, poisson, warpbreaks)
#' predict(predict_dist(fit, warpbreaks[1:3, ]), type = "probability", at = 40)
#' @export
distribution <- function(family, ...) {
  params <- list(...)
  if (is.null(names(params)) || !all(nzchar(names(params)))) {
    refuse("Give the parameters by name, as in distribution(\"normal\", mean = 0, sd = 1).")
  }
  dist <- new_distribution(list(family = family, params = params), complete = NULL)
  rows <- in_python(length(python_dist(dist)))
  dist$complete <- rep(TRUE, rows)
  dist
}

#' @rdname distribution
#' @export
predict_dist <- function(object, newdata, ...) {
  if (!inherits(object, "recalibrated")) {
    return(base_dist(describe_fit(object), as_rows(newdata), list(...)))
  }
  dist <- if (missing(newdata)) {
    object$calibration
  } else {
    base_dist(object$model, as_rows(newdata), with_remembered(list(...), object$inputs))
  }
  with_recalibration(dist, object$recalibration)
}

with_recalibration <- function(dist, recalibration) {
  dist$recalibration <- recalibration
  dist$cache <- new_cache()
  dist
}

#' @export
print.quantrecal_dist <- function(x, ...) {
  cat(
    "Predictive distributions for ", format(length(x$complete), big.mark = ","), " rows: ",
    family_label(x), if (!is.null(x$recalibration)) ", recalibrated", "\n",
    sep = ""
  )
  invisible(x)
}

family_label <- function(dist) {
  paste0(dist$family, if (!is.null(dist$transform)) paste(" on the", dist$transform, "scale"))
}

# `forecast` covers the rows at which `complete` is TRUE, whose names are the row names.
new_distribution <- function(forecast, complete) {
  forecast$complete <- complete
  forecast$cache <- new_cache()
  structure(forecast, class = "quantrecal_dist")
}

python_dist <- function(dist) {
  cached(dist$cache, {
    params <- Map(to_array, dist$params, names(dist$params))
    base <- module("quantrecal.adapters.r")$read_distribution(dist$family, params, dist$transform)
    if (!is.null(dist$complete)) base <- base$broadcast(sum(dist$complete))
    step <- dist$recalibration
    if (!is.null(step)) base <- module("quantrecal.response.bounds")$censor(base, step$bounds)
    if (is.null(step$bytes)) {
      base
    } else {
      cached(step$cache, from_bytes(step$bytes))$predict_dist(base, to_frame(dist$covariates))
    }
  })
}

check_dist <- function(dist, name = "dist") {
  if (!inherits(dist, "quantrecal_dist")) {
    refuse(
      name, " must come from predict_dist() or distribution(), but it is ", class(dist)[[1]], "."
    )
  }
  dist
}

# Calls `f(dists, y)` in Python on the rows that every distribution and y have. Returns its
# `value` and the mask `kept`. A single distribution or y stands for every row.
on_complete_rows <- function(dists, f, y = 0, name = "y") {
  y <- as.vector(to_array(y, name))
  masks <- c(lapply(dists, function(dist) check_dist(dist)$complete), list(!is.na(y)))
  sizes <- unique(lengths(masks)[lengths(masks) != 1])
  if (length(sizes) > 1) {
    refuse("The distributions and ", name, " must have the same rows, not ", toString(sizes), ".")
  }
  kept <- Reduce(`&`, masks)
  if (!any(kept)) {
    return(list(value = NULL, kept = kept))
  }
  value <- in_python(rows = (names(kept) %||% as.character(seq_along(kept)))[kept], {
    parts <- lapply(dists, function(dist) {
      whole <- python_dist(dist)
      if (length(dist$complete) == 1) {
        return(whole$broadcast(sum(kept)))
      }
      if (all(kept == dist$complete)) whole else whole$`__getitem__`(as.array(kept[dist$complete]))
    })
    f(parts, as.array(rep_len(y, length(kept))[kept]))
  })
  list(value = value, kept = kept)
}

# `f(dist, y)` for each row, with NA at the incomplete ones. With `columns` it is a matrix.
per_row <- function(dist, f, y = 0, name = "y", columns = NULL) {
  pad(on_complete_rows(list(dist), function(parts, y) f(parts[[1]], y), y, name), columns)
}

pad <- function(found, columns = NULL) {
  kept <- found$kept
  result <- matrix(NA_real_, length(kept), max(length(columns), 1))
  if (any(kept)) result[kept, ] <- from_python(found$value)
  if (is.null(columns)) {
    return(stats::setNames(result[, 1], names(kept)))
  }
  dimnames(result) <- list(names(kept), columns)
  result
}
