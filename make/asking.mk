.PHONY: bench-asking

bench-asking: .venv/installed peers
	$(BIN)/python benchmarks/asking.py
