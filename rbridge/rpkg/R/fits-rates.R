# A family of counts that was fitted to rates, such as claims / exposure with weights = exposure.

# A Tweedie distribution of this power is close to a scaled Poisson, but has a smooth density.
near_poisson_power <- 1.2

# NULL if the response is a count. Otherwise "counts" if the training responses times their weights
# are whole numbers, and "amounts" if they are not, as for a quasi-Poisson model of money.
kind_of_rate <- function(reading) {
  y <- reading[["frame"]][[1]]
  is_count_family <- isTRUE(reading[["family"]] %in% c("poisson", "negative_binomial"))
  if (!is_count_family || !is.numeric(y) || are_whole(y)) {
    return(NULL)
  }
  if (are_whole(y * (reading$frame[["(weights)"]] %||% 1))) "counts" else "amounts"
}

are_whole <- function(values) all(abs(values - round(values)) <= 1e-6 * abs(values))

# The reading in which a row with weight w is the average of w rows with weight 1.
as_rate_reading <- function(reading, kind) {
  per_unit <- reading$forecast
  reading$weighting <- "variance"
  reading$is_rate <- TRUE
  reading$forecast <- function(rows, inputs) {
    weights <- inputs$var_weights %||% 1
    forecast <- per_unit(rows, inputs[names(inputs) != "var_weights"])
    mean <- forecast$params$mean
    forecast$fitted <- forecast$fitted %||% mean
    if (kind == "counts") {
      totals <- intersect(c("mean", "size"), names(forecast$params))
      forecast$params[totals] <- lapply(forecast$params[totals], `*`, weights)
      forecast$params$exposure <- weights
      return(forecast)
    }
    dispersion <- variance_of(forecast) / (weights * mean^near_poisson_power)
    forecast$family <- "tweedie"
    forecast$params$size <- NULL
    forecast$params[c("dispersion", "power")] <- list(dispersion, near_poisson_power)
    forecast
  }
  reading
}
