# Each target sets up the virtual environment that it needs.
PYTHON ?= python3

.PHONY: demo test lint docs simulate

## A server and two devices that teach each other. DATA=folder uses your own classes.
demo: .venv-demo/installed
	.venv-demo/bin/python examples/demo.py $(if $(DATA),"$(DATA)")

test: .venv/installed
	.venv/bin/pytest -n auto --dist worksteal

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

## The command reference and the Python reference, from the code.
docs: .venv/installed
	.venv/bin/python -m tests.project.references

## The sync rules under 10,000 random mixtures of faults; `make test` runs the first 200.
simulate: .venv/installed
	.venv/bin/python -m tests.simulation --seeds 10000

.venv/installed: EXTRA = dev
.venv-demo/installed: EXTRA = demo
.venv/installed .venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile --editable ".[$(EXTRA)]"
	touch $@
