"""Replies that are lists of text, thinking and tool blocks, as in Anthropic's API."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from tracekeep.runtimes.timeline import Timeline


class Block(Struct, gc=False):
    type: str = ""
    text: str | None = None
    thinking: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: Any = None
    is_error: bool | None = None


def as_blocks(content: str | list[Block]) -> list[Block]:
    return [Block("text", content)] if isinstance(content, str) else content


def add_reply(
    timeline: Timeline, blocks: list[Block], runtime: str, add_call: Callable[[Block], object]
) -> bool:
    """Add the reasoning, prose and calls. Return whether it is prose with no call."""
    for block in blocks:
        if block.type in ("thinking", "redacted_thinking"):
            timeline.reason(block.thinking, "full", f"{runtime}.thinking")
    calls = [block for block in blocks if block.type == "tool_use"]
    texts = [block.text for block in blocks if block.text and not block.text.isspace()]
    if texts:
        timeline.say("\n".join(texts), f"{runtime}.assistant_text", False if calls else None)
    for call in calls:
        add_call(call)
    return bool(texts) and not calls
