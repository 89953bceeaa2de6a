"""Builders of traces in the runtimes' formats, for the example history, tests and benchmarks."""

from builders.claude import Claude
from builders.codex import Codex
from builders.pi import Pi
from builders.trace import Trace

__all__ = ["Claude", "Codex", "Pi", "Trace"]
