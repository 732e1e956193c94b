PYTHON ?= python3
BIN := .venv/bin
INSTALLER ?= $(BIN)/python -m pip install --disable-pip-version-check
INSTALL := $(INSTALLER) --quiet --constraint requirements.lock
INSTALL_GENERATOR := $(BIN)/uv pip install --quiet --python .venv/generators/bin/python

.PHONY: run test test-firefox generated-clients compile compile-training compile-serving lint format lock peers benchmark

# Pass options like this: make run ARGS="--port 9000"
run: .venv/.installed
	$(BIN)/leafpath serve --demo $(ARGS)

# More processes than cores, since many tests spend their time waiting for a server.
TEST_PROCESSES ?= 3

test: compile .venv/.installed-generators
	$(BIN)/pytest --numprocesses $(TEST_PROCESSES) --dist loadgroup --no-loadscope-reorder $(ARGS)

# `make test` covers openapi-python-client. This adds OpenAPI Generator's Python, TypeScript and Java clients.
generated-clients: compile .venv/.installed-generators
	$(INSTALL_GENERATOR) openapi-generator-cli==7.26.0 python-dateutil urllib3
	$(BIN)/pytest tests/client/test_generated.py tests/client/other_generators.py

# `make test` drives Chromium. This does the console's main job in Firefox.
test-firefox: compile
	$(INSTALL) marionette-driver==3.8.0
	$(BIN)/pytest tests/web/firefox.py

# Or each server of the tests would compile the engine for itself. With --jobs, the halves run side by side.
compile: compile-training compile-serving

compile-training compile-serving: compile-%: .venv/.installed-dev
	$(BIN)/python -c 'from app.cli.warm_up import warm_$*; warm_$*()'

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

# Keeps the pins that still fit; ARGS=--upgrade moves them all.
lock: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Leafpath needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/pip
	$(INSTALL) uv

.venv/.installed: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) --editable '.[onnx]'
	@touch $@

.venv/.installed-dev: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	@touch $@ .venv/.installed

# It needs an older httpx than the server does, and so an environment of its own.
.venv/.installed-generators: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv/generators
	$(INSTALL_GENERATOR) openapi-python-client==0.29.1
	@touch $@
