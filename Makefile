PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock

.PHONY: run test test-postgresql lint format lock peers benchmark

# Pass options like this: make run ARGS="--port 9000"
run: .venv/.installed
	$(BIN)/leafpath serve --demo $(ARGS)

test: .venv/.installed-dev
	$(BIN)/pytest $(ARGS)

test-postgresql: .venv/.installed-dev
	$(BIN)/pytest --postgresql $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: .venv/.installed-dev
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

peers:
	PYTHON=$(PYTHON) benchmarks/install-peers

benchmark:
	.peers/python/bin/python -m benchmarks $(ARGS)

# Needs uv. Keeps the pins that still fit; ARGS=--upgrade moves them all.
lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Leafpath needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) --editable '.[onnx]'
	@touch $@

.venv/.installed-dev: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	@touch $@ .venv/.installed
