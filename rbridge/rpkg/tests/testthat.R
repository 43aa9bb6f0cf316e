library(testthat)
library(quantrecal)

test_check("quantrecal")
