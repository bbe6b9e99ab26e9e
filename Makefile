# Every target sets up .venv by itself. On Windows, use the pip commands in the README.
# The tests need ONNX Runtime, which has no build for the newest Python yet.
VERSION := $(shell cat .python-version)
PYTHON ?= $(if $(shell command -v python$(VERSION)),python$(VERSION),python3)
NEWEST_VERSION := 3.15
BIN := .venv/bin

.PHONY: demo test lint onboard-check lowest-check newest-check lock

demo: .venv/installed
	$(BIN)/rotorear demo

# The tests' networks are tiny, so cores are better spent on processes than on threads.
test: .venv/dev-installed
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

lowest-check: .venv/dev-installed
	bash .ci/check-install $(BIN)/uv lowest-direct $(VERSION) classify export

newest-check: .venv/dev-installed
	bash .ci/check-install $(BIN)/uv highest $(NEWEST_VERSION) classify

# It keeps the pinned versions that still fit. To move them on: make lock UPGRADE=--upgrade
lock: .venv/dev-installed
	$(BIN)/uv pip compile --quiet --universal --python-version $(VERSION) --all-extras --no-annotate \
		--custom-compile-command "make lock" $(UPGRADE) pyproject.toml -o constraints.txt

onboard-check: .venv/dev-installed
	bash .ci/check-onboard $(BIN)/python

.venv/installed: pyproject.toml requirements.txt constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -c constraints.txt -e .
	touch $@

.venv/dev-installed: .venv/installed
	$(BIN)/python -m pip install -c constraints.txt -e ".[dev]"
	touch $@
