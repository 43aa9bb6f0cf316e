# Mixed models: the mean and the variance of a row's random effects.
#
# An `effect` is one random term: its `grouping` expression, the `covariance` of one group's
# coefficients, and `design(rows)`, which gives their model matrix. `random_mean` also needs
# `predicted`, the coefficients of each training row's group.

# The mean of each row's random part, to which a new group adds nothing.
random_mean <- function(effects, rows, training) {
  parts <- lapply(effects, function(effect) {
    in_training <- first_training_row(effect$grouping, rows, training)
    rowSums(effect$design(rows) * effect$predicted[in_training, , drop = FALSE], na.rm = TRUE)
  })
  Reduce(`+`, parts)
}

# The variance of each row's random part, given the training rows and the fixed effects.
#
# With b = Lambda u and u ~ N(0, I), the conditional covariance of u is the inverse of
# I + Lambda' Z' W Z Lambda (Bates et al., 2015). `precision` is the diagonal of W. A group that
# training never saw is absent from Z, and so keeps its whole variance.
random_variance <- function(effects, rows, training, precision) {
  is_new <- function(effect) all(is.na(first_training_row(effect$grouping, rows, training)))
  if (all(vapply(effects, is_new, TRUE))) {
    return(new_group_variance(effects, rows, training))
  }
  blocks <- lapply(effects, function(effect) {
    labels <- c(group_labels(effect$grouping, training), group_labels(effect$grouping, rows))
    design <- rbind(scaled_design(effect, training), scaled_design(effect, rows))
    # One block of columns for each group.
    start <- (match(labels, unique(labels)) - 1) * ncol(design)
    Matrix::sparseMatrix(c(row(design)), start + c(col(design)), x = c(design))
  })
  design <- do.call(cbind, blocks)
  seen <- seq_len(nrow(training))
  information <- Matrix::crossprod(design[seen, , drop = FALSE] * sqrt(precision))
  factor <- Matrix::Cholesky(information, LDL = FALSE, Imult = 1)
  permuted <- Matrix::solve(factor, Matrix::t(design[-seen, , drop = FALSE]), system = "P")
  Matrix::colSums(Matrix::solve(factor, permuted, system = "L")^2)
}

# The variance of those of each row's effects whose groups training never saw.
new_group_variance <- function(effects, rows, training) {
  parts <- lapply(effects, function(effect) {
    is_new <- is.na(first_training_row(effect$grouping, rows, training))
    is_new * rowSums(scaled_design(effect, rows)^2)
  })
  Reduce(`+`, parts, 0)
}

# Z Lambda, the design for coefficients that are independent and standard normal.
scaled_design <- function(effect, rows) effect$design(rows) %*% matrix_root(effect$covariance)

# Unlike chol(), this takes the singular covariance of a fit on the boundary.
matrix_root <- function(covariance) {
  parts <- eigen(covariance, symmetric = TRUE)
  parts$vectors %*% diag(sqrt(pmax(parts$values, 0)), nrow(covariance))
}
