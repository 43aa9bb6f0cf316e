# glmmTMB. Random effects on the dispersion are taken at their predicted values.

#' @export
read_fit.glmmTMB <- function(fit) read_glmmtmb(fit, marginal_forecast, marginal_mean)

read_glmmtmb <- function(fit, marginal, zero_prob) {
  loadNamespace("glmmTMB")
  if (isTRUE(fit$fit$convergence != 0)) refuse_unconverged(fit$fit$message)
  family <- fit$modelInfo$family
  name <- sub("^truncated_", "", family$family)
  if (!name %in% names(tmb_families)) refuse_family(family$family, names(tmb_families))
  forms <- fit$modelInfo$allForm
  frame <- fit$frame
  effects_of <- function(formula, part) {
    bar_effects(formula, glmmTMB::VarCorr(fit)[[part]], names(fit$modelInfo$reTrms[[part]]$cnms))
  }
  effects <- effects_of(forms$formula, "cond")
  formulas <- forms[c("formula", "ziformula", "dispformula")]
  bars <- unlist(lapply(formulas, reformulas::findbars))
  groupings <- unname(lapply(bars, `[[`, 3))
  shape <- glmmTMB::family_params(fit)
  given <- function(mean, dispersion, trials) {
    tmb_families[[name]](mean, dispersion, trials = trials, shape = shape)
  }
  has_zeros <- length(glmmTMB::fixef(fit)$zi) > 0
  forecast <- function(rows, inputs) {
    rows <- with_group_types(rows, groupings, frame)
    # predict() evaluates the weights, which change none of its results.
    if (!is.null(fit$call$weights)) fit$call$weights <- rep(1, nrow(rows))
    part <- function(type) stats::predict(fit, rows, type = type, allow.new.levels = TRUE)
    dispersion <- if (name %in% c("poisson", "binomial")) 1 else part("disp")
    new <- frame_like(frame, rows, groupings)
    variance <- random_variance(effects, new, frame, tmb_precision(fit, given))
    own <- function(mean) given(mean, dispersion, inputs$trials %||% 1)
    forecast <- marginal(own, part("link"), variance, family)
    if (name != family$family) forecast$family <- paste0("truncated_", forecast$family)
    if (has_zeros) {
      variance <- new_group_variance(effects_of(forms$ziformula, "zi"), new, frame)
      forecast$params$zero_prob <- zero_prob(part("zlink"), variance, stats::plogis)
    }
    forecast
  }
  list(
    formula = stats::terms(frame),
    forecast = forecast,
    family = given(1, 1, 1)$family,
    frame = frame,
    fitted = function() family$linkinv(tmb_training(fit, "link")),
    weights = fit$call[["weights"]],
    weighting = "cases",
    groups = groupings,
    covariates = bar_covariates(formulas)
  )
}

# Each family's parameters, from its mean, glmmTMB's dispersion and any shape parameter.
tmb_families <- local({
  of <- function(family, ...) list(family = family, params = list(...))
  list(
    gaussian = function(mean, sigma, ...) of("normal", mean = mean, sd = sigma),
    t = function(mean, sigma, shape, ...) of("student_t", loc = mean, scale = sigma, df = shape),
    Gamma = function(mean, sigma, ...) of("gamma", mean = mean, shape = 1 / sigma^2),
    beta = function(mean, phi, ...) of("beta", mean = mean, precision = phi),
    tweedie = function(mean, phi, shape, ...) {
      of("tweedie", mean = mean, dispersion = phi, power = shape)
    },
    poisson = function(mean, ...) of("poisson", mean = mean),
    nbinom1 = function(mean, phi, ...) of("negative_binomial", mean = mean, size = mean / phi),
    nbinom2 = function(mean, phi, ...) of("negative_binomial", mean = mean, size = phi),
    binomial = function(mean, phi, trials, ...) of("binomial", trials = trials, prob = mean)
  )
})

tmb_training <- function(fit, type) {
  # Under na.exclude, predict() would add an NA for each row that was dropped.
  attr(fit$frame, "na.action") <- NULL
  stats::predict(fit, type = type)
}

# The Fisher information of each training row about its linear predictor.
tmb_precision <- function(fit, given) {
  family <- fit$modelInfo$family
  link <- tmb_training(fit, "link")
  mean <- family$linkinv(link)
  y <- fit$frame[[1]]
  cases <- (fit$frame[["(weights)"]] %||% 1) * (if (is.matrix(y)) rowSums(y) else 1)
  variance <- switch(family$family,
    binomial = mean * (1 - mean),
    poisson = ,
    truncated_poisson = mean,
    variance_of(given(mean, tmb_training(fit, "disp"), 1))
  )
  (1 - tmb_training(fit, "zprob")) * cases * family$mu.eta(link)^2 / variance
}
