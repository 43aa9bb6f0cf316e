# What users say about their rows: groups, time and strata.

label_names <- c("groups", "time", "strata")

# A data frame with a column for each label, from values or a column's name.
label_values <- function(labels, rows) {
  read <- function(value, name) {
    values <- one_a_row(value, name, rows)
    # Seconds, so that a Date and a POSIXct of the same instant agree.
    if (inherits(values, c("Date", "POSIXt"))) values <- as.numeric(as.POSIXct(values))
    if (inherits(values, "difftime")) values <- as.numeric(values, units = "secs")
    if (!is.atomic(values)) refuse(name, " must be a vector, but it is ", class(values)[[1]], ".")
    values
  }
  as_covariates(list2DF(Map(read, labels, names(labels)), nrow(rows)))
}

# The labels that a recalibrator needs for new rows, which are never their groups.
needed_labels <- function(labels) labels[names(labels) != "groups"]

to_labels <- function(labels) if (length(labels) > 0) to_covariates(labels)

# The groups of the complete `rows`, where they are known. Only judging a forecast uses them.
known_groups <- function(object, rows, given, complete) {
  remembered <- object$labels$groups
  groups <- given %||% if (isTRUE(remembered %in% names(rows))) remembered
  label_values(without_null(list(groups = groups)), rows)$groups[complete]
}

# The `clusters` and `time` of the `rows` on which `dists` are judged, as a data frame. Those not
# given are the groups and time that a recalibrated model's forecast carries.
dependence <- function(dists, rows, clusters, time) {
  carried <- function(name) {
    dist <- Find(function(dist) !is.null(dist$labels[[name]]), dists)
    if (!is.null(dist)) dist$labels[[name]][ifelse(dist$complete, cumsum(dist$complete), NA)]
  }
  labels <- list(clusters = clusters %||% carried("groups"), time = time %||% carried("time"))
  label_values(without_null(labels), rows)
}

# `complete_batch` without the rows whose dependence is NA, and with the others' as `labels`.
dependent_batch <- function(dists, y, dependence) {
  unknown <- rowSums(is.na(dependence)) > 0
  batch <- complete_batch(dists, if (any(unknown)) ifelse(unknown, NA, y) else y)
  batch$labels <- to_labels(dependence[batch$kept, , drop = FALSE])
  batch
}
