# Each target sets up what it needs in .venv. PYTHON must be 3.15 or newer.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-lowest lint bench

demo: .venv/.core
	$(BIN)/python examples/demo.py
	$(BIN)/dmsql run examples/segments.sql

test: lint
	$(BIN)/pytest -n 2 --dist loadgroup $(ARGS)

# The same tests on the oldest libraries that pyproject.toml allows.
test-lowest: | $(BIN)/python
	$(PYTHON) -m venv --clear .venv/lowest
	grep -oE '[a-z-]+>=[0-9a-z.]+' pyproject.toml | sed 's/>=/==/' > .venv/lowest/pins.txt
	.venv/lowest/bin/pip install --quiet --constraint .venv/lowest/pins.txt --editable ".[test]"
	.venv/lowest/bin/pytest -n 2 --dist loadgroup $(ARGS)

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
