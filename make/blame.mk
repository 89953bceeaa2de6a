.PHONY: bench-blame

# make bench-blame CLONES=FOLDER [COPIES=14]
bench-blame: .venv/installed
	$(BIN)/python benchmarks/blame.py $(CLONES) $(COPIES)
