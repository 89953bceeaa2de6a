"""Builders of traces in the runtimes' formats, for the example history, tests and benchmarks."""

from builders.antigravity import Antigravity
from builders.claude import Claude
from builders.codex import Codex
from builders.copilot import Copilot
from builders.cursor import Cursor
from builders.gemini import Gemini
from builders.opencode import OpenCode
from builders.opencode2 import OpenCode2
from builders.output import ClaudeStream, CodexExec
from builders.pi import Pi
from builders.trace import Trace

__all__ = [
    "Antigravity",
    "Claude",
    "ClaudeStream",
    "Codex",
    "CodexExec",
    "Copilot",
    "Cursor",
    "Gemini",
    "OpenCode",
    "OpenCode2",
    "Pi",
    "Trace",
]
