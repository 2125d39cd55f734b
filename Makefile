PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint bench

run: .venv/run.stamp  ## Serve examples/ to anyone on this machine. Pass options in ARGS.
	$(BIN)/skillgrove serve examples --public $(ARGS)

test: .venv/dev.stamp
	$(BIN)/pytest -q -n auto $(ARGS)
	$(if $(ARGS),,$(BIN)/pytest -q -n auto --store postgresql)

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev.stamp  ## Measure Skillgrove beside its peers. ARGS=--help lists the options.
	$(BIN)/python benchmarks/run.py $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/run.stamp: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/dev.stamp: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@ .venv/run.stamp
