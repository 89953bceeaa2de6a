# What `forget` costs, and what forgotten secrets add to a sync, on the public corpus.

.PHONY: bench-forgetting

bench-forgetting: .venv/installed
	$(BIN)/python benchmarks/forgetting.py
