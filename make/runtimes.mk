# The cold sync of each runtime, beside that of Claude Code.

.PHONY: bench-runtimes

bench-runtimes: .venv/installed
	$(BIN)/python benchmarks/runtimes.py

# The SQL in Trace Index's manual, on both indexes of the public corpus.

.PHONY: bench-switching fuzz-runtimes

bench-switching: .venv/installed
	$(BIN)/python benchmarks/switching.py

fuzz-runtimes: .venv/installed
	FUZZ_ROUNDS=100 $(BIN)/pytest --numprocesses auto tests/runtimes/test_fuzz.py
