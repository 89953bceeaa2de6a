"""The fields of Cline's files that are in use."""

from typing import Any

from msgspec import Struct, field

from tracekeep.model.facts import Count, Usage
from tracekeep.runtimes.blocks import Block


class Tokens(Struct, gc=False, rename="camel"):
    input_tokens: Count | None = None  # With the cached ones.
    output_tokens: Count | None = None
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None

    def usage(self) -> Usage | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        cached, written = self.cache_read_tokens, self.cache_write_tokens
        return Usage(self.input_tokens, self.output_tokens, cached, written)


class Model(Struct, gc=False):
    id: str | None = None
    provider: str | None = None


class Notes(Struct, gc=False, rename="camel"):
    kind: str | None = None
    display_role: str | None = None
    # 0 if the message starts no run: a reminder, or steering.
    user_run_span: int | None = None
    summary: str | None = None
    generated_at: float | None = None


class Message(Struct, gc=False, rename="camel"):
    id: str | None = None
    role: str = ""
    content: str | list[Block] = []
    ts: float | None = None
    model_info: Model = field(default_factory=Model)
    metrics: Tokens | None = None
    metadata: Notes = field(default_factory=Notes)


class Document(Struct, gc=False):
    """A Session's messages, or those that its latest compaction left."""

    messages: list[Message] = []
    origin: Any = None
    system_prompt: str | None = None
    source_message_count: Count = 0


class Manifest(Struct, gc=False):
    started_at: str | None = None
    status: str | None = None
    cwd: str | None = None
    metadata: Any = None
