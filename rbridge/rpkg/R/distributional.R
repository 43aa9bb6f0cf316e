# Vectors of distributions from the package distributional, as fable and ggdist use them.

# From the parameters of each of its families to ours.
distributional_families <- list(
  normal = function(p) distribution("normal", mean = p$mu, sd = p$sigma),
  student_t = function(p) {
    if (!is.null(p$ncp)) refuse("A noncentral t distribution cannot be read.")
    distribution("student_t", loc = p$mu, scale = p$sigma, df = p$df)
  },
  lognormal = function(p) distribution("lognormal", meanlog = p$mu, sdlog = p$sigma),
  gamma = function(p) distribution("gamma", mean = p$shape / p$rate, shape = p$shape),
  exponential = function(p) distribution("gamma", mean = 1 / p$rate, shape = 1),
  inverse_gaussian = function(p) distribution("inverse_gaussian", mean = p$m, dispersion = 1 / p$s),
  beta = function(p) {
    precision <- p$shape1 + p$shape2
    distribution("beta", mean = p$shape1 / precision, precision = precision)
  },
  poisson = function(p) distribution("poisson", mean = p$l),
  negbin = function(p) distribution("negative_binomial", mean = p$n * (1 - p$p) / p$p, size = p$n),
  geometric = function(p) distribution("negative_binomial", mean = (1 - p$p) / p$p, size = 1),
  binomial = function(p) distribution("binomial", trials = p$n, prob = p$p),
  bernoulli = function(p) distribution("binomial", trials = 1, prob = p$p),
  sample = function(p) {
    if (length(unique(lengths(p$x))) > 1) refuse("Every row needs the same number of draws.")
    distribution("empirical", samples = do.call(rbind, p$x))
  }
)

from_distributional <- function(x) {
  loadNamespace("distributional")
  known <- which(!is.na(x))
  rows <- split(known, stats::family(x[known]))
  sources <- Map(function(family, own) read_distributional(family, x[own]), names(rows), rows)
  source <- row <- stats::setNames(rep(NA_integer_, length(x)), names(x))
  source[unlist(rows)] <- rep(seq_along(rows), lengths(rows))
  row[unlist(rows)] <- sequence(lengths(rows))
  pick(unname(sources), source, row)
}

read_distributional <- function(family, x) {
  read <- distributional_families[[family]]
  if (!is.null(read)) {
    return(read(distributional::parameters(x)))
  }
  quantiles <- function(probs) {
    do.call(cbind, lapply(probs, function(p) as.numeric(stats::quantile(x, p))))
  }
  # Any other is known by its quantiles, at normal scores an eighth apart.
  probs <- stats::pnorm(seq(-4.5, 4.5, by = 1 / 8))
  values <- quantiles(probs)
  if (isTRUE(all(values %% 1 == 0))) {
    # Whole draws make a count, and these fix each of its probabilities to 1 in 500.
    return(distribution("empirical", samples = quantiles(1:499 / 500)))
  }
  distribution("quantile_grid", probs = probs, values = values)
}
