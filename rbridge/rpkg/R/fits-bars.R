# Formulas such as y ~ x + (x | school), which lme4 and glmmTMB share.

# The effects of a formula in lme4's notation, from their `covariances` by grouping. Their designs
# take model frames.
bar_effects <- function(formula, covariances, names) {
  bars <- reformulas::findbars(formula)
  groupings <- lapply(bars, `[[`, 3)
  effect <- function(covariance, name) {
    own <- which(vapply(groupings, deparse1, "") == name)
    design <- function(frame) {
      build <- function(bar) stats::model.matrix(stats::as.formula(call("~", bar[[2]])), frame)
      do.call(cbind, lapply(bars[own], build))[, colnames(covariance), drop = FALSE]
    }
    list(grouping = groupings[[own[[1]]]], covariance = covariance, design = design)
  }
  # A smooth's coefficients are a random term with no bar.
  has_bar <- names %in% vapply(groupings, deparse1, "")
  unname(Map(effect, covariances[has_bar], names[has_bar]))
}

# The variables of formulas in lme4's notation, other than those after a bar.
bar_covariates <- function(formulas) {
  slopes <- lapply(unlist(lapply(formulas, reformulas::findbars)), `[[`, 2)
  unlist(lapply(c(lapply(formulas, reformulas::nobars), slopes), all.vars))
}

# The model frame of new rows, like the training `frame`.
frame_like <- function(frame, rows, groupings) {
  terms <- stats::delete.response(stats::terms(frame))
  levels <- stats::.getXlevels(terms, frame)
  labels <- c(vapply(groupings, deparse1, ""), unlist(lapply(groupings, all.vars)))
  new <- stats::model.frame(terms, rows, xlev = levels[!names(levels) %in% labels])
  for (name in setdiff(names(levels), labels)) {
    attr(new[[name]], "contrasts") <- attr(frame[[name]], "contrasts")
  }
  new
}
