PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

.PHONY: demo test test-all test-install test-lowest lint docs bench

demo: $(VENV)/installed
	$(BIN)/python examples/sp500_forecast.py

test: lint
	$(PYTEST) -m "not slow"

test-all: test docs
	$(PYTEST) -m slow

test-install: $(VENV)/installed
	PATH="$(abspath $(BIN)):$$PATH" .ci/install

test-lowest: $(VENV)/installed
	$(BIN)/uv venv --quiet --clear --python python3.11 .venv-lowest
	$(BIN)/uv pip compile --quiet --python .venv-lowest --resolution lowest-direct pyproject.toml \
		| $(BIN)/uv pip install --quiet --python .venv-lowest --constraints - --editable ".[test]"
	$(subst $(BIN),.venv-lowest/bin,$(PYTEST)) -m "not slow"

docs: $(VENV)/installed
	$(BIN)/sphinx-build --quiet --fail-on-warning docs docs/_build

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/installed
	$(BIN)/pip install --quiet nutpie
	$(BIN)/python -m benchmarks

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[test]"
	touch $@
