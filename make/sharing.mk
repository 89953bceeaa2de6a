# What masking, exports and MCP calls cost, on a data folder that is synced already.

.PHONY: bench-sharing

bench-sharing: .venv/installed
	$(BIN)/python benchmarks/sharing.py $(DATA)
