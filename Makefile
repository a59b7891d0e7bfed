PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: run test test-install test-metaworld lint bench setup

## Start the dashboard. Options go in ARGS: make run ARGS="--root ~/runs"
run: .venv/run.stamp
	$(BIN)/rollscope serve --open $(ARGS)

test: .venv/test.stamp
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

## Builds the wheel, installs it in a clean environment outside the checkout, and runs the examples from there.
test-install: .venv/test.stamp
	$(BIN)/pytest tests/install $(ARGS)

## Meta-World needs an older mujoco than everything else, so it is tested in an environment of its own.
test-metaworld: .venv-metaworld/test.stamp
	PYTHONPATH=engine .venv-metaworld/bin/python -m pytest tests/metaworld

lint: .venv/test.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/bench.stamp
	$(BIN)/python -m benchmarks $(ARGS)

setup: .venv/bench.stamp

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/run.stamp: requirements.txt pyproject.toml | $(BIN)/python
	@echo "Installing into .venv; the first time takes a few minutes."
	$(PIP) $$(grep '^torch==' requirements.txt)
	$(PIP) --requirement requirements.txt
	$(PIP) --no-deps --editable .
	touch $@

.venv/test.stamp: requirements-test.txt .venv/run.stamp
	$(PIP) --requirement requirements-test.txt
	touch $@

.venv/bench.stamp: benchmarks/requirements.txt .venv/test.stamp
	$(PIP) --requirement benchmarks/requirements.txt
	touch $@

.venv-metaworld/test.stamp:
	$(PYTHON) -m venv .venv-metaworld
	.venv-metaworld/bin/python -m pip install --quiet metaworld==3.1.2 pytest==9.2.0 pytest-timeout==2.4.0
	touch $@
