PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: docs demo test lint bounds oldest slow package bench tables accuracy

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# On several threads, uWSGI's build changes its environment while it starts gcc, and at times fails.
$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	CPUCOUNT=1 $(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

demo: $(VENV)/.installed-demo
	$(BIN)/python examples/demo.py

# Many tests wait for a server or a browser, so three keep two cores busy.
test: $(VENV)/.installed-test
	$(BIN)/python -m pytest --numprocesses 3 --dist loadfile

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/.installed-docs
	NO_MKDOCS_2_WARNING=1 PATH=$(abspath $(BIN)):$$PATH mkdocs build

# Numba's cache does not record this setting, so the checked kernels need a cache of their own.
bounds: $(VENV)/.installed-test
	NUMBA_BOUNDSCHECK=1 NUMBA_OPT=1 NUMBA_CACHE_DIR=$(abspath build/bounds-cache) \
		$(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(TESTS)

# The main jobs, on the lowest version of each dependency that the extras allow. PyPI has that torch
# only with several GB of CUDA, so it comes from conda-forge. They count in NumPy, as a new process
# does; `package` has the oldest Numba.
OLDEST = $(abspath build/oldest)
$(OLDEST)/.installed: pyproject.toml
	micromamba create -y -q -p $(OLDEST) --override-channels -c conda-forge python=3.11 pip \
		"pytorch=$$($(PYTHON) .ci/oldest.py | grep -o '\btorch==[0-9.]*' | cut -d= -f3)=cpu_generic*" \
		numpy=2.0.0
	$(OLDEST)/bin/python -m pip install --quiet $$($(PYTHON) .ci/oldest.py) polars==1.33.0 \
		distributed hypothesis model-diagnostics pytest selenium --editable .
	touch $@

oldest: $(OLDEST)/.installed
	STREAMMETRICS_TEST_IN_NUMPY=1 KERAS_BACKEND=torch PATH=$(OLDEST)/bin:$$PATH \
		python -m pytest -p no:cacheprovider --basetemp $(OLDEST)/tmp -k "not own_tests" \
		tests/test_cli.py tests/test_evaluate.py tests/test_plots.py tests/test_sklearn.py \
		tests/test_serve.py::test_head_has_the_headers_of_get_and_no_body \
		tests/test_clusters.py::test_evaluate_gives_what_it_does_in_one_process \
		'tests/test_keras.py::test_fit_evaluate_and_save[torch]' 'tests/test_torch.py::test_two_ranks[gloo]'

slow: $(VENV)/.installed-test
	$(BIN)/python -m pytest --numprocesses 2 -m slow

package: $(VENV)/.installed-test
	$(BIN)/python -m pytest --numprocesses 2 -m package tests/test_package.py

bench: $(VENV)/.installed-bench
	mkdir -p build
	$(BIN)/python -m pytest benchmarks --benchmark-autosave --benchmark-json build/benchmarks.json \
		--benchmark-columns min,median,rounds --benchmark-name short $(ONLY)

tables: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.tables build/benchmarks.json

accuracy: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.accuracy
	$(BIN)/python -m benchmarks.intervals
	$(BIN)/python -m benchmarks.slices
	$(BIN)/python -m benchmarks.detector
