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
  # A stream has one correction, which tracks each group by itself.
  is_stream <- !is.null(labels$time)
  if (is_stream || sum(is_known & is_used) < min(enough_known_rows, sum(is_used) / 2)) {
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

# Each row's forecast under the correction for its kind of group. Joint draws need one correction
# for all the rows, which with `is_joint` is that for new groups unless all are known.
dist_by_kind <- function(object, rows, dots, is_joint, wanted) {
  first <- replace(object, "other", list(NULL))
  second <- first
  second$recalibration <- object$other$recalibration
  second$model$as_new <- object$other[["as_new"]]
  kinds <- if (is.null(first$model[["as_new"]])) list(first, second) else list(second, first)
  names(kinds) <- c("known", "new")
  forecast <- function(kind, wanted) recalibrated_dist(kinds[[kind]], rows, dots, is_joint, wanted)

  is_known <- is_known_group(object$model, rows, kinds$new$model$as_new)
  if (all(is_known)) {
    return(forecast("known", wanted))
  }
  as_new <- forecast("new", wanted)
  if (is_joint || !any(is_known)) {
    return(as_new)
  }
  sources <- list(as_new, forecast("known", wanted & is_known))
  dist <- pick(sources, 1L + is_known, stats::setNames(seq_along(is_known), names(as_new)))
  for (field in c("covariates", "labels", "fitted", "transform")) {
    dist <- do.call(`$<-`, list(dist, field, unclass(as_new)[[field]]))
  }
  dist
}
