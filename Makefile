# Every target sets up .venv by itself. On Windows, use the pip commands in the README.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint wheel-check onboard-check

demo: .venv/installed
	$(BIN)/rotorear demo

test: .venv/dev-installed
	$(BIN)/python -m pytest

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

wheel-check: .venv/dev-installed
	bash .ci/check-wheel $(BIN)/python

onboard-check: .venv/dev-installed
	bash .ci/check-onboard $(BIN)/python

.venv/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -e .
	touch $@

.venv/dev-installed: .venv/installed
	$(BIN)/python -m pip install -e ".[dev]"
	touch $@
