PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q -n 2
# pip writes bytecode for an ordinary install, but not for an editable one.
BYTECODE := $(BIN)/python -m compileall -q compiler dialects integrations passes runtime tools
# Editors and mypy cannot follow pyproject.toml's package-dir table, so they read a tree of links.
LINKS := $(BIN)/python .ci/link_packages.py

.PHONY: demo test test-all test-browser test-optional test-threads stress fuzz accuracy lint typecheck filecheck reference wheel bench gpu test-gpu bench-gpu clean

demo: .venv/has-core
	$(BIN)/python examples/demo.py

test: lint typecheck filecheck
	$(PYTEST)

test-all: lint typecheck filecheck
	$(PYTEST) --exhaustive

fuzz: .venv/has-test
	PYTHONPATH=tests $(BIN)/python -m support.fuzzing $(ARGS)

accuracy: .venv/has-test
	PYTHONPATH=tests $(BIN)/python -m support.accuracy $(ARGS)

# Needs Chromium or Chrome, on PATH or named by CHROMIUM. The screenshots go to build/screenshots.
test-browser: .venv/has-browser
	$(BIN)/pytest -q tests/browser/test_report.py

test-optional: .venv/has-optional
	$(BIN)/pytest -q tests/optional/test_numba_and_pandas.py

lint: .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

typecheck: .venv/has-test
	$(LINKS)
	MYPYPATH=.venv/links $(BIN)/mypy -p tenfold $(addprefix -p ,$(notdir $(wildcard integrations/*)))

filecheck: .venv/has-test
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/lit -sv tests/filecheck

# For a free-threaded Python, in a checkout without .venv: make test-threads PYTHON=python3.14t
# It needs none of the other tests' packages. safetensors has a wheel for it only as a pre-release.
test-threads: | $(BIN)/python
	$(BIN)/pip install -q --pre --only-binary :all: safetensors
	$(BIN)/pip install -q -e . pytest
	$(BIN)/pytest -q tests/runtime/test_*.py
	$(BIN)/pytest -q tests/test_stress.py -k concurrency

stress: .venv/has-test
	$(BIN)/pytest -v -rP --stress tests/test_stress.py $(ARGS)

reference: .venv/has-core
	$(BIN)/python docs/write_reference.py
	$(BIN)/python docs/write_tour.py

# Builds the wheel, installs it alone in a new environment, and runs the demo away from the checkout.
wheel: .venv/has-test
	rm -rf dist build/lib && $(BIN)/python -m build --wheel .
	set -e; away=$$(mktemp -d); trap 'rm -rf "$$away"' EXIT; \
	$(PYTHON) -m venv "$$away/env"; "$$away/env/bin/pip" install -q dist/*.whl; \
	cp examples/demo.py "$$away"; cd "$$away"; env/bin/python demo.py

bench: .venv/has-bench
	$(BIN)/python benchmarks/compare.py $(ARGS)

# Says what is missing, before anything large is installed.
gpu: .venv/has-gpu
	@$(BIN)/python -c 'import sys; sys.tracebacklimit = 0; import numpy, tenfold; tenfold.to_device(numpy.ones(1), "cuda")'

test-gpu: gpu .venv/has-test
	$(PYTEST) --device cuda $(ARGS)

bench-gpu: gpu
	$(MAKE) .venv/has-bench-gpu
	$(BIN)/python benchmarks/compare.py --device cuda --workloads array --workloads loop --workloads conv $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	$(BYTECODE)
	$(LINKS)
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[$*]'
	$(BYTECODE)
	$(LINKS)
	touch $@

clean:
	rm -rf .venv build dist *.egg-info
	rm -f $(addprefix compiler/,dialects passes runtime tools)
