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
