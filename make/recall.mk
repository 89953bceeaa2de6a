.PHONY: bench-recall

bench-recall: .venv/installed .tools/agentsview/bin/agentsview
	$(BIN)/python benchmarks/recall.py $(ARGS)
