"""A regular package, so that no installed one of the same name hides it from a worker process."""
