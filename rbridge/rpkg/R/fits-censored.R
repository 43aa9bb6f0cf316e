# Censored outcomes, which cannot be calibrated on.

check_uncensored <- function(fit) {
  left <- or_null(stats::formula(fit)[[2]])
  is_censored <- inherits(fit, c("survreg", "coxph", "survfit", "flexsurvreg", "crq", "crqs")) ||
    "Surv" %in% all.names(left) ||
    inherits(or_null(kept_frame(fit)[[1]]), "Surv") ||
    inherits(or_null(fit[["y"]]), "Surv") ||
    identical(or_null(fit[["treetype"]]), "Survival") ||
    identical(or_null(fit[["spec"]][["mode"]]), "censored regression") ||
    isTRUE(grepl("^(Cox PH|cnorm|clog|cpois|bcg)", or_null(fit[["family"]][["family"]])))
  if (is_censored) refuse_censored("The fit is a model of a censored outcome")
}

refuse_censored <- function(what) {
  refuse(
    what, ", and censored outcomes are not supported. Do not pass the times alone, through a ",
    "function or a column, and do not drop the censored rows: either biases every forecast."
  )
}
