# lme4's lmer, glmer and glmer.nb.

#' @export
read_fit.merMod <- function(fit) read_lme4(fit, marginal_forecast)

read_lme4 <- function(fit, marginal) {
  loadNamespace("lme4")
  if (lme4::isNLMM(fit)) refuse("An nlmer fit cannot predict new rows. Give it as a function.")
  if (any(fit@optinfo$conv$opt != 0)) refuse_unconverged(fit@optinfo$message)
  glm_family <- stats::family(fit)
  family <- read_family(glm_family)
  frame <- fit@frame
  formula <- stats::formula(fit)
  groupings <- lapply(reformulas::findbars(formula), `[[`, 3)
  forecast <- function(rows, inputs) {
    effects <- lme4_effects(fit)
    new <- frame_like(frame, with_group_types(rows, groupings, frame), groupings)
    # predict() would take several times as long, since it builds a sparse matrix.
    link <- lme4_fixed(fit, new) + random_mean(effects, new, frame) + (inputs$offset %||% 0)
    dispersion <- stats::sigma(fit)^2
    working <- if (lme4::isGLMM(fit)) fit@resp$sqrtWrkWt()^2 else fit@resp$weights
    variance <- random_variance(effects, new, frame, working / dispersion)
    given <- function(mean) family$forecast(mean, dispersion, inputs)
    marginal(given, bare(link), variance, glm_family)
  }
  list(
    formula = stats::terms(frame),
    forecast = forecast,
    family = family$name,
    frame = frame,
    fitted = function() fit@resp$mu,
    offset = fit@call[["offset"]],
    weights = fit@call[["weights"]],
    weighting = family$weighting,
    link = glm_family$link,
    groups = groupings,
    covariates = bar_covariates(list(formula))
  )
}

# The fixed effects' part of the linear predictor, with the formula's offsets, for a model frame.
lme4_fixed <- function(fit, frame) {
  terms <- stats::delete.response(stats::terms(fit, fixed.only = TRUE))
  design <- stats::model.matrix(terms, frame, attr(fit@pp$X, "contrasts"))
  beta <- lme4::fixef(fit)
  c(design[, names(beta), drop = FALSE] %*% beta) + (stats::model.offset(frame) %||% 0)
}

lme4_effects <- function(fit) {
  effects <- bar_effects(stats::formula(fit), lme4::VarCorr(fit), names(fit@cnms))
  # b holds one term after another, and within a term one group after another.
  b <- split(as.vector(lme4::getME(fit, "b")), rep(seq_along(effects), diff(fit@Gp)))
  groups <- as.list(fit@flist)[attr(fit@flist, "assign")]
  with_predicted <- function(effect, b, group) {
    by_group <- matrix(b, nlevels(group), byrow = TRUE)
    c(effect, list(predicted = by_group[as.integer(group), , drop = FALSE]))
  }
  Map(with_predicted, effects, b, groups)
}
