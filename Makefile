PYTHON ?= python3
PYTHON310 ?= python3.10
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: setup demo test lint bench

setup: .venv/.complete .venv/.paddle-lite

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
	$(INSTALL) ".[server,worker,postgres,ray,onnxruntime,paddle,dev]"
	touch .venv/.product $@

# Paddle-Lite's wheel is for Python 3.10 on x86 Linux. Where that is missing, all else works without it.
.venv/.paddle-lite: | $(BIN)/pip
	(PYENV_VERSION=3.10 $(PYTHON310) -m venv .venv/paddle-lite \
	  && .venv/paddle-lite/bin/pip install --quiet paddlelite==2.13rc0 numpy==1.26.4 && touch $@) \
	  || echo "paddle-lite is left out: it needs Python 3.10 (set PYTHON310) on x86 Linux"
