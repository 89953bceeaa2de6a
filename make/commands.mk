# Completion in zsh and fish, and the manual's examples.

.PHONY: test-shells shells examples reference

test: test-shells

test-shells: .venv/installed shells
	.venv/bin/pytest tests/cli/in_shells.py

# Only CI installs a system package unasked.
shells:
	@if test "$$CI" = true && ! { command -v zsh && command -v fish; } >/dev/null; then \
		apt-get update -qq && apt-get install -y -qq zsh fish >/dev/null; fi

# Names each page that was run, and each example that needs a service.
examples: .venv/installed
	.venv/bin/pytest --verbose tests/manual

# Writes docs/commands.md and docs/sql.md from the program's own texts.
reference: .venv/installed
	.venv/bin/python tests/manual/reference.py
