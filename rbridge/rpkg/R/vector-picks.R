# Rows picked from other distributions, which is what indexing and combining them gives.

# Each distribution has a cache of its own, which therefore tells them apart.
caches_of <- function(dists) lapply(dists, function(dist) dist$cache)

# As match(caches, caches), which cannot tell environments apart.
first_places <- function(caches) {
  places <- seq_along(caches)
  for (place in which(duplicated(caches))) {
    places[[place]] <- Position(function(cache) identical(cache, caches[[place]]), caches)
  }
  places
}

# The distributions whose i-th is row `row[i]` of `sources[[source[i]]]`, with the names of `row`.
# NA in either gives NA. The sources are kept whole, so that no forecast is made twice.
pick <- function(sources, source, row) {
  source <- first_places(caches_of(sources))[source]
  used <- unique(source[!is.na(source) & !is.na(row)])
  sources <- sources[used]
  source <- match(source, used)

  complete <- stats::setNames(logical(length(row)), names(row))
  for (own in split(seq_along(row), source)) {
    complete[own] <- sources[[source[[own[[1]]]]]]$complete[row[own]] %in% TRUE
  }
  source[!complete] <- NA
  row <- replace(unname(row), !complete, NA)
  new_distribution(list(picked = list(sources = sources, source = source, row = row)), complete)
}

# For each complete row of picked distributions, its `part` among the sources in use, which are
# `parts`, and its `position` among that part's complete rows.
picked_places <- function(dist) {
  source <- dist$picked$source[dist$complete]
  position <- dist$picked$row[dist$complete]
  used <- unique(source)
  parts <- dist$picked$sources[used]
  part <- match(source, used)
  for (own in split(seq_along(part), part)) {
    position[own] <- cumsum(parts[[part[[own[[1]]]]]]$complete)[position[own]]
  }
  list(parts = parts, part = part, position = position)
}

# The `covariates`, `labels` and any `outcomes` of the complete rows. Rows that were picked from
# several sources have none.
known_of_rows <- function(dist) {
  if (is.null(dist$picked)) {
    return(list(covariates = dist$covariates, labels = dist$labels, outcomes = dist$outcomes))
  }
  places <- picked_places(dist)
  if (length(places$parts) == 1) {
    take <- function(known) {
      if (is.data.frame(known)) known[places$position, , drop = FALSE] else known[places$position]
    }
    lapply(known_of_rows(places$parts[[1]]), take)
  }
}
