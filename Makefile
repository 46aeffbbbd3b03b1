# Needs only Python 3.11 or newer and make. `make test PYTHON=python3.12` chooses the Python.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: help install demo test test-slow lint

help:
	@echo "make demo       train on generated scenes and write pictures"
	@echo "make test       the quick tests"
	@echo "make test-slow  training on real data (set KDET_DATA) and other long checks"
	@echo "make lint       ruff, mypy and the import rules"
	@echo "make install    only create $(VENV), as each of the above does when needed"

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("kdet needs Python 3.11 or newer. Name one, as in: make PYTHON=python3.12")'
	$(BIN)/python -m pip --version >/dev/null 2>&1 || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --disable-pip-version-check --editable ".[dev]"
	touch $@

demo: $(INSTALLED)
	$(BIN)/kdet demo

test: $(INSTALLED)
	$(BIN)/python -m pytest -m "not slow and not peer"

test-slow: $(INSTALLED)
	$(BIN)/python -m pytest -m "slow and not peer"

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src
	$(BIN)/lint-imports
