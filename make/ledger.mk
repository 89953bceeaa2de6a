# The independent programs that the ledger's tests and benchmarks run against.

# The published SDKs need Python 3.12 or later.
SDK_PYTHON ?= $(shell \
	for python in python3.12 python3.13 python3.14 python3 \
		"$$(pyenv prefix 3.12 2>/dev/null)/bin/python"; do \
		"$$python" -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null \
			&& { echo "$$python"; break; }; \
	done)
SDK_VERSIONS := 0.3.0 1.0.0
TRACEKIT_VERSION := 1.4.2
TORCHWOOD_VERSION := v0.6.1
ANVIL_VERSION := 1.7.1
GO_VERIFIER := tests/ledger/go_verifier

LEDGER_TOOLS := .tools/go-verifier $(SDK_VERSIONS:%=.tools/sdk-%/installed)

# Without a tool's language its tests are skipped, except in CI, where that is an error.
lacking = { echo "$(1) is missing, so $@ was not installed" >&2; test "$$CI" != true; }

.PHONY: ledger-tools test-services bench-ledger bench-anchors

test: ledger-tools test-services

ledger-tools: $(LEDGER_TOOLS)

.tools/go-verifier: $(wildcard $(GO_VERIFIER)/*)
	@if command -v go >/dev/null; then \
		go build -C $(GO_VERIFIER) -o "$(CURDIR)/$@" .; \
	else $(call lacking,Go); fi

.tools/sdk-%/installed:
	@python="$(SDK_PYTHON)"; if test -n "$$python"; then \
		"$$python" -m venv $(@D) && $(@D)/bin/pip install --quiet reasoning-ledger==$* \
			&& touch $@; \
	else $(call lacking,Python 3.12); fi

# Anchors against OpenSSL's `ts`, litewitness and anvil, which the tests start on loopback.
test-services: .venv/installed .tools/litewitness .tools/anvil
	.venv/bin/pytest tests/ledger/services/against_*.py

.tools/litewitness:
	@if command -v go >/dev/null; then \
		GOBIN="$(CURDIR)/.tools" go install \
			$(addsuffix @$(TORCHWOOD_VERSION),$(addprefix filippo.io/torchwood/cmd/,witnessctl litewitness)); \
	else $(call lacking,Go); fi

# The program itself, not npm's launcher, so that a test can stop what it started.
.tools/anvil:
	@if command -v npm >/dev/null; then \
		npm install --prefix .tools/npm --no-package-lock --no-audit --no-fund --ignore-scripts \
			@foundry-rs/anvil@$(ANVIL_VERSION) \
		&& install .tools/npm/node_modules/@foundry-rs/anvil-*/bin/anvil $@; \
	else $(call lacking,npm); fi

# The same interpreter as ours, so that the comparison is of the two programs alone.
.tools/tracekit/installed: | .venv/installed
	.venv/bin/python -m venv $(@D)
	$(@D)/bin/pip install --quiet tracekit-ai==$(TRACEKIT_VERSION)
	touch $@

bench-ledger: .venv/installed .tools/tracekit/installed
	.venv/bin/python benchmarks/ledger.py

bench-anchors: .venv/installed
	.venv/bin/python benchmarks/ledger_anchors.py
