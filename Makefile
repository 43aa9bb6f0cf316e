# `make demo` needs only Python 3.11 or newer. `make test` also uses micromamba, mamba or conda
# where there is one, for R and torch.
PYTHON ?= python3
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool) 2>/dev/null)))

NO_R_OR_TORCH := --ignore=tests/r --ignore=tests/adapters/networks/test_torch.py \
	--ignore=tests/distributions/foreign/test_frameworks.py --ignore=quantrecal/neighbors/cuda.py \
	--ignore=tests/adapters/libraries/test_skorch.py

ifeq ($(CONDA),)
ENV := .venv-dev
LEFT_OUT := $(NO_R_OR_TORCH) -m "not torch"
else
ENV := .env
endif
CHROMIUM := $(firstword $(foreach tool,chromium chromium-browser google-chrome,$(shell command -v $(tool))))
ifeq ($(CHROMIUM),)
LEFT_OUT += --ignore=tests/plots/test_browser.py
endif
IN_ENV := PATH="$(CURDIR)/$(ENV)/bin:$$PATH"
UV := .venv-uv/bin/uv

.PHONY: demo test lint test-python test-r test-tensorflow test-oldest benchmarks vignettes \
	vignettes-quick clean

demo: .venv-plot/ready
	.venv-plot/bin/python -m quantrecal.demo

test: lint test-r test-python

lint: $(ENV)/ready
	$(ENV)/bin/ruff check .
	$(ENV)/bin/ruff format --check .
	$(ENV)/bin/mypy
	$(ENV)/bin/lint-imports

test-python: $(ENV)/ready
	$(IN_ENV) OMP_NUM_THREADS=1 pytest -q -n auto --dist loadfile --ignore=tests/tensorflow $(LEFT_OUT)
ifeq ($(CONDA),)
	@echo "No micromamba, mamba or conda was found, so these tests were left out:"
	@echo "the R bridge (tests/r), the R package, and those that need torch."
endif
ifeq ($(CHROMIUM),)
	@echo "No Chromium was found, so the test of the report in a browser was left out."
endif

test-r: $(ENV)/ready
ifneq ($(CONDA),)
	$(IN_ENV) RETICULATE_PYTHON="$(CURDIR)/$(ENV)/bin/python" Rscript rbridge/check.R
endif

test-tensorflow: .venv-tensorflow/ready
	.venv-tensorflow/bin/pip install -q pytest hypothesis
	.venv-tensorflow/bin/pytest -q tests/tensorflow

# Old releases warn about each other, so warnings are not errors here.
test-oldest: .venv-oldest/ready
	OMP_NUM_THREADS=1 .venv-oldest/bin/pytest -q -n auto --dist loadfile -W default --disable-warnings \
		--ignore=tests/tensorflow $(NO_R_OR_TORCH) -m "not torch and not recent"

# Timings come from a plain pip environment, which is what most users have. R's need R.
benchmarks: .venv-bench/ready $(ENV)/ready
	.venv-bench/bin/python benchmarks/speed.py
	$(if $(CONDA),$(IN_ENV) python benchmarks/from_r.py)

SPHINX = $(IN_ENV) TQDM_DISABLE=1 QUANTRECAL_TENSORFLOW_PYTHON="$(abspath $(TENSORFLOW_ENV))/bin/python" \
	sphinx-build -q --fail-on-warning -c docs . build/site
TENSORFLOW_ENV := .venv-tensorflow

# Sphinx runs the Python vignettes. Its second pass reads only the gallery of their results.
vignettes: $(ENV)/docs-ready $(TENSORFLOW_ENV)/ready
	rm -rf build/site build/r
	mkdir -p build/r/library
	$(IN_ENV) R CMD INSTALL --no-docs -l build/r/library rbridge/rpkg
	$(IN_ENV) R_LIBS="$(CURDIR)/build/r/library" RETICULATE_PYTHON="$(abspath $(ENV))/bin/python" \
		Rscript vignettes/knit.R
	$(SPHINX)
	$(ENV)/bin/python vignettes/gallery.py
	$(SPHINX)
	@echo "Open build/site/docs/index.html"

vignettes-quick:
	QUANTRECAL_QUICK=1 $(MAKE) vignettes

$(ENV)/docs-ready: $(ENV)/ready
	$(if $(CONDA),,$(error The vignettes need micromamba, mamba or conda, for R and torch))
	$(IN_ENV) pip install -q -e ".[docs]"
	touch $@

clean:
	rm -rf .env .venv-* build

.env/ready: environment.yml pyproject.toml
	rm -rf .env
	$(CONDA) env create -q -y -p "$(CURDIR)/.env" -f environment.yml
	$(IN_ENV) pip install -q -e ".[dev]"
	touch $@

# Each dependency at its floor in pyproject.toml, on the oldest Python. The four capped packages'
# later releases fail or warn beside those floors.
.venv-oldest/ready: pyproject.toml .venv-uv/ready
	rm -rf .venv-oldest
	$(UV) venv -q --python 3.11 .venv-oldest
	$(UV) pip compile -q pyproject.toml --extra plot --extra dask --no-deps --only-binary :all: \
		--resolution lowest-direct --python .venv-oldest/bin/python -o .venv-oldest/floors.txt
	$(UV) pip install -q --python .venv-oldest/bin/python -c .venv-oldest/floors.txt \
		-e ".[dev]" "pyarrow<22" "polars<2" "pyparsing<3.3" "pillow<11.3"
	touch $@

.venv-uv/ready:
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/pip install -q uv
	touch $@

# A virtual environment with the extra that it is named after.
.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/pip install -q -e ".[$*]"
	touch $@
