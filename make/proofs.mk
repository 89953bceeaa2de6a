.PHONY: bench-public fuzz

bench-public: .venv/installed
	.venv/bin/python benchmarks/public_trace.py

# The seeded fuzzing tests of `make test`, for longer.
FUZZ ?= 30
fuzz: .venv/installed
	FUZZ=$(FUZZ) .venv/bin/pytest --numprocesses auto tests/*/test_*fuzz.py
