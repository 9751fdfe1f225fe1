PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: help setup run test test-slow test-real test-all lint format

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "%-10s %s\n", $$1, $$2}' Makefile

setup: $(READY) ## Install the package and its tools into .venv

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

run: $(READY) ## Caption sample photos, or PHOTOS=folder, with the starter model
	$(if $(PHOTOS),$(BIN)/neighbourcap caption "$(PHOTOS)",$(BIN)/python examples/samples.py)

test: $(READY) ## Run the tests, which need no data and no network
	$(PYTEST)

test-slow: $(READY) ## Run the paper-sized recipes, and install the wheel
	$(PYTEST) -m 'slow and not real_data'

test-real: $(READY) ## Run the tests on the photos in ../shared/data; downloads backbones
	$(PYTEST) -m real_data

test-all: $(READY) ## Run all three in one go; without ../shared/data, the first two
	$(BIN)/python -m compileall -q src
	$(PYTEST) --durations 15 -m '$(if $(wildcard ../shared/data),,not real_data)'

lint: $(READY) ## Run Ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY) ## Format the code
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
