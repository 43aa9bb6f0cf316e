# nlme's lme and gls.
#
# Their predict() methods take a factor's levels from the batch, so the means are computed here.

#' @export
read_fit.lme <- function(fit) {
  loadNamespace("nlme")
  if (is.null(fit[["data"]])) refuse("An lme fit must keep its data: use data = and keep.data.")
  groupings <- nested_groupings(nlme::getGroupsFormula(fit, asList = TRUE))
  training <- droplevels(as.data.frame(fit$data)[rownames(fit$fitted), , drop = FALSE])
  design <- function(formula, rows) nlme_design(fit, formula, rows, training)
  effects <- Map(lme_effect, groupings, names(fit$groups), list(fit), list(training))
  columns <- unique(unlist(lapply(groupings, all.vars)))
  spread <- read_spread(fit, columns)
  precision <- 1 / as.vector(attr(fit$residuals, "std"))^2
  forecast <- function(rows, inputs) {
    rows <- with_group_types(rows, groupings, training)
    mean <- c(design(fit$terms, rows) %*% nlme::fixef(fit)) + random_mean(effects, rows, training)
    variance <- spread$sd(rows, mean)^2 + random_variance(effects, rows, training, precision)
    list(family = "normal", params = list(mean = mean, sd = sqrt(variance)))
  }
  further <- c(unlist(lapply(effects, `[[`, "slopes")), spread$terms)
  frame <- stats::model.frame(fit$terms, training)
  list(
    formula = with_variables(fit$terms, c(further, lapply(columns, as.name))),
    forecast = forecast,
    family = "normal",
    frame = replace(frame, columns, training[columns]),
    fitted = function() fit$fitted[, ncol(fit$fitted)],
    data = training,
    levels = stats::.getXlevels(fit$terms, frame),
    groups = groupings,
    covariates = unlist(lapply(c(fit$terms, further), all.vars))
  )
}

# The random effects of one `level` of an lme fit, as fits-mixed.R describes them.
lme_effect <- function(grouping, level, fit, training) {
  structure <- fit$modelStruct$reStruct[[level]]
  predicted <- fit$coefficients$random[[level]]
  formulas <- unlist(list(stats::formula(structure)))
  design <- function(formula, rows) nlme_design(fit, formula, rows, training)
  list(
    grouping = grouping,
    covariance = nlme::pdMatrix(structure) * fit$sigma^2,
    design = function(rows) do.call(cbind, lapply(formulas, design, rows)),
    slopes = lapply(formulas, `[[`, 2),
    predicted = predicted[as.character(fit$groups[[level]]), , drop = FALSE]
  )
}

#' @export
read_fit.gls <- function(fit) {
  loadNamespace("nlme")
  correlation <- fit$modelStruct$corStruct
  groups <- if (!is.null(correlation)) nlme::getGroupsFormula(correlation, asList = TRUE)
  spread <- read_spread(fit, unlist(lapply(groups, all.vars)))
  forecast <- function(rows, inputs) {
    beta <- stats::coef(fit)
    mean <- c(nlme_design(fit, fit$terms, rows)[, names(beta), drop = FALSE] %*% beta)
    list(family = "normal", params = list(mean = mean, sd = spread$sd(rows, mean)))
  }
  list(
    formula = with_variables(fit$terms, spread$terms),
    forecast = forecast,
    family = "normal",
    frame = response_frame(round(as.vector(fit$fitted + fit$residuals), 10)),
    fitted = function() as.vector(fit$fitted),
    levels = contrast_levels(fit),
    groups = nested_groupings(groups),
    covariates = all.vars(fit$terms)
  )
}

#' @export
read_fit.nlme <- function(fit) read_population(fit)

#' @export
read_fit.glmmPQL <- function(fit) {
  loadNamespace("MASS")
  read_population(fit, type = "response")
}

# A point prediction for the population, which suits any group. `...` goes to predict().
read_population <- function(fit, ...) {
  loadNamespace("nlme")
  list(
    forecast = function(rows, inputs) stats::predict(fit, rows, level = 0, ...),
    groups = nested_groupings(nlme::getGroupsFormula(fit, asList = TRUE))
  )
}

#' @export
read_fit.gnls <- function(fit) {
  loadNamespace("nlme")
  list(forecast = function(rows, inputs) stats::predict(fit, rows))
}

# school and school:class, from the formulas ~school and ~class.
nested_groupings <- function(formulas) {
  names <- unname(lapply(formulas, `[[`, 2))
  nest <- function(depth) Reduce(function(outer, inner) call(":", outer, inner), names[1:depth])
  lapply(seq_along(names), nest)
}

# An ordered factor's contrasts do not name its levels.
contrast_levels <- function(fit) Filter(Negate(is.null), lapply(fit$contrasts, rownames))

nlme_design <- function(fit, formula, rows, training = NULL) {
  terms <- stats::delete.response(stats::terms(formula))
  variables <- vapply(as.list(attr(terms, "variables"))[-1], deparse1, "")
  levels <- if (is.null(training)) {
    contrast_levels(fit)
  } else {
    stats::.getXlevels(terms, stats::model.frame(terms, training))
  }
  frame <- stats::model.frame(terms, rows, xlev = levels)
  stats::model.matrix(terms, frame, fit$contrasts[intersect(names(fit$contrasts), variables)])
}

# `terms` with further variables, and with what poly() and scale() remember of the training rows.
with_variables <- function(terms, further) {
  longer <- stats::terms(formula_of(terms[[2]], c(terms[[3]], further), environment(terms)))
  own <- as.list(attr(terms, "predvars") %||% attr(terms, "variables"))
  attr(longer, "predvars") <- as.call(c(own, as.list(attr(longer, "variables"))[-seq_along(own)]))
  structure(longer, dataClasses = attr(terms, "dataClasses"))
}
