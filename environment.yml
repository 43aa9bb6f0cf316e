# Python, R and the compiled frameworks that the tests use. `make test` builds this
# and then installs the package and its `dev` extra into it with pip.
name: quantrecal
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - rpy2
  - r-base=4.5
  - r-betareg
  - r-distributional
  - r-dplyr
  - r-fable
  - r-flexsurv
  - r-future
  - r-generics
  - r-ggplot2
  - r-glmmtmb
  - r-haven
  - r-knitr
  - r-lintr
  - r-lme4
  - r-mass
  - r-matrix
  - r-mgcv
  - r-nlme
  - r-parsnip
  - r-pscl
  - r-quantreg
  - r-ranger
  - r-recipes
  - r-reformulas
  - r-reticulate
  - r-rmarkdown
  - r-roxygen2
  - r-testthat
  - r-tibble
  - r-workflows
  # Plain pytorch-cpu switches BLAS to MKL, which breaks rpy2's compiled mode.
  - pytorch=*=cpu_generic*
  - libblas=*=*openblas
  - libopenblas=*=openmp*
