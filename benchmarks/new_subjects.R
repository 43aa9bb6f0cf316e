# Mixed models recalibrated on their own rows, and scored on new subjects, printed as Markdown.
#
#     Rscript benchmarks/new_subjects.R [--quick]
#
# Each subject is held out once, in one of six folds. The model is fitted to all the rows of the
# other subjects, and `recalibrate(fit)` is compared with that same fit. The standard errors are
# over subjects.

library(quantrecal)

studies <- list(
  sleepstudy = list(
    rows = lme4::sleepstudy, y = "Reaction", subject = "Subject",
    fit = function(rows) lme4::lmer(Reaction ~ Days + (Days | Subject), rows)
  ),
  Orthodont = list(
    rows = nlme::Orthodont, y = "distance", subject = "Subject",
    fit = function(rows) lme4::lmer(distance ~ age + Sex + (1 | Subject), rows)
  ),
  ChickWeight = list(
    rows = ChickWeight, y = "weight", subject = "Chick",
    fit = function(rows) lme4::lmer(weight ~ Time * Diet + (1 | Chick), rows)
  ),
  `ChickWeight, random slopes` = list(
    rows = ChickWeight, y = "weight", subject = "Chick",
    fit = function(rows) lme4::lmer(weight ~ Time * Diet + (Time | Chick), rows)
  ),
  epil = list(
    rows = MASS::epil, y = "y", subject = "subject",
    fit = function(rows) lme4::glmer(y ~ lbase * trt + lage + V4 + (1 | subject), rows, poisson)
  )
)
folds <- 6
is_quick <- "--quick" %in% commandArgs(TRUE)

score_fold <- function(study, rows, is_new) {
  fit <- suppressMessages(suppressWarnings(study$fit(rows[!is_new, ])))
  new <- rows[is_new, ]
  y <- new[[study$y]]
  scores <- function(model) {
    dist <- predict_dist(model, new)
    data.frame(crps = crps(y, dist), is = interval_score(y, dist), covered = coverage(y, dist))
  }
  data.frame(subject = new[[study$subject]], fit = scores(fit), rec = scores(recalibrate(fit)))
}

# The ratio of two mean scores, with its standard error.
ratio <- function(after, before, subject) {
  value <- sum(after) / sum(before)
  totals <- tapply(after - value * before, factor(subject), sum)
  sprintf("%.3f ± %.3f", value, sd(totals) * sqrt(length(totals)) / sum(before))
}

cat("| study | subjects | CRPS | IS | coverage | the fit's own |\n|---|---|---|---|---|---|\n")
for (name in if (is_quick) names(studies)[1] else names(studies)) {
  study <- studies[[name]]
  rows <- as.data.frame(study$rows)
  subject <- match(rows[[study$subject]], unique(rows[[study$subject]]))
  held_out <- lapply(if (is_quick) 0 else seq_len(folds) - 1, function(k) subject %% folds == k)
  found <- do.call(rbind, lapply(held_out, score_fold, study = study, rows = rows))
  cells <- with(found, c(
    name, length(unique(subject)), ratio(rec.crps, fit.crps, subject), ratio(rec.is, fit.is, subject),
    sprintf("%.3f", c(mean(rec.covered), mean(fit.covered)))
  ))
  cat("|", paste(cells, collapse = " | "), "|\n")
}
