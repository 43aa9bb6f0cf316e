# Diagnose several responses: each by its usual call, and then their joint coverage.

#' @export
diagnose.recalibrated_jointly <- function(object, newdata = NULL, level = 0.95, clusters = NULL,
                                          time = NULL, ..., report = NULL, unit = "",
                                          new_data = NULL) {
  rows <- rows_given(newdata, new_data)
  arguments <- c(list(level = level, clusters = clusters, time = time), named_once(list(...)))
  diagnose_all <- function(collector) {
    run <- function(name, part, rows, own) {
      do.call(diagnose, c(list(part, rows, report = collector(name)), own))
    }
    for_each_part(object, run, rows, arguments)
  }
  # Without new rows it is the models as they are that are judged.
  joint_diagnosis(diagnose_all, if (!is.null(rows)) python_coupling(object), report, unit)
}

#' @export
summary.recalibrated_jointly <- function(object, newdata = NULL, ...) diagnose(object, newdata, ...)

diagnose_fits <- function(fit, rows, response, arguments, report, unit) {
  each <- by_response(fit, rows, response, arguments)
  diagnose_all <- function(collector) {
    run <- function(name) each$call(diagnose, name, report = collector(name))
    sapply(names(each$fits), run, simplify = FALSE)
  }
  joint_diagnosis(diagnose_all, NULL, report, unit)
}

# `diagnose_all(collector)` diagnoses each response, with `collector(name)` as its `report`. That
# collects the diagnosis's Python handle, and the mask of the rows that it judged.
joint_diagnosis <- function(diagnose_all, coupling, report, unit) {
  page <- report_page(report, "", unit)
  found <- new.env(parent = emptyenv())
  collector <- function(name) {
    structure(class = "collector", function(handle, kept) {
      assign(name, list(handle = handle, kept = kept), envir = found)
    })
  }
  parts <- diagnose_all(collector)
  each <- mget(names(parts), found)
  kept <- do.call(cbind, lapply(each, function(part) part$kept))
  handles <- lapply(each, function(part) part$handle)
  joint <- in_python("diagnose_jointly", handles, kept, coupling, page)
  structure(class = "summary.recalibrated_jointly", list(
    title = parts[[1]]$title,
    calibrated = joint$calibrated %||% NA,
    verdict = joint$verdict,
    coverage = from_table(joint$coverage),
    findings = from_table(joint$findings),
    responses = parts
  ))
}

#' @export
print.summary.recalibrated_jointly <- function(x, ...) print.summary.recalibrated(x, ...)
