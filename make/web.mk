# The web view in headless Chromium, which is found on PATH or in CHROMIUM.

.PHONY: test-browser chromium bench-web

test-services: test-browser

test-browser: .venv/installed chromium
	.venv/bin/pytest tests/web/*in_chromium.py

# Only CI installs a system package unasked.
chromium:
	@if test "$$CI" = true && test -z "$$CHROMIUM" && ! command -v chromium >/dev/null; then \
		apt-get update -qq && apt-get install -y -qq chromium >/dev/null; fi

bench-web: .venv/installed peers
	.venv/bin/python benchmarks/web.py
