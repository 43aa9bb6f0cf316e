# ranger: a point prediction, or the forest's quantiles if it was grown with quantreg = TRUE.

# Among this many trees, nearly every training row is alone in some leaf.
trees_to_search <- 100

#' @export
read_fit.ranger <- function(fit) {
  loadNamespace("ranger")
  if (!fit$treetype %in% c("Regression", "Survival") || is.null(fit[["forest"]])) {
    refuse("A ranger fit must be a regression forest or a survival one, with write.forest = TRUE.")
  }
  if (fit$treetype == "Survival") {
    return(read_survival_forest(fit))
  }
  # Without a seed, predict() draws one from the user's stream, and then has no use for it.
  predict <- function(rows, ...) stats::predict(fit, rows, seed = 1, ...)$predictions
  forecast <- function(rows, inputs) {
    if (is.null(fit[["random.node.values"]])) {
      return(predict(rows))
    }
    # Each tree gives one training outcome from the row's leaf.
    samples <- matrix(predict(rows, type = "quantiles", what = identity), nrow(rows))
    list(family = "empirical", params = list(samples = samples), fitted = predict(rows))
  }
  columns <- fit$forest$independent.variable.names
  training <- ranger_training(fit, columns)
  left <- training$left
  data <- training$data
  list(
    formula = if (!is.null(left)) formula_of(left, lapply(columns, as.name), globalenv()),
    forecast = forecast,
    frame = if (!is.null(data)) cbind(response_frame(eval(left, data, globalenv())), data[columns]),
    fitted = function() predict(data),
    leaves = function(rows) {
      trees <- min(fit$num.trees, trees_to_search)
      matrix(predict(rows, predict.all = TRUE, num.trees = trees), nrow(rows))
    },
    levels = Filter(Negate(is.null), fit$forest$covariate.levels)
  )
}

# The response is known only from a formula that is written out in the call.
read_survival_forest <- function(fit) {
  forecast <- function(rows, inputs) {
    made <- stats::predict(fit, rows, seed = 1)
    hazard_forecast(made$unique.death.times, matrix(made$chf, nrow(rows)), seq_len(nrow(rows)), 1)
  }
  formula <- match.call(ranger::ranger, fit$call)$formula
  columns <- lapply(fit$forest$independent.variable.names, as.name)
  home <- list2env(list(Surv = survival::Surv), parent = globalenv())
  list(
    formula = if (is_call_to(formula, "~")) formula_of(formula[[2]], columns, home),
    forecast = forecast,
    family = "hazard_curve",
    levels = Filter(Negate(is.null), fit$forest$covariate.levels)
  )
}

# The formula's `left` side and the training `data`, each only if it is certain.
#
# The fit keeps only its call and the name of the response's column, and the call's variables may
# have changed since. The out-of-bag error proves that they have not.
ranger_training <- function(fit, columns) {
  call <- match.call(ranger::ranger, fit$call)
  name <- fit[["dependent.variable.name"]]
  untransformed <- if (!is.null(name)) as.name(name)
  left <- or_null(stats::as.formula(eval(call$formula, globalenv()))[[2]])
  if (!any(name %in% all.vars(left))) left <- NULL
  data <- if (is_selection(call$data)) {
    or_null(keeping_seed(as.data.frame(eval(call$data, globalenv()))))
  }
  for (side in c(left, untransformed)) {
    if (all(columns %in% names(data)) && gives_out_of_bag_error(fit, side, data)) {
      return(list(left = side, data = data))
    }
  }
  if (is.null(call$formula)) {
    return(list(left = untransformed))
  }
  is_written_out <- is_call_to(call$formula, "~") || is.character(call$formula)
  reads_workspace <- any(setdiff(all.vars(left), name) %in% ls(globalenv()))
  list(left = if (is_written_out && !reads_workspace) left)
}

gives_out_of_bag_error <- function(fit, side, data) {
  y <- or_null(suppressWarnings(eval(side, data, globalenv())))
  is.numeric(y) && length(y) == fit$num.samples &&
    isTRUE(all.equal(mean((y - fit$predictions)^2, na.rm = TRUE), fit$prediction.error))
}
