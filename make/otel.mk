# The frameworks and the JavaScript exporter whose real spans the ledger's tests take in.

FRAMEWORKS := \
	langgraph==1.3.6 \
	openai-agents==0.30.0 \
	openinference-instrumentation-langchain==0.1.90 \
	openinference-instrumentation-openai-agents==2.6.0 \
	opentelemetry-exporter-otlp-proto-http==1.46.2 \
	pydantic-ai-slim==2.85.0
JS_EXPORTER := \
	@opentelemetry/api@1.9.1 \
	@opentelemetry/exporter-trace-otlp-http@0.223.3 \
	@opentelemetry/resources@2.12.2 \
	@opentelemetry/sdk-trace-base@2.12.2

.PHONY: otel-tools bench-otel

test: otel-tools

otel-tools: .tools/frameworks/installed .tools/otel-js/installed

.tools/frameworks/installed: make/otel.mk pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet $(FRAMEWORKS) --editable ".[otlp,postgres]"
	touch $@

.tools/otel-js/installed: make/otel.mk
	@if command -v npm >/dev/null; then \
		npm install --prefix $(@D) --no-package-lock --no-audit --no-fund --ignore-scripts \
			$(JS_EXPORTER) && touch $@; \
	else $(call lacking,npm); fi

bench-otel: .venv/installed
	.venv/bin/python benchmarks/spans.py
