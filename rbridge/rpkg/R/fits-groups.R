# A mixed model's groups: which they are, and which of them the fit has seen.

# One label a row for a grouping such as school or school:class.
group_labels <- function(grouping, rows) {
  if (is_call_to(grouping, "(")) {
    return(group_labels(grouping[[2]], rows))
  }
  if (is_call_to(grouping, ":")) {
    return(paste(group_labels(grouping[[2]], rows), group_labels(grouping[[3]], rows), sep = ":"))
  }
  as.character(rows[[deparse1(grouping)]] %||% eval(grouping, rows, baseenv()))
}

# For each row, the first training row of its group, or NA.
first_training_row <- function(grouping, rows, training) {
  match(group_labels(grouping, rows), group_labels(grouping, training))
}

# The grouping in which all the others are nested, NA if they are crossed, or NULL if there is none.
outermost_grouping <- function(reading) {
  groupings <- unique(reading[["groups"]])
  if (length(groupings) < 2 || is.null(reading[["frame"]])) {
    return(if (length(groupings) > 0) groupings[[1]])
  }
  labels <- lapply(groupings, group_labels, reading[["frame"]])
  holds <- function(outer, inner) all(outer == outer[match(inner, inner)])
  holds_all <- function(outer) all(vapply(labels, holds, TRUE, outer = outer))
  c(groupings[vapply(labels, holds_all, TRUE)], NA)[[1]]
}

# The columns that only label groups. In y ~ arm + (1 | arm:patient), arm is a covariate.
grouping_columns <- function(reading) {
  setdiff(unlist(lapply(reading[["groups"]], all.vars)), reading[["covariates"]])
}

# The default of `groups` for calibration rows: a column's name, values or NULL.
groups_for <- function(model, rows) {
  grouping <- model[["groups"]]
  if (identical(grouping, NA)) {
    return(model[["default_groups"]] %||% refuse(
      "The fit's random effects are crossed, so groups must be given. Name the one of ",
      listed(model$groupings), " whose levels are new in the rows that you will predict."
    ))
  }
  columns <- all.vars(grouping)
  if (length(columns) < 2) {
    return(if (length(columns) == 1) columns)
  }
  group_labels(grouping, take_columns(rows, columns))
}

# The columns in which a new group has new labels. Of crossed effects, `groups` may name one.
new_group_columns <- function(model, groups) {
  columns <- intersect(model[["groupings"]], model[["columns"]])
  is_named <- is.character(groups) && length(groups) == 1 && groups %in% columns
  as.character(if (identical(model[["groups"]], NA) && is_named) groups else columns)
}

# Whether the fit has seen each row's group. `columns` is from `new_group_columns`.
is_known_group <- function(model, rows, columns) {
  groupings <- if (identical(model$groups, NA)) lapply(columns, as.name) else list(model$groups)
  training <- reading_of(model)$frame
  rows <- with_group_columns(model, rows)
  rows <- take_columns(rows, unique(unlist(lapply(groupings, all.vars))))
  is_labelled <- stats::complete.cases(rows)
  rows <- conform(rows[is_labelled, , drop = FALSE], model$prototypes, open = names(rows))
  rows <- with_group_types(rows, groupings, training)
  is_seen <- function(grouping) !is.na(first_training_row(grouping, rows, training))
  replace(is_labelled, is_labelled, Reduce(`&`, lapply(groupings, is_seen)))
}

# Whether every label in `columns` is one that the `training` rows lack.
are_all_new <- function(rows, columns, training) {
  is_new <- function(name) name %in% names(training) && !any(rows[[name]] %in% training[[name]])
  all(vapply(columns, is_new, TRUE))
}

# The rows with a label in each of `columns` that no fit has seen, in the type of its prototype.
in_new_groups <- function(rows, columns, prototypes) {
  for (name in columns) {
    prototype <- prototypes[[name]]
    label <- if (is.numeric(unclass(prototype)) && !is.factor(prototype)) {
      `attributes<-`(-.Machine$integer.max, attributes(unname(prototype)))
    } else {
      "(new group)"
    }
    rows[[name]] <- rep(label, nrow(rows))
  }
  rows
}

# Rows that lack a grouping's column are from a new group.
with_group_columns <- function(model, rows) {
  absent <- setdiff(intersect(model[["groupings"]], model[["columns"]]), names(rows))
  in_new_groups(rows, absent, model[["prototypes"]])
}

# The rows with each number that labels a group in its training type, since the packages match
# groups as text, where 100000 and 100000L differ.
with_group_types <- function(rows, groupings, training) {
  for (name in intersect(unlist(lapply(groupings, all.vars)), names(training))) {
    is_whole <- is.numeric(rows[[name]]) && all(rows[[name]] %% 1 == 0)
    if (is_whole && is.numeric(training[[name]])) {
      storage.mode(rows[[name]]) <- typeof(training[[name]])
    }
  }
  rows
}
