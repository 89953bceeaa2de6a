# The web view in headless Chromium, which is found on PATH or in CHROMIUM.

.PHONY: test-browser test-firefox chromium bench-web

test-services: test-browser

test-browser: .venv/installed chromium
	.venv/bin/pytest tests/web/*in_chromium.py

# The same tests in the system's Firefox. They are no part of `make test`, which they would lengthen.
FIREFOX ?= $(shell command -v firefox-esr || command -v firefox)

test-firefox: .venv/installed .tools/playwright/installed
	$(if $(FIREFOX),,$(error Firefox is not on PATH or in FIREFOX))
	IN_FIREFOX="$(FIREFOX)" PYTHONPATH=.tools/playwright .venv/bin/pytest tests/web/*in_chromium.py

# Playwright 1.66 opens each page with a command that Firefox 157 does not know yet.
.tools/playwright/installed: | .venv/installed
	.venv/bin/pip install --quiet --upgrade --target .tools/playwright playwright==1.62.0
	touch $@

# Only CI installs a system package unasked.
chromium:
	@if test "$$CI" = true && test -z "$$CHROMIUM" && ! command -v chromium >/dev/null; then \
		apt-get update -qq && apt-get install -y -qq chromium >/dev/null; fi

bench-web: .venv/installed peers
	.venv/bin/python benchmarks/web.py
