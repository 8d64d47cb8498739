PYTHON ?= python3
# The release that the tests are run with. Any from 2.11 works: make install TORCH=torch==2.11.0
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: install demo test lint

install: .venv/dev.stamp

demo: .venv/demo.stamp
	$(BIN)/perfwatch demo $(ARGS)

test: install
	$(BIN)/pytest -n 2 --dist loadgroup $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx --yes @biomejs/biome@2.6.11 lint --error-on-warnings web/static

# The version is checked first, or torch would be downloaded into an environment that cannot hold perfwatch.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "perfwatch needs Python 3.11 or later. Name one, as in: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv .venv

.venv/demo.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install '$(TORCH)'
	$(BIN)/pip install --quiet --editable '.[suites]'
	touch $@

.venv/dev.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet '$(TORCH)' --editable '.[suites,checkpoints,dev]'
	touch $@ .venv/demo.stamp
