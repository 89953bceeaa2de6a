# What masking, exports and MCP calls cost, on a data folder that is synced already.

.PHONY: bench-sharing bench-detection

bench-sharing: .venv/installed
	$(BIN)/python benchmarks/sharing.py $(DATA)

# What is found and spared in generated cases, and how fast the public corpus is read.
bench-detection: .venv/installed
	$(BIN)/python benchmarks/detection.py
