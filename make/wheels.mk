# Whether the base install and each extra have wheels for macOS, Windows and Linux on Arm.
# It is no part of `test`, since its answer changes with other projects' releases.

UV ?= .tools/uv/bin/uv

.PHONY: wheels

wheels: $(UV)
	$(PYTHON) make/wheels.py $(UV)

# pip cannot do this: it judges a requirement's markers by the platform that it runs on.
.tools/uv/bin/uv:
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv
