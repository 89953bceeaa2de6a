# `batch` on a two-node Ray cluster and against an S3 mock, which the tests start on loopback.

.PHONY: test-batch bench-batch

# Where Linux allows it, in a network of their own that has nothing but loopback.
ALONE = $(shell unshare --net --map-root-user ip link set lo up 2>/dev/null \
	&& echo "unshare --net --map-root-user sh -c 'ip link set lo up && exec \"\$$@\"' sh")

test-services: test-batch

test-batch: .venv/installed .tools/moto/installed
	$(ALONE) $(BIN)/pytest tests/batch/on_services.py

.tools/moto/installed:
	$(PYTHON) -m venv $(@D) && $(@D)/bin/pip install --quiet "moto[s3]==5.2.7" flask flask-cors
	touch $@

bench-batch: .venv/installed
	$(ALONE) $(BIN)/python benchmarks/batch.py $(ARGS)
