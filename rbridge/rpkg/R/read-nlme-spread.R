# nlme's variance functions, which nlme itself evaluates only on the training rows.

# Each kind's factor on the residual sd, from its covariate `v` and the parameter of a stratum.
spread_factors <- list(
  varFixed = function(v, parameter) sqrt(abs(v)),
  varIdent = function(v, parameter) parameter,
  varPower = function(v, parameter) abs(v)^parameter,
  varExp = function(v, parameter) exp(parameter * v)
)

# The function `sd(rows, mean)`, and the `terms` that it reads.
#
# Other kinds, and those that read the residuals or the `group_columns`, which new groups lack, give
# every row the typical sd. Their shape is left for the recalibration to learn.
read_spread <- function(fit, group_columns) {
  whole <- fit$modelStruct$varStruct
  parts <- if (inherits(whole, "varComb")) unclass(whole) else if (!is.null(whole)) list(whole)
  parts <- lapply(unname(parts), read_spread_part)
  terms <- unlist(lapply(parts, `[[`, "terms"))
  is_unknown <- function(part) is.null(part$factor)
  variables <- unlist(lapply(terms, all.vars))
  for (outcome in intersect(variables, all.vars(fit$terms[[2]]))) {
    refuse_term(paste("variance function of", outcome))
  }
  if (any(vapply(parts, is_unknown, TRUE)) || any(variables %in% c(".", group_columns))) {
    return(list(sd = function(rows, mean) sqrt(mean(attr(fit$residuals, "std")^2))))
  }
  sd <- function(rows, mean) {
    value_of <- function(term) {
      if (is_fitted(term)) mean else eval(term, rows, environment(fit$terms))
    }
    factors <- lapply(parts, function(part) {
      stratum <- do.call(paste, c(lapply(part$strata, value_of), sep = "*"))
      parameter <- if (length(stratum) > 0) part$parameters[stratum] else part$parameters
      if (anyNA(parameter)) refuse("It has no variance for ", listed(stratum[is.na(parameter)][1]))
      part$factor(value_of(part$covariate), parameter)
    })
    Reduce(`*`, factors, fit$sigma)
  }
  list(sd = sd, terms = terms)
}

read_spread_part <- function(part) {
  formula <- stats::formula(part)
  covariate <- nlme::getCovariateFormula(formula)[[2]]
  strata <- lapply(all.vars(nlme::getGroupsFormula(formula)), as.name)
  list(
    factor = spread_factors[[class(part)[[1]]]],
    covariate = covariate,
    strata = strata,
    parameters = stats::coef(part, unconstrained = FALSE, allCoef = TRUE),
    terms = c(strata, if (is.language(covariate) && !is_fitted(covariate)) covariate)
  )
}

is_fitted <- function(term) identical(term, quote(fitted(.)))
