PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: setup demo test lint bench

setup: .venv/.complete

demo: .venv/.product
	$(BIN)/opboard demo $(ARGS)

test: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	set -e; for benchmark in benchmarks/bench_*.py; do $(BIN)/python -m benchmarks.$$(basename $$benchmark .py); done

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# The demo waits only for what it needs.
.venv/.product: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[server,worker]"
	touch $@

.venv/.complete: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[server,worker,postgres,ray,dev]"
	touch .venv/.product $@
