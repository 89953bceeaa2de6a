"""The fields of Gemini CLI's lines that are in use. The decoder skips the rest."""

from typing import Any

from msgspec import Raw, Struct, field

from tracekeep.model.facts import Count, Usage


class Tokens(Struct, gc=False):
    input: Count | None = None
    output: Count | None = None
    cached: Count | None = None
    thoughts: Count | None = None
    tool: Count | None = None

    def usage(self) -> Usage | None:
        if self.input is None or self.output is None:
            return None
        output = self.output + (self.thoughts or 0)
        return Usage(self.input + (self.tool or 0), output, self.cached, reasoning=self.thoughts)


class Media(Struct, gc=False, rename="camel"):
    mime_type: str = ""


class FunctionCall(Struct, gc=False):
    id: str | None = None
    name: str | None = None
    args: Any = None


class FunctionResponse(Struct, gc=False):
    id: str | None = None
    name: str | None = None
    # The same output is written up to four times, and decoded once.
    response: Raw = Raw()
    parts: "list[Part]" = []


class Part(Struct, gc=False, rename="camel"):
    text: str | None = None
    thought: Any = None
    inline_data: Media | None = None
    file_data: Media | None = None
    function_call: FunctionCall | None = None
    function_response: FunctionResponse | None = None

    @property
    def is_image(self) -> bool:
        media = self.inline_data or self.file_data
        return media is not None and media.mime_type.startswith("image/")


Content = str | Part | list[Part | str] | None


def parts_of(content: Content) -> list[Part]:
    listed = content if isinstance(content, list) else [content] if content else []
    return [Part(part) if isinstance(part, str) else part for part in listed]


def text_of(parts: list[Part]) -> str:
    return "".join([part.text for part in parts if part.text and not part.thought])


class ToolCall(FunctionCall, gc=False, rename="camel"):
    status: str | None = None
    result: Content = None
    result_display: Raw = Raw()
    agent_id: str | None = None

    @property
    def is_web_search(self) -> bool:
        return self.name == "google_web_search" and self.status == "success"


class Thought(Struct, gc=False):
    subject: str | None = None
    description: str | None = None


class Patch(Struct, gc=False, rename="camel"):
    remove_ids: list[str] = []
    updates: "list[Line]" = []


class Line(Struct, gc=False, rename="camel"):
    """A header, a message, a mutation, or the whole Session of an older release."""

    id: str | None = None
    timestamp: str | float | None = None
    type: str | None = None
    content: Content = None
    display_content: Content = None
    thoughts: list[Thought] | None = None
    tokens: Tokens | None = None
    model: str | None = None
    tool_calls: list[ToolCall] | None = None
    session_id: str | None = None
    start_time: str | float | None = None
    kind: str | None = None
    summary: str | None = None
    directories: list[str] | None = None
    messages: "list[Line] | None" = None
    set: "Line | None" = field(default=None, name="$set")
    patch: Patch | None = field(default=None, name="$patch")
    rewind_to: str | None = field(default=None, name="$rewindTo")
