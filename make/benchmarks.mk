# Benchmarks of the index, and the peers that they run beside.

.PHONY: peers bench bench-scale bench-matrix bench-traces bench-threads

peers: .tools/agentsview/bin/agentsview .tools/trace-index/bin/trace-index .tools/ccusage/node_modules

# A peer that cannot be installed is left out of the results, which say so.
.tools/agentsview/bin/agentsview:
	-$(PYTHON) -m venv .tools/agentsview && .tools/agentsview/bin/pip install --quiet agentsview==0.46.1

.tools/trace-index/bin/trace-index:
	-cargo install trace-index --locked --root .tools/trace-index

.tools/ccusage/node_modules:
	-npm install --prefix .tools/ccusage ccusage@20.0.24

bench: .venv/installed peers
	$(BIN)/python benchmarks/token_totals.py
	$(BIN)/python benchmarks/sync.py
	$(BIN)/python benchmarks/sealing.py

# TRACES is a folder of real traces, laid out like a home folder.
bench-traces: .venv/installed peers
	$(BIN)/python benchmarks/sync.py --home "$(TRACES)" $(ARGS)

bench-threads: .venv/installed
	$(BIN)/python benchmarks/threads.py $(ARGS)

bench-scale: .venv/installed peers
	$(BIN)/python benchmarks/sync.py --copies 140 --rounds 1
	$(BIN)/python benchmarks/extremes.py

bench-matrix: .venv/installed peers
	$(BIN)/python benchmarks/matrix.py $(ARGS)
