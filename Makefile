PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: docs demo test lint bounds slow package bench accuracy

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

demo: $(VENV)/.installed-demo
	$(BIN)/python examples/demo.py

test: $(VENV)/.installed-test
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/.installed-docs
	NO_MKDOCS_2_WARNING=1 PATH=$(abspath $(BIN)):$$PATH mkdocs build

# Numba's cache does not record this setting, so the checked kernels need a cache of their own.
bounds: $(VENV)/.installed-test
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(abspath build/bounds-cache) \
		$(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(TESTS)

slow: $(VENV)/.installed-test
	$(BIN)/python -m pytest --numprocesses 2 -m slow

package: $(VENV)/.installed-test
	$(BIN)/python -m pytest --numprocesses 2 -m package tests/test_package.py

bench: $(VENV)/.installed-bench
	$(BIN)/python -m pytest benchmarks $(ONLY)

accuracy: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.accuracy
	$(BIN)/python -m benchmarks.intervals
	$(BIN)/python -m benchmarks.slices
