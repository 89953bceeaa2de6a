"""A Session's messages, each once. Hermes writes again those that a compaction or a retry keeps."""

from typing import Any

from msgspec import Struct

from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.content import text_and_images, unquoted
from tracekeep.runtimes.hermes.lines import Row

_PARTS = "\0json:"
_SUMMARY_OPENINGS = ("[CONTEXT COMPACTION", "[CONTEXT SUMMARY]")
_SUMMARY_END = "--- END OF CONTEXT SUMMARY"
_PRIOR_START, _PRIOR_END = "[PRIOR CONTEXT — ", "[END OF PRIOR CONTEXT — "
# Rows that are inserted together are a microsecond apart.
_TOGETHER_SECONDS = 2e-5


class Message(Struct, gc=False):
    row: Row
    record_id: int
    is_deleted: bool = False
    text: str = ""
    has_images: bool = False
    # A compaction's summary, which may share a row with a message.
    summary: str | None = None
    calls: list[Any] = []
    copies: list[int] = []
    is_undone: bool = False

    def unpack(self) -> None:
        content, calls = self.row.content, unquoted(self.row.tool_calls)
        if isinstance(content, str) and content.startswith(_PARTS):
            content = unquoted(content.removeprefix(_PARTS))
        if isinstance(content, list):
            parts = [each for each in content if string_at(each, "type") != "image_url"]
            content, self.has_images = parts, len(parts) < len(content)
        self.text, self.calls = text_and_images(content)[0], calls if type(calls) is list else []
        if self.row.role != "tool":
            self.summary, self.text = _parted(self.text)
        self.is_undone = self.is_deleted or (self.row.active == 0 and not self.row.compacted)

    def identity(self) -> str:
        """What a copy has too. A compaction shortens results and arguments."""
        ids = self.row.tool_call_id or " ".join(
            [string_at(each, "id") or "" for each in self.calls]
        )
        return f"{self.row.role} {ids.strip() or self.text.strip() or self.summary}"


def _parted(text: str) -> tuple[str | None, str]:
    """A summary, and the message that it was put before or after."""
    if text.startswith(_PRIOR_START):
        prior, _, summary = text.partition(_PRIOR_END)
        return summary.partition("]")[2].strip(), prior.partition("]")[2].strip()
    if text.startswith(_SUMMARY_OPENINGS):
        summary, _, rest = text.partition(_SUMMARY_END)
        return summary.strip(), rest.partition("---")[2].strip()
    return None, text


def each_once(written: list[Message]) -> list[Message]:
    """A copy repeats a row that was retired, and is either written with others or as old."""
    messages: list[Message] = []
    retired: dict[str, list[Message]] = {}
    latest = 0.0
    times = [-1.0, *(each.row.timestamp for each in written), -1.0]
    for position, message in enumerate(written, 1):
        at, original, identity = times[position], message, message.identity()
        gap = min(abs(at - times[position - 1]), abs(times[position + 1] - at))
        if retired.get(identity) and (at <= latest or gap < _TOGETHER_SECONDS):
            original = retired[identity].pop(0)
            original.copies.append(message.record_id)
            original.is_undone = message.is_undone
            if message.summary and message.summary != original.summary:
                messages.append(Message(message.row, message.record_id, summary=message.summary))
        else:
            messages.append(message)
        if message.is_deleted or message.row.active == 0:
            retired.setdefault(identity, []).append(original)
        latest = max(latest, at)
    return messages
