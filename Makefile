PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# Where Box2D has no wheel. Everything else works without it, so a failure stops nothing.
COMPILE_BOX2D := { echo "Compiling Box2D, which has no wheel for this Python." \
	&& $(PIP) setuptools swig wheel \
	&& PATH="$(CURDIR)/$(BIN):$$PATH" $(PIP) --no-build-isolation box2d-py==2.3.8 >.venv/box2d.log 2>&1; } \
	|| echo "Box2D did not compile (.venv/box2d.log), so its tasks are left out. See docs/environments.md."

.PHONY: run test test-slow test-install test-metaworld lint bench setup

## Start the dashboard. Options go in ARGS: make run ARGS="--root ~/runs"
run: .venv/run.stamp
	$(BIN)/rollscope serve --open $(ARGS)

## The tests start hundreds of processes, and each would compile the sources where Python keeps no bytecode.
## There is a process more than CI has cores, since the browser tests spend much of their time waiting.
## Sorted by their number of tests, the slowest files would start last.
test: .venv/test.stamp
	$(BIN)/python -m compileall -q engine dashboard
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder -m "not slow" $(ARGS)

test-slow: .venv/test.stamp .venv-metaworld/test.stamp
	$(BIN)/pytest -m slow $(ARGS)
	$(BIN)/pytest tests/install -m slow
	PYTHONPATH=engine .venv-metaworld/bin/python -m pytest tests/metaworld -m slow

## Builds the wheel, installs it in a clean environment outside the checkout, and runs the command from there.
## Also resolves the requirements for every supported Python. To install on another: ROLLSCOPE_TEST_PYTHON=python3.14
test-install: .venv/test.stamp
	$(BIN)/pytest tests/install -m "not slow" $(ARGS)

## Meta-World needs an older mujoco than everything else, so it is tested in an environment of its own.
test-metaworld: .venv-metaworld/test.stamp
	PYTHONPATH=engine .venv-metaworld/bin/python -m pytest tests/metaworld -m "not slow"

lint: .venv/test.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/bench.stamp
	$(BIN)/python -m benchmarks $(ARGS)

setup: .venv/bench.stamp

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))' \
		|| { echo "Rollscope needs Python 3.11 to 3.14. Name one: make run PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv .venv

# From Python 3.13 on, requirements.txt leaves dm_control out; pyproject.toml says why.
.venv/run.stamp: requirements.txt pyproject.toml | $(BIN)/python
	@echo "Installing into .venv; the first time takes a few minutes."
	$(PIP) $$(grep '^torch==' requirements.txt)
	$(PIP) --requirement requirements.txt
	$(PIP) --no-deps --editable . $$(grep -o '^dm_control==[0-9.]*' requirements.txt)
	@$(BIN)/python -m pip list 2>/dev/null | grep -qi '^box2d' || $(COMPILE_BOX2D)
	touch $@

.venv/test.stamp: requirements-test.txt .venv/run.stamp
	$(PIP) --requirement requirements-test.txt
	touch $@

.venv/bench.stamp: benchmarks/requirements.txt .venv/test.stamp
	$(PIP) --requirement benchmarks/requirements.txt
	touch $@

.venv-metaworld/test.stamp: | .venv/test.stamp
	$(BIN)/python -m venv --without-pip .venv-metaworld
	$(BIN)/uv pip install --quiet --python .venv-metaworld metaworld==3.1.2 pytest==9.2.0 pytest-timeout==2.4.0
	touch $@
