PYTHON ?= python3
BIN := .venv/bin
DEMO := HOME=$(CURDIR)/.demo/home $(BIN)/tracekeep --data .demo/data

.PHONY: test quick lint coverage demo

test: lint
	$(BIN)/pytest --numprocesses auto

# Lint and the tests of reading and asking, with no service and no other language.
quick: lint
	$(BIN)/pytest --numprocesses auto tests/query tests/formats tests/test_*.py tests/manual/test_pages.py

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The lines that no test reaches, apart from the tests against services.
coverage: .venv/installed
	$(BIN)/pytest --numprocesses auto --cov --cov-report=term-missing:skip-covered

demo: .venv/installed
	rm -rf .demo
	$(BIN)/python examples/make_history.py .demo/home
	$(DEMO) sync .demo/home
	$(DEMO) sessions
	$(DEMO) search timeout

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

include make/*.mk
