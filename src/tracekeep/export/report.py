"""What an export tells its caller."""

from msgspec import Struct


class ExportReport(Struct):
    masked: bool
    # Subagents count.
    sessions: int = 0
    items: int = 0
    files: list[str] = []
    # The native ids of those that are not wholly indexed, and so not wholly written.
    incomplete: list[str] = []
