# A mixed model makes two forecasts, for groups that it knows and for new ones.
#
# What calibration learns about errors within groups does not hold between them, so each forecast
# gets a correction of its own. Any row can be forecast as if its group were new, so all the
# calibration rows teach that one. It also serves known groups, if too few rows teach theirs.

# Known groups get their own correction from this many rows, or from half of all the rows.
enough_known_rows <- 100

# `calibrate(model, wanted, na_action)` for each kind of group, with any second result as `other`.
calibrate_by_kind <- function(calibrate, model, rows, labels) {
  columns <- new_group_columns(model, labels$groups)
  if (length(columns) == 0) {
    return(calibrate(model))
  }
  for_new <- calibrate(replace(model, "as_new", list(columns)))
  is_used <- for_new$calibration$complete
  is_known <- is_known_group(model, rows, columns)
  if (sum(is_known & is_used) < min(enough_known_rows, sum(is_used) / 2)) {
    return(for_new)
  }
  for_known <- calibrate(model, is_known, "na.omit")
  for_known$na.action <- for_new$na.action
  # The calibration rows are shown with the forecast that suits them all.
  both <- if (all(is_known[is_used])) list(for_known, for_new) else list(for_new, for_known)
  # The fit is large, and saveRDS() would write it twice.
  other <- list(as_new = both[[2]]$model[["as_new"]], recalibration = both[[2]]$recalibration)
  replace(both[[1]], "other", list(other))
}

# An object with an `other` correction, as one plain object for `known` groups and one for `new`.
kinds_of <- function(object) {
  first <- object
  first$other <- NULL
  second <- first
  second$recalibration <- object$other$recalibration
  second$model$as_new <- object$other[["as_new"]]
  is_known_first <- is.null(first$model[["as_new"]])
  if (is_known_first) list(known = first, new = second) else list(known = second, new = first)
}

in_known_group <- function(kinds, rows) {
  is_known_group(kinds$new$model, rows, kinds$new$model$as_new)
}

# Each row's `forecast(object, wanted)` from the object for its kind of group. Joint draws need one
# correction for all the rows, which with `is_joint` is that for new groups unless all are known.
dist_by_kind <- function(object, rows, forecast, is_joint = FALSE) {
  kinds <- kinds_of(object)
  is_known <- in_known_group(kinds, rows)
  if (all(is_known)) {
    return(forecast(kinds$known, TRUE))
  }
  as_new <- forecast(kinds$new, TRUE)
  if (is_joint || !any(is_known & as_new$complete)) {
    return(as_new)
  }
  sources <- list(as_new, forecast(kinds$known, is_known))
  dist <- pick(sources, 1L + is_known, stats::setNames(seq_along(is_known), names(as_new)))
  # What is known of the rows is the same under either forecast.
  fields <- unclass(as_new)
  shared <- names(fields) %in% c("covariates", "labels", "outcomes", "fitted", "transform")
  structure(c(unclass(dist), fields[shared]), class = class(dist))
}

# Both corrections after `learn(object, wanted)`, each from the rows that it serves.
update_by_kind <- function(object, rows, learn) {
  kinds <- kinds_of(object)
  is_known <- in_known_group(kinds, rows)
  kinds$new <- learn(kinds$new, TRUE)
  if (any(is_known)) kinds$known <- learn(kinds$known, is_known)
  if (!is.null(object$model[["as_new"]])) kinds <- rev(kinds)
  object$recalibration <- kinds[[1]]$recalibration
  object$other$recalibration <- kinds[[2]]$recalibration
  object$updated <- kinds$new$updated
  object
}
