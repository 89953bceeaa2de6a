"""The fields of OpenCode's rows and exports that are in use. The decoder skips the rest."""

from typing import Any

from msgspec import Raw, Struct, field

from tracekeep.model.facts import Count, Usage


class Cache(Struct, gc=False):
    read: Count | None = None
    write: Count | None = None


class Tokens(Struct, gc=False):
    input: Count | None = None
    output: Count | None = None
    reasoning: Count | None = None
    total: Count | None = None
    cache: Cache = field(default_factory=Cache)

    def usage(self) -> Usage | None:
        if self.input is None or self.output is None:
            return None
        cache, reasoning = self.cache, self.reasoning or 0
        whole_input = self.input + (cache.read or 0) + (cache.write or 0)
        # Earlier releases count reasoning within the output, and later ones beside it.
        beside = reasoning > self.output or (self.total or 0) > whole_input + self.output
        output = self.output + reasoning if beside else self.output
        return Usage(whole_input, output, cache.read, cache.write, None, self.reasoning)


class Times(Struct, gc=False):
    created: float | None = None
    completed: float | None = None
    start: float | None = None
    end: float | None = None
    updated: float | None = None
    ran: float | None = None
    streamed: float | None = None


class Notes(Struct, gc=False, rename="camel"):
    """What a tool or a message noted beside its text. Each fills it in its own way."""

    exit: Any = None
    truncated: Any = None
    session_id: Any = None
    subagent_id: Any = field(default=None, name="sessionID")
    child_id: Any = field(default=None, name="childID")
    answers: Any = None
    provider_executed: Any = None
    service_tier: Any = None


class Attachment(Struct, gc=False):
    mime: str = ""
    name: str | None = None
    text: str | None = None


class State(Struct, gc=False):
    status: str = ""
    input: Any = None
    output: str | None = None
    content: list[Attachment] | None = None
    error: Any = None
    metadata: Notes | None = None
    time: Times | None = None
    attachments: list[Attachment] | None = None


class Data(Struct, gc=False):
    """A message or a part."""

    id: str = ""
    time: Times | None = None
    tokens: Tokens | None = None
    role: str | None = None
    model_id: str | None = field(default=None, name="modelID")
    provider_id: str | None = field(default=None, name="providerID")
    path: Any = None
    variant: str | None = None
    finish: str | None = None
    error: Any = None
    mode: str | None = None
    # `true` on a compaction's reply, or in OpenCode 2 its text. A prompt's diffs are not read.
    summary: Raw = Raw()
    type: str | None = None
    text: str | None = None
    synthetic: bool | None = None
    ignored: bool | None = None
    mime: str = ""
    filename: str | None = None
    prompt: str | None = None
    tool: str | None = None
    state: State | None = None
    files: list[str | Attachment] | None = None
    metadata: Notes | None = None
    # Only OpenCode 2 has these.
    model: Any = None
    content: "list[Data] | None" = None
    name: str | None = None
    executed: bool | None = None
    native: Notes | None = None
    snapshot: Any = None
    command: str | None = None
    output: Any = None
    outcome: str | None = None
    reason: Any = None
    agent: Any = None
    location: Any = None


class Row(Struct, gc=False):
    message_id: str = ""
    time_created: float | None = None
    data: Data | str | None = None
    parent_id: str | None = None
    directory: str | None = None
    revert: Any = None
    title: str | None = None
    fork_session_id: str | None = None
    type: str | None = None
    seq: float | None = None
    ordinal: float | None = None
    worktree: str | None = None
    vcs: str | None = None


class Info(Struct, gc=False):
    parent_id: str | None = field(default=None, name="parentID")
    directory: str | None = None
    revert: Any = None
    time: Times = field(default_factory=Times)
    title: str | None = None
    fork: Any = None
    location: Any = None


class Message(Data, gc=False):
    """In an export. OpenCode 2's has no `info`, and is itself the message."""

    info: Data | None = None
    parts: list[Data] = []


class Line(Struct, gc=False):
    """A version of a row, or a whole export."""

    table: str | None = None
    id: str = ""
    timestamp: float | None = field(default=None, name="changed")
    row: Row | None = None
    info: Info | None = None
    messages: list[Message] = []
