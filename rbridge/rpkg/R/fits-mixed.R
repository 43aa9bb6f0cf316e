# Mixed models: how uncertain a row's random effects are, and what that does to its forecast.
#
# An `effect` is one random term: its `grouping` expression, the `covariance` of one group's
# coefficients, and `design(rows)`, which gives their model matrix.

# The variance of each row's random part, given the training rows and the fixed effects.
#
# With b = Lambda u and u ~ N(0, I), the conditional covariance of u is the inverse of
# I + Lambda' Z' W Z Lambda (Bates et al., 2015). `precision` is the diagonal of W. A group that
# training never saw is absent from Z, and so keeps its whole variance.
random_variance <- function(effects, rows, training, precision) {
  if (length(effects) == 0) {
    return(0)
  }
  blocks <- lapply(effects, function(effect) {
    labels <- c(group_labels(effect$grouping, training), group_labels(effect$grouping, rows))
    design <- rbind(effect$design(training), effect$design(rows)) %*% matrix_root(effect$covariance)
    # One block of columns for each group.
    start <- (match(labels, unique(labels)) - 1) * ncol(design)
    Matrix::sparseMatrix(c(row(design)), start + c(col(design)), x = c(design))
  })
  design <- do.call(cbind, blocks)
  seen <- seq_len(nrow(training))
  information <- Matrix::crossprod(design[seen, , drop = FALSE] * sqrt(precision))
  factor <- Matrix::Cholesky(information, LDL = FALSE, Imult = 1)
  permuted <- Matrix::solve(factor, Matrix::t(design[-seen, , drop = FALSE]), system = "P")
  Matrix::colSums(Matrix::solve(factor, permuted, system = "L")^2)
}

# Unlike chol(), this takes the singular covariance of a fit on the boundary.
matrix_root <- function(covariance) {
  parts <- eigen(covariance, symmetric = TRUE)
  parts$vectors %*% diag(sqrt(pmax(parts$values, 0)), nrow(covariance))
}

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

# The trapezoid rule on these normal scores is accurate to many digits for a smooth inverse link.
effect_scores <- seq(-6, 6, by = 0.5)

# The forecast `given(mean)`, averaged over a linear predictor that is N(link, variance).
#
# It is the member of the family with the right mean and variance. Poisson has no such member, so
# it becomes a negative binomial, and a binomial of several trials becomes a mixture.
marginal_forecast <- function(given, link, variance, linkinv) {
  forecast <- given(linkinv(link))
  forecast$fitted <- linkinv(link)
  if (all(variance == 0)) {
    return(forecast)
  }
  links <- link + outer(rep_len(sqrt(variance), length(link)), effect_scores)
  means <- matrix(suppressWarnings(linkinv(links)), length(link))
  # The identity and inverse links can leave a positive family's range.
  is_valid <- is.finite(means) & (means > 0 | forecast$family %in% c("normal", "student_t"))
  means[!is_valid] <- forecast$fitted[row(means)[!is_valid]]
  weights <- prop.table(is_valid * stats::dnorm(effect_scores)[col(means)], 1)
  mean <- rowSums(weights * means)
  if (forecast$family == "binomial") {
    trials <- forecast$params$trials
    mixture <- list(trials = trials, probs = means, weights = weights)
    forecast$family <- if (all(trials == 1)) "binomial" else "binomial_mixture"
    forecast$params <- if (all(trials == 1)) list(trials = 1, prob = mean) else mixture
    return(forecast)
  }
  within <- variance_of(given(means))
  matched <- with_moments(forecast, mean, rowSums(weights * (within + (means - mean)^2)))
  forecast[names(matched)] <- matched
  forecast
}

variance_of <- function(forecast) {
  p <- forecast$params
  switch(forecast$family,
    normal = p$sd^2,
    student_t = p$scale^2,
    gamma = p$mean^2 / p$shape,
    inverse_gaussian = p$dispersion * p$mean^3,
    tweedie = p$dispersion * p$mean^p$power,
    beta = p$mean * (1 - p$mean) / (1 + p$precision),
    poisson = p$mean,
    negative_binomial = p$mean + p$mean^2 / p$size
  )
}

# The inverse of `variance_of`. Student's t may have no variance, so its squared scale stands in.
with_moments <- function(forecast, mean, variance) {
  family <- if (forecast$family == "poisson") "negative_binomial" else forecast$family
  p <- forecast$params
  list(family = family, params = switch(family,
    normal = list(mean = mean, sd = sqrt(variance)),
    student_t = list(loc = mean, scale = sqrt(variance), df = p$df),
    gamma = list(mean = mean, shape = mean^2 / variance),
    inverse_gaussian = list(mean = mean, dispersion = variance / mean^3),
    tweedie = list(mean = mean, dispersion = variance / mean^p$power, power = p$power),
    beta = list(mean = mean, precision = mean * (1 - mean) / variance - 1),
    negative_binomial = list(mean = mean, size = size_for(mean, variance))
  ))
}
