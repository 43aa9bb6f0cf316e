# tidymodels' workflows and parsnip fits, as point predictions.

#' @export
read_fit.model_fit <- function(fit) {
  check_regression(fit)
  engine <- read_engine(fit)
  preprocessing <- fit$preproc
  # Only an engine that takes a formula is handed the user's own.
  formula <- preprocessing[["terms"]]
  if (is.null(formula) && length(preprocessing[["y_var"]]) > 0) formula <- engine[["formula"]]
  if (!all(preprocessing[["y_var"]] %in% all.vars(formula[[2]]))) formula <- NULL
  list(
    formula = formula,
    forecast = function(rows, inputs) stats::predict(fit, rows, type = "numeric")$.pred,
    frame = if (!is.null(engine[["frame"]])) response_frame(engine$frame[[1]]),
    fitted = engine[["fitted"]],
    leaves = engine[["leaves"]],
    levels = preprocessing[["xlevels"]] %||% engine[["levels"]]
  )
}

#' @export
read_fit.workflow <- function(fit) {
  if (!workflows::is_trained_workflow(fit)) refuse("The workflow has not been fitted: call fit().")
  model <- workflows::extract_fit_parsnip(fit)
  check_regression(model)
  mold <- workflows::extract_mold(fit)
  columns <- mold$blueprint$ptypes$predictors
  # A recipe may need columns that are not predictors, such as an identifier.
  further <- unlist(lapply(mold$blueprint$extra_role_ptypes[roles_needed(mold)], names))
  terms <- lapply(names(columns), as.name)
  formula <- formula_of(workflow_response(fit, mold), terms, globalenv())
  for (name in further) formula[[3]] <- call("-", formula[[3]], as.name(name))
  list(
    formula = formula,
    forecast = function(rows, inputs) stats::predict(fit, rows, type = "numeric")$.pred,
    frame = response_frame(eval(model_response(fit, mold), mold$outcomes, globalenv())),
    data = columns,
    imputed = unlist(lapply(Filter(imputes, mold$blueprint$recipe$steps), step_columns)),
    fitted = function() or_null(stats::predict(model, mold$predictors, type = "numeric")$.pred)
  )
}

check_regression <- function(fit) {
  loadNamespace("parsnip")
  if (fit$spec$mode != "regression") {
    refuse("A tidymodels fit must have the mode 'regression', not ", listed(fit$spec$mode), ".")
  }
}

read_engine <- function(fit) {
  for (package in fit$spec$method$libs) loadNamespace(package)
  or_null(read_fit(fit$fit))
}

roles_needed <- function(mold) {
  roles <- names(mold$blueprint$extra_role_ptypes)
  required <- mold$blueprint$recipe$requirements$bake
  setdiff(roles, c(names(required)[!required], "case_weights"))
}

# The response as a formula would write it, after any steps of a recipe that change it.
workflow_response <- function(fit, mold) {
  name <- names(mold$blueprint$ptypes$outcomes)
  if (length(name) != 1) refuse("The workflow must have one outcome, not ", length(name), ".")
  preprocessor <- workflows::extract_preprocessor(fit)
  left <- if (inherits(preprocessor, "formula")) preprocessor[[2]] else as.name(name)
  for (step in mold$blueprint$recipe$steps) {
    if (touches_outcome(step, name)) left <- after_step(left, step, name)
  }
  prepared <- stats::setNames(list(left), names(mold$outcomes)[[1]])
  do.call(substitute, list(model_response(fit, mold), prepared))
}

# The response in terms of the prepared outcome, which the formula of add_model() may transform.
model_response <- function(fit, mold) {
  fit$fit$actions$model$formula[[2]] %||% as.name(names(mold$outcomes)[[1]])
}

touches_outcome <- function(step, name) {
  # A step that new rows skip cannot be for the predictors, and across() hides its columns.
  is_hidden <- inherits(step, "step_mutate") && step$skip
  is_hidden || name %in% step_columns(step)
}

step_columns <- function(step) or_null(recipes::tidy(step))[["terms"]]

imputes <- function(step) grepl("^step_(impute_|unknown)", class(step)[[1]]) && !step$skip

# Steps that may name the outcome without changing it.
harmless_steps <- c("step_naomit", "step_filter_missing", "step_zv", "step_nzv", "step_select")

after_step <- function(left, step, name) {
  kind <- class(step)[[1]]
  if (kind %in% harmless_steps || inherits(step, "check")) {
    return(left)
  }
  if (!step$skip) {
    refuse("The recipe's ", kind, " needs the outcome, which new rows lack. Give it skip = TRUE.")
  }
  if (isTRUE(step[["signed"]])) kind <- "step_log(signed = TRUE)"
  switch(kind,
    step_log = bquote(log(.(left) + .(step$offset), .(step$base))),
    step_sqrt = bquote(sqrt(.(left))),
    step_normalize = bquote((.(left) - .(step$means[[name]])) / .(step$sds[[name]])),
    refuse(
      "The recipe changes the outcome with ", kind, ", which cannot be undone. Use step_log, ",
      "step_sqrt or step_normalize, or transform the column before the recipe."
    )
  )
}
