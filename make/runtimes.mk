# The cold sync of each runtime, beside that of Claude Code.

.PHONY: bench-runtimes

bench-runtimes: .venv/installed
	$(BIN)/python benchmarks/runtimes.py
