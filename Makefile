PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv/lowest

.PHONY: run check test test-all test-lowest lint

run: .venv/installed
	$(BIN)/decodebench run quick

check: lint
	$(BIN)/pytest --numprocesses 2 --quiet -m 'not runtimes and not slow'

test: .venv/installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder --durations 15 -m 'not slow'

test-all: .venv/installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder --durations 15

# The host on the lowest versions that pyproject.toml admits. Workers keep their own pins. TESTS narrows it.
test-lowest: .venv/installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --compile-bytecode --resolution lowest-direct --editable '.[cluster]'
	$(BIN)/uv pip install --quiet --python $(LOWEST) playwright pytest pytest-xdist soundfile
	$(LOWEST)/bin/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder -m 'not slow' $(TESTS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt --editable '.[dev]'
	touch $@
