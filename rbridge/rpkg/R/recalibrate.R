#' Recalibrate a fitted model
#'
#' Learns where the model's predictive distributions are wrong, and corrects them for new rows.
#' `recalibrate(fit)` learns that from the fit's own rows, out of fold, and
#' `recalibrate(fit, newdata)` from rows that it was **not** trained on. The fit is never changed.
#' The result can be kept with [saveRDS()].
#'
#' @section A fit's own rows:
#' Copies of the fit are made by its own call, each without one fold, and their forecasts of the
#' rows left out calibrate the fit itself. Folds follow `groups`, `time` and any dependence that is
#' found. A mixed model is folded both within its groups and by group, for known groups and new
#' ones. A row whose level the other folds lack is left out, and so is a fold that fails.
#'
#' The rows are those that the fit holds, or else those that its call names. It is an error if they
#' have changed, or if the call no longer reproduces the fit. A tidymodels fit needs its training
#' rows as `newdata`, with `cv`, and a model without a call needs `refit` too.
#'
#' @section Fits:
#' [read_fit()] lists the models that go in, and their forecasts. Predictions are on the response's
#' own scale, so `log(y) ~ x` predicts `y`, and a binomial model predicts the number of successes.
#' A multivariate `lm` or a named list of fits gives [several responses][responses] at once.
#'
#' @section Row inputs:
#' Offsets, prior weights and binomial trials are computed from `newdata` as the fit computed
#' them. Where they cannot be, pass `offset` (or `exposure`), `var_weights` or `trials`, as values
#' or as a column's name, here and to every later call. A name given here is remembered.
#' Weights or an offset that read the outcome, such as `1 / y^2`, or other rows, such as
#' `w / sum(w)`, are an error.
#'
#' @section Labels:
#' `groups`, `time`, `cutoff` and `strata` are values or a column's name, and a name is remembered.
#' New rows need those that calibration had, but their `groups` only for [updates][backtest] and
#' [totals][predict_total]. With `time`, rows without them are forecast as a new series. A label is
#' no feature unless the model reads its column or `features` names it. NA in a label counts as NA
#' in any column that is used.
#'
#' @section Errors:
#' An error from the Python side has the class `quantrecal_error` and the fields `argument` (what
#' is wrong), `row` (the name of the first bad row) and `count` (the number of bad rows). A field
#' that does not apply is `NULL`.
#'
#' @param fit A model that [read_fit()] reads, the name of a column of predictions, or a function
#'   that takes a data frame and returns numbers or a [distribution()].
#' @param newdata,new_data The calibration rows, with the response, under either name. They are
#'   held out, unless there is `cv`. The default is the fit's own rows, and other arguments may then
#'   name any column of its data.
#' @param cv Says that the model was trained on `newdata`: a number of folds, or a list of pairs
#'   `list(train, test)` of row numbers. It is 5 without `newdata`.
#' @param refit With `cv`: a function from a data frame of training rows to a fitted model.
#' @param method `"auto"` needs no tuning. `"local"` is the method of Torres (2023), and
#'   `"global"` makes one correction for all rows.
#' @param ... The method's options, and row inputs. `"local"` takes one of `n_neighbors`,
#'   `fraction` and `radius`, and `kernel`, `search`, `eps`, `standardize` and `smooth`. `"auto"`
#'   and `"global"` take `guarantee = TRUE` for conformal intervals. All take `random_state`.
#' @param response The name of the outcome's column, when `fit` has no formula.
#' @param features The columns in which to find neighbours. By default they are the fit's
#'   covariates, or for a function the columns whose shuffling changes its forecast.
#' @param bounds `c(low, high)` keeps the forecast within them, and `NULL` leaves it open. By
#'   default a bound is set where the response piles up on its smallest or largest value, or where
#'   an open forecast expects many outcomes beyond 0, 1 or 100 and there is none.
#' @param sample_weight Importance weights, as values or a column's name. The default is the fit's
#'   case weights, such as those of a binomial or Poisson `glm`, if `newdata` has their column.
#' @param na.action [na.omit()] drops the rows with NA in a column that is used, and [na.fail()]
#'   refuses them.
#' @param groups Rows that share a label are dependent, and new rows come from other groups. With
#'   `time` it names each row's series. The default is a mixed model's outermost grouping.
#' @param time When each outcome occurred: numbers, `Date` or `POSIXct`. New rows come later.
#' @param cutoff When each forecast was made, if several steps ahead. A row's correction uses only
#'   the outcomes up to its cutoff, and each horizon is calibrated. With `time`, the default is a
#'   column named `cutoff`, and `FALSE` ignores that. Rows to predict may lack their cutoffs, and
#'   then count as forecast from the last outcome of their series.
#' @param strata With `guarantee = TRUE`, the guarantee holds within each label.
#' @param family,dispersion,power For a model that predicts only a point: the family of which that
#'   is the mean, named as in [distribution()], its dispersion, and Tweedie's power. By default the
#'   calibration rows choose the first two.
#' @return An object of class `recalibrated`.
#' @seealso [predict.recalibrated()], [diagnose()], [backtest()], [predict_total()], [scores]
#' @examplesIf reticulate::py_module_available("quantrecal")
#' rec <- recalibrate(glm(stations ~ mag, poisson, quakes))
#' predict(rec, data.frame(mag = c(4.5, 5.5)), interval = "prediction")
#'
#' # On held-out rows.
#' fit <- lm(stations ~ mag, quakes[1:400, ])
#' rec <- recalibrate(fit, quakes[401:900, ], method = "local", fraction = 0.3)
#' predict(rec, quakes[901:903, ], interval = "prediction")
#'
#' # Any other model, here from draws.
#' draws <- function(rows) {
#'   mean <- predict(fit, rows)
#'   distribution("empirical", samples = outer(mean, qnorm(ppoints(100), sd = 5), "+"))
#' }
#' recalibrate(draws, quakes[401:900, ], "global", response = "stations")
#' @export
recalibrate <- function(fit, newdata = NULL, method = "auto", ...,
                        response = NULL, features = NULL, bounds = "auto", sample_weight = NULL,
                        na.action = getOption("na.action"), # nolint: object_name_linter.
                        groups = NULL, time = NULL, cutoff = NULL, strata = NULL,
                        family = NULL, dispersion = NULL, power = NULL,
                        cv = NULL, refit = NULL, new_data = NULL) {
  method <- one_of(method, "method", c("auto", "local", "global"))
  rows <- rows_given(newdata, new_data)
  if (are_several(fit, response)) {
    shared <- c("fit", "newdata", "method", "...", "response", "new_data")
    arguments <- c(mget(setdiff(names(formals()), shared)), named_once(list(...)))
    return(recalibrate_jointly(fit, rows, method, response, arguments))
  }
  if (is.null(rows)) {
    rows <- rows_of_fit(fit, response)
    cv <- cv %||% default_folds
  }
  dots <- named_once(list(...))
  is_input <- names_of(dots) %in% row_inputs
  inputs <- dots[is_input]
  options <- dots[!is_input & names_of(dots) != "score_column"]
  model <- describe_model(fit, rows, inputs, response, features)
  groups <- groups %||% groups_for(model, rows)
  sample_weight <- sample_weight %||% case_weights_for(model, rows)
  cutoff <- default_cutoff(cutoff, rows, is_stream = !is.null(time) && !isFALSE(options$smooth))
  labels <- without_null(list(groups = groups, time = time, cutoff = cutoff, strata = strata))
  settings <- list(
    method = method,
    options = to_options(options, method),
    bounds = to_bounds(bounds),
    family = if (!is.null(family)) to_scalar(family, "family"),
    dispersion = dispersion,
    power = power
  )
  settings$score_column <- dots[["score_column"]]
  model$group_columns <- new_group_columns(model, groups)
  folds <- list(cv = cv, refit = refit)
  object <- calibrate_model(model, rows, inputs, labels, sample_weight, settings, na.action, folds)
  structure(class = "recalibrated", c(object, list(
    method = method,
    options = options,
    inputs = remember(inputs),
    labels = remember(labels)
  )))
}

# Fits the recalibration to the rows. `settings` go to Python as they are.
calibrate_model <- function(model, rows, inputs, labels, sample_weight, settings, na_action,
                            folds = list()) {
  y <- outcomes(model, rows, inputs)
  weights <- row_values(sample_weight %||% 1, "sample_weight", rows)
  base <- base_dist(model, rows, inputs, labels, !is.na(y) & !is.na(weights))
  check_one_clock(base$labels)
  kept <- base$complete
  dropped <- dropped_rows(kept, na_action)
  if (!any(kept)) refuse("newdata has no complete rows to calibrate on.")
  if (!is.null(settings$score_column)) settings$score_column <- settings$score_column(kept)
  as_new <- if (any(base$is_known)) {
    renewed <- replace(model, c("as_new", "is_checked"), list(model$group_columns, TRUE))
    to_base(base_dist(renewed, rows, inputs, wanted = kept))
  }

  handle <- do.call(in_python, c(list(
    "recalibrate", to_base(base), to_covariates(base$covariates), to_labels(base$labels),
    y = to_outcome(y[kept]),
    training = to_training(model, base, rows),
    as_new = as_new,
    folds = to_folds(folds$cv, folds$refit, model, rows, inputs, base, y[kept]),
    unused = if (settings$method == "auto") to_labels(possible_ids(rows, base)),
    sample_weight = if (!is.null(sample_weight)) as.array(weights[kept]),
    row_names = kept_names(kept)
  ), settings))
  model$is_checked <- TRUE
  list(
    model = model,
    recalibration = new_recalibration(handle),
    calibration = base,
    y = y,
    training = if (!is.null(folds$cv)) c(list(rows = rows, inputs = inputs), folds),
    na.action = dropped
  )
}

# Shows `na_action` the incomplete rows, which it may refuse, and returns its record of them.
dropped_rows <- function(kept, na_action) {
  if (all(kept)) {
    return(NULL)
  }
  act <- match.fun(na_action %||% "na.omit")
  attr(act(ifelse(kept, 0, NA)), "na.action")
}

to_options <- function(options, method) {
  known <- in_python("option_names", method)
  unknown <- setdiff(names_of(options), known)
  if (length(unknown) > 0) {
    refuse(
      "method = \"", method, "\" has no option ", listed(unknown), ". Its options are ",
      toString(known), ", and the row inputs are ", toString(row_inputs), "."
    )
  }
  Map(to_scalar, options, names(options))
}

# An open end is NA in R and None in Python.
to_bounds <- function(bounds) {
  if (is.null(bounds) || is.character(bounds)) {
    return(bounds)
  }
  lapply(unname(bounds), function(end) if (!anyNA(end)) end)
}

#' @export
print.recalibrated <- function(x, ...) {
  chkDots(...)
  findings <- unlist(x$recalibration$findings)
  options <- paste(names(x$options), vapply(x$options, deparse1, ""), sep = " = ")
  bounds <- unlist(Map(`%||%`, x$recalibration$bounds[1:2], c(-Inf, Inf)))
  features <- names(x$calibration$covariates)
  lines <- c(
    Model = model_label(x$model),
    Family = family_label(x$calibration, x$recalibration$description),
    Method = toString(c(x$method, options)),
    Features = if (x$method != "global" || is_opaque(x$model)) {
      if (length(features) > 0) toString(features, width = 200) else "none"
    },
    Bounds = if (any(is.finite(bounds))) toString(bounds),
    Rows = paste0(
      format(sum(x$calibration$complete), big.mark = ","),
      if (!is.null(x[["training"]])) ", out of fold"
    ),
    Updated = if (!is.null(x$updated)) paste(format(x$updated, big.mark = ","), "rows"),
    Stream = if (!is.null(x$labels$time)) stream_account(x),
    Found = if (length(findings) > 0) paste(findings, collapse = "; ")
  )
  cat("Recalibrated model", paste(format(paste0(names(lines), ":")), lines), sep = "\n")
  if (!is.null(x$na.action)) cat("(", stats::naprint(x$na.action), ")\n", sep = "")
  invisible(x)
}
