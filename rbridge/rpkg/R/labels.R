# The rows' labels: groups, time, cutoff and strata.

label_names <- c("groups", "time", "cutoff", "strata")

# A data frame with a column for each label, from values or a column's name.
label_values <- function(labels, rows) {
  read <- function(value, name) {
    values <- one_a_row(value, name, rows)
    if (inherits(values, c("Date", "POSIXt"))) {
      # Seconds, so that a Date and a POSIXct of the same instant agree.
      return(.POSIXct(as.numeric(as.POSIXct(values)), "UTC"))
    }
    if (inherits(values, "difftime")) values <- as.numeric(values, units = "secs")
    if (!is.atomic(values)) refuse(name, " must be a vector, but it is ", class(values)[[1]], ".")
    if (is.character(values) || is.factor(values)) as.factor(values) else as.numeric(values)
  }
  list2DF(Map(read, labels, names(labels)), nrow(rows))
}

to_labels <- function(labels) if (length(labels) > 0) to_covariates(labels)

# The row `inputs` and the `labels` for new `rows`, from a call's dots and from calibration.
#
# Updates, totals and joint draws need the rows' groups. A forecast uses them only with time, where
# rows without them are a new series. Otherwise they are returned as `clusters`, for the standard
# errors of scores and diagnostics.
new_arguments <- function(object, rows, dots, needs_groups = FALSE) {
  dots <- named_once(dots)
  is_label <- names_of(dots) %in% label_names
  labels <- dots[is_label]
  remembered <- object$labels
  for (name in names(labels)[!names(labels) %in% names(remembered)]) {
    refuse(name, " has no use here, since calibration had none.")
  }
  if (!needs_groups && !isTRUE(remembered$groups %in% names(rows))) remembered$groups <- NULL
  # Python says when the cutoffs are needed, and otherwise takes them from the last outcomes.
  if (!isTRUE(remembered$cutoff %in% names(rows))) remembered$cutoff <- NULL
  labels <- with_remembered(labels, remembered)
  is_clusters <- names(labels) == "groups" & !needs_groups & is.null(labels$time)
  list(
    inputs = with_remembered(dots[!is_label], object$inputs),
    labels = labels[!is_clusters],
    clusters = labels[is_clusters]
  )
}

# Dates are converted to seconds, so they cannot be mixed with times that are given as numbers.
check_one_clock <- function(labels, earlier = NULL) {
  clocks <- c(as.list(labels), as.list(earlier))
  are_dates <- vapply(clocks[names(clocks) %in% c("time", "cutoff")], inherits, TRUE, "POSIXct")
  if (any(are_dates) && !all(are_dates)) {
    refuse("time and cutoff must be dates or numbers throughout, in calibration and afterwards.")
  }
}

# The labels that a forecast uses, as `new_arguments` says.
forecast_labels <- function(labels) {
  if (is.null(labels$time)) labels[names(labels) != "groups"] else labels
}

# The `clusters` and `time` of the `rows` on which `dists` are scored, as a data frame. They default
# to the groups and time that a recalibrated model's forecast carries.
dependence <- function(dists, rows, clusters, time) {
  known <- lapply(dists, function(dist) known_of_rows(dist)$labels)
  carried <- function(name) {
    first <- Position(function(labels) !is.null(labels[[name]]), known)
    if (!is.na(first)) on_all_rows(known[[first]][[name]], dists[[first]]$complete)
  }
  labels <- list(clusters = clusters %||% carried("groups"), time = time %||% carried("time"))
  label_values(without_null(labels), rows)
}

# The `values` of the complete rows, with NA for the others.
on_all_rows <- function(values, complete) values[ifelse(complete, cumsum(complete), NA_integer_)]

# `complete_batch` without the rows whose dependence is NA, and with the others' as `labels`.
dependent_batch <- function(dists, y, dependence) {
  unknown <- rowSums(is.na(dependence)) > 0
  y <- outcome_values(y, dists)
  if (any(unknown)) y <- y[ifelse(unknown, NA_integer_, seq_along(y))]
  batch <- complete_batch(dists, y)
  batch$labels <- dependence[batch$kept, , drop = FALSE]
  batch
}

# The columns of `rows` that may hold the ids of hidden units, for the complete rows of `dist`.
possible_ids <- function(rows, dist) {
  others <- as.list(rows)[setdiff(names(rows), names(dist$covariates))]
  repeats <- function(x) is.atomic(x) && is.null(dim(x)) && !is.complex(x) && anyDuplicated(x) > 0
  as_covariates(list2DF(lapply(Filter(repeats, others), `[`, dist$complete), sum(dist$complete)))
}
