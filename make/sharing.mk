# What masking, exports and MCP calls cost, on a data folder that is synced already.

.PHONY: bench-sharing bench-masking bench-detection

bench-sharing: .venv/installed
	$(BIN)/python benchmarks/sharing.py $(DATA)

# CPU time on the public corpus. EARLIER is a Python with another release, to run beside this one.
bench-masking: .venv/installed
	$(BIN)/python benchmarks/masking.py $(if $(EARLIER),--earlier $(EARLIER))

# What is found and spared in generated cases, and how fast the public corpus is read.
bench-detection: .venv/installed
	$(BIN)/python benchmarks/detection.py
