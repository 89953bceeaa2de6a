.PHONY: bench-recall

bench-recall: .venv/installed .tools/agentsview/bin/agentsview
	$(BIN)/python benchmarks/recall.py $(ARGS)
	$(BIN)/python benchmarks/meaning.py $(ARGS)
