# Models of one series, from stats, forecast and fable. They forecast steps, not rows.

#' @export
read_fit.ets <- function(fit) {
  refuse(
    "This model forecasts the steps after its own series, not rows. Make a table of its past ",
    "forecasts, with forecast::tsCV() or fable's stretch_tsibble(), and name their column: ",
    'recalibrate("forecast", table, response = "y", time = "time", cutoff = "cutoff").'
  )
}

#' @export
read_fit.Arima <- read_fit.ets

#' @export
read_fit.HoltWinters <- read_fit.ets

#' @export
read_fit.bats <- read_fit.ets

#' @export
read_fit.forecast <- read_fit.ets

#' @export
read_fit.mdl_df <- read_fit.ets
