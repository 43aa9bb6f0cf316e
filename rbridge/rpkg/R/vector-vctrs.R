# vctrs, and so tibble and dplyr, slice and combine a data frame that stands for the vector.

# lintr knows no generics of packages that are only suggested.
# nolint start: object_name_linter, object_length_linter.

#' @exportS3Method vctrs::vec_proxy
vec_proxy.quantrecal_dist <- function(x, ...) {
  picked <- x[]$picked
  list2DF(list(
    cache = caches_of(picked$sources)[picked$source],
    row = picked$row,
    source = picked$sources[picked$source],
    name = names(x) %||% rep(NA_character_, length(x))
  ))
}

#' @exportS3Method vctrs::vec_restore
vec_restore.quantrecal_dist <- function(x, to, ...) {
  source <- as.vector(vctrs::vec_group_id(x$cache))
  names <- if (!all(is.na(x$name))) x$name
  pick(x$source[!duplicated(source)], source, stats::setNames(x$row, names))
}

#' @exportS3Method vctrs::vec_proxy_equal
vec_proxy_equal.quantrecal_dist <- function(x, ...) vctrs::vec_proxy(x)[c("cache", "row")]

#' @exportS3Method vctrs::vec_ptype2
vec_ptype2.quantrecal_dist.quantrecal_dist <- function(x, y, ...) x[0]

#' @exportS3Method vctrs::vec_cast
vec_cast.quantrecal_dist.quantrecal_dist <- function(x, to, ...) x

#' @exportS3Method vctrs::vec_ptype_abbr
vec_ptype_abbr.quantrecal_dist <- function(x, ...) "dist"

# nolint end
