# ranger: a point prediction, or the forest's quantiles if it was grown with quantreg = TRUE.

# Among this many trees, nearly every training row is alone in some leaf.
trees_to_search <- 100

#' @export
read_fit.ranger <- function(fit) {
  loadNamespace("ranger")
  if (fit$treetype != "Regression" || is.null(fit[["forest"]])) {
    refuse("A ranger fit must be a regression forest that was grown with write.forest = TRUE.")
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
  call <- match.call(ranger::ranger, fit$call)
  left <- ranger_response(fit, call)
  columns <- fit$forest$independent.variable.names
  data <- ranger_training(fit, call, left, columns)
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

# The left side of the formula. The fit keeps only its call, and the name of the response's column.
ranger_response <- function(fit, call) {
  name <- fit[["dependent.variable.name"]]
  if (is.null(call$formula)) {
    return(if (!is.null(name)) as.name(name))
  }
  left <- or_null(stats::as.formula(eval(call$formula, globalenv()))[[2]])
  if (any(name %in% all.vars(left))) left
}

# The training rows, if the workspace still has them. The out-of-bag error proves that it does.
ranger_training <- function(fit, call, left, columns) {
  if (!is_selection(call$data)) {
    return(NULL)
  }
  data <- or_null(keeping_seed(as.data.frame(eval(call$data, globalenv()))))
  y <- or_null(eval(left, data, globalenv()))
  if (is.numeric(y) && length(y) == fit$num.samples && all(columns %in% names(data))) {
    error <- mean((y - fit$predictions)^2, na.rm = TRUE)
    if (isTRUE(all.equal(error, fit$prediction.error))) data
  }
}
