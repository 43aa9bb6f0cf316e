# The recalibration in an R object: values that saveRDS() keeps, and a cached Python handle.

new_recalibration <- function(handle) {
  c(in_python("save", handle), list(cache = new_cache(handle)))
}

# The handle, which after readRDS is made from the saved values and the updates since.
python_recalibration <- function(recalibration) {
  replay <- function(handle, observed) take_in(handle, observed)$recalibration
  cached(recalibration$cache, Reduce(replay, recalibration$updates, init = in_python(
    "load", recalibration$bytes, recalibration$bounds, recalibration$description,
    as.list(recalibration$labels)
  )))
}

# The recalibration after the outcomes of `observed`, a base distribution that holds them.
updated_recalibration <- function(recalibration, observed) {
  # Saving costs more than a small update does, so up to this many updates are stored as rows and
  # replayed after readRDS(). A refit is always saved, since a later version might fit differently.
  most_updates <- 50
  result <- take_in(python_recalibration(recalibration), observed)
  if (result$has_learned || length(recalibration$updates) >= most_updates) {
    return(new_recalibration(result$recalibration))
  }
  recalibration$updates <- c(recalibration$updates, list(observed))
  recalibration$cache <- new_cache(result$recalibration)
  recalibration
}

take_in <- function(handle, observed) {
  on_rows("update", handle, observed, as.array(observed$outcomes))
}

# Runs a task of the recalibration `handle` on the complete rows of the base distribution `dist`.
on_rows <- function(task, handle, dist, ..., labels = dist$labels) {
  in_python(
    task, handle, to_base(dist), to_covariates(dist$covariates), to_labels(labels), ...,
    row_names = kept_names(dist$complete)
  )
}
