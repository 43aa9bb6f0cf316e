# lme4's lmer, glmer and glmer.nb.

#' @export
read_fit.merMod <- function(fit) {
  loadNamespace("lme4")
  if (lme4::isNLMM(fit)) refuse("An nlmer fit cannot predict new rows. Give it as a function.")
  if (any(fit@optinfo$conv$opt != 0)) refuse_unconverged(fit@optinfo$message)
  glm_family <- stats::family(fit)
  family <- read_family(glm_family)
  frame <- fit@frame
  covariances <- lme4::VarCorr(fit)
  effects <- bar_effects(stats::formula(fit), covariances, names(lme4::getME(fit, "cnms")))
  groupings <- lapply(effects, `[[`, "grouping")
  forecast <- function(rows, inputs) {
    rows <- with_group_types(rows, groupings, frame)
    link <- bare(stats::predict(fit, rows, allow.new.levels = TRUE)) + (inputs$offset %||% 0)
    dispersion <- stats::sigma(fit)^2
    working <- if (lme4::isGLMM(fit)) fit@resp$sqrtWrkWt()^2 else fit@resp$weights
    new <- frame_like(frame, rows, groupings)
    variance <- random_variance(effects, new, frame, working / dispersion)
    given <- function(mean) family$forecast(mean, dispersion, inputs)
    marginal_forecast(given, link, variance, glm_family$linkinv)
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
    covariates = bar_covariates(list(stats::formula(fit)))
  )
}
