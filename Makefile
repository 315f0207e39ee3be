PYTHON ?= python3
BIN := .venv/bin
INSTALL ?= $(BIN)/pip install

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/breastiq demo --out demo --overwrite

# Files go in their own order. By their number of tests, the few long ones would come last and idle a core.
# Without bytecode, every process that a test starts would compile the package again.
test: .venv/installed-dev
	OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 \
		--dist loadfile --no-loadscope-reorder $(PYTEST_FLAGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(INSTALL) --quiet --editable ".[dev]"
	touch $@ .venv/installed
