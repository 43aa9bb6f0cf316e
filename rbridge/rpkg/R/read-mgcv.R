# mgcv's gam, bam and gamm.

#' @export
read_fit.gam <- function(fit) {
  reading <- read_gam_family(fit)
  if (is.null(fit[["call"]]) && !is_all(fit$prior.weights, 1) && is.null(reading$weights)) {
    # gamm() keeps the weights' values, but not the expression that gave them.
    reading$weights <- lost_weights
    if (identical(reading$weighting, "variance")) reading$frame[["(weights)"]] <- fit$prior.weights
  }
  smooths <- Filter(function(smooth) length(smooth_factors(smooth, fit)) > 0, fit$smooth)
  if (length(smooths) == 0 || is.null(reading$given)) {
    return(reading)
  }
  groupings <- lapply(smooths, smooth_grouping, fit)
  reading$groups <- groupings
  reading$covariates <- gam_covariates(fit)
  reading$default_groups <- most_levels(fit$model, grouping_columns(reading))
  reading$predictor <- function(rows) gam_predictor(fit, smooths, rows)
  with_marginal_forecast(reading, fit$family)
}

#' @export
read_fit.gamm <- function(fit) {
  loadNamespace("nlme")
  reading <- read_fit.gam(fit$gam)
  reading$fit <- NULL
  lme <- fit$lme
  training <- fit$gam$model
  # The smooths are the outer levels of the lme fit, and their designs are named Xr.
  is_smooth <- function(level) {
    any(startsWith(all.vars(stats::formula(lme$modelStruct$reStruct[[level]])), "Xr"))
  }
  levels <- Filter(Negate(is_smooth), names(lme$groups))
  formulas <- nlme::getGroupsFormula(lme$modelStruct$reStruct, asList = TRUE)[levels]
  groupings <- nested_groupings(formulas)
  if (length(groupings) == 0) {
    return(reading)
  }
  effects <- Map(lme_effect, groupings, levels, list(lme), list(training))
  slopes <- unlist(lapply(effects, `[[`, "slopes"))
  columns <- unique(unlist(lapply(groupings, all.vars)))
  precision <- 1 / as.vector(attr(lme$residuals, "std"))^2
  smooth_part <- reading$predictor
  reading$predictor <- function(rows) {
    rows <- with_group_types(rows, groupings, training)
    found <- smooth_part(rows)
    found$link <- found$link + random_mean(effects, rows, training)
    found$variance <- found$variance + random_variance(effects, rows, training, precision)
    found
  }
  reading$formula <- with_variables(fit$gam$terms, c(slopes, lapply(columns, as.name)))
  reading$fitted <- function() {
    link <- fit$gam$linear.predictors + random_mean(effects, training, training)
    fit$gam$family$linkinv(link)
  }
  reading$groups <- c(reading$groups, groupings)
  reading$covariates <- c(gam_covariates(fit$gam), unlist(lapply(slopes, all.vars)))
  with_marginal_forecast(reading, fit$gam$family)
}

# The reading in which every smooth is an ordinary term. It adds `given(mean, inputs)`, the forecast
# for a mean, and `predictor(rows)`, which gives the `link` and its `variance`.
read_gam_family <- function(fit) {
  loadNamespace("mgcv")
  if (identical(fit[["outer.info"]][["conv"]], "iteration limit reached")) {
    refuse_unconverged("The search for its smoothing parameters reached its iteration limit.")
  }
  reading <- switch(sub("[(].*", "", fit$family$family),
    gaulss = read_gaulss(fit),
    `Scaled t` = read_extended(fit, "student_t", function(mean, theta) {
      list(loc = mean, scale = theta[[2]], df = theta[[1]])
    }),
    `Beta regression` = read_extended(fit, "beta", function(mean, theta) {
      list(mean = mean, precision = theta)
    }),
    read_fit.glm(fit)
  )
  offset <- fit$model[["(offset)"]]
  if (inherits(fit, "bam") && !is.null(offset)) {
    # bam() may leave its offset argument out of the fitted values.
    reading$fitted <- function() fit$family$linkinv(stats::predict(fit) + offset)
  }
  reading$predictor <- function(rows) {
    list(link = bare(predict_linear(fit, rows, type = "link")), variance = 0)
  }
  reading
}

read_gaulss <- function(fit) {
  reading <- read_linear(fit)
  reading$fitted <- function() fit$fitted.values[, 1]
  # gaulss uses neither argument.
  reading[c("offset", "weights")] <- NULL
  c(reading, family = "normal", forecast = function(rows, inputs) {
    predicted <- matrix(predict_linear(fit, rows, type = "response"), nrow(rows))
    list(family = "normal", params = list(mean = predicted[, 1], sd = 1 / predicted[, 2]))
  })
}

# One of mgcv's extended families. `params(mean, theta)` gives its parameters.
read_extended <- function(fit, family, params) {
  given <- function(mean, inputs) {
    list(family = family, params = params(mean, fit$family$getTheta(TRUE)))
  }
  forecast <- function(rows, inputs) {
    link <- predict_linear(fit, rows, type = "link")
    given(mean_with_offset(link, fit$family$linkinv, inputs), inputs)
  }
  c(read_linear(fit), list(
    family = family, weighting = "cases", link = fit$family$link, given = given, forecast = forecast
  ))
}

with_marginal_forecast <- function(reading, glm_family) {
  reading$forecast <- function(rows, inputs) {
    found <- reading$predictor(rows)
    given <- function(mean) reading$given(mean, inputs)
    marginal_forecast(given, found$link + (inputs$offset %||% 0), found$variance, glm_family)
  }
  reading
}

# The factors that label the groups of a term such as s(g, bs = "re"). Other smooths have none.
smooth_factors <- function(smooth, fit) {
  if (inherits(smooth, "random.effect")) {
    Filter(function(name) is.factor(fit$model[[name]]) && name == make.names(name), smooth$term)
  }
}

smooth_grouping <- function(smooth, fit) {
  str2lang(paste(smooth_factors(smooth, fit), collapse = ":"))
}

# The variables that some term uses for more than labelling groups.
gam_covariates <- function(fit) {
  in_smooth <- function(smooth) {
    setdiff(c(smooth$term, smooth$by), c(smooth_factors(smooth, fit), "NA"))
  }
  c(all.vars(fit$pterms), unlist(lapply(fit$smooth, in_smooth)))
}

most_levels <- function(frame, columns) columns[which.max(vapply(frame[columns], nlevels, 0L))]

# The linear predictor of `rows`. A known group has its estimated effect, as in predict.gam(). A new
# one has no effect, and adds the variance of the prior that the term's penalty stands for.
gam_predictor <- function(fit, smooths, rows) {
  # predict.gam() takes only known levels, so the first one stands in for the others.
  known <- rows
  for (name in unique(unlist(lapply(smooths, smooth_factors, fit)))) {
    levels <- levels(fit$model[[name]])
    codes <- match(as.character(rows[[name]]), levels, nomatch = 1L)
    known[[name]] <- factor(levels, levels, ordered = is.ordered(fit$model[[name]]))[codes]
  }
  link <- bare(predict_linear(fit, known, type = "link"))
  variance <- numeric(nrow(rows))
  for (smooth in smooths) {
    is_new <- is.na(first_training_row(smooth_grouping(smooth, fit), rows, fit$model))
    if (!any(is_new)) next
    frame <- stats::model.frame(stats::delete.response(fit$terms), known[is_new, , drop = FALSE])
    design <- mgcv::PredictMat(smooth, frame)
    smoothing <- (fit[["full.sp"]] %||% fit$sp)[smooth$first.sp:smooth$last.sp]
    penalty <- Reduce(`+`, Map(function(sp, matrix) sp * diag(matrix), smoothing, smooth$S))
    effects <- fit$coefficients[smooth$first.para:smooth$last.para]
    link[is_new] <- link[is_new] - c(design %*% effects)
    variance[is_new] <- variance[is_new] + fit$sig2 * c(design^2 %*% (1 / penalty))
  }
  list(link = link, variance = variance)
}
