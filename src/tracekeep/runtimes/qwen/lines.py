"""The fields of Qwen Code's lines that are in use. The decoder skips the rest."""

from typing import Any

from msgspec import Struct, field

from tracekeep.model.facts import Count, ExitCode, PartialUsage, Usage


class Tokens(Struct, gc=False, rename="camel"):
    prompt_token_count: Count | None = None
    candidates_token_count: Count | None = None
    cached_content_token_count: Count | None = None
    thoughts_token_count: Count | None = None
    total_token_count: Count | None = None

    def usage(self) -> Usage:
        given, made = self.prompt_token_count, self.candidates_token_count
        output, thoughts = made or 0, self.thoughts_token_count
        # Google counts thoughts beside the output, and other providers within it.
        if thoughts and self.total_token_count == (given or 0) + output + thoughts:
            output += thoughts
        kind = PartialUsage if given is None or made is None else Usage
        return kind(given or 0, output, self.cached_content_token_count, reasoning=thoughts)


class Event(Struct, gc=False):
    name: str = field(default="", name="event.name")
    model: str | None = None
    prompt_id: str = ""
    subagent_name: str | None = None
    subagent_id: str | None = None
    subagent_task_name: str | None = None
    error_message: str | None = None
    input_token_count: Count | None = None
    output_token_count: Count | None = None
    cached_content_token_count: Count | None = None
    thoughts_token_count: Count | None = None
    total_token_count: Count | None = None

    def usage(self) -> Usage:
        return Tokens(
            self.input_token_count,
            self.output_token_count,
            self.cached_content_token_count,
            self.thoughts_token_count,
            self.total_token_count,
        ).usage()


class Function(Struct, gc=False):
    id: str | None = None
    name: str | None = None
    args: Any = None
    response: Any = None


class Media(Struct, gc=False, rename="camel"):
    mime_type: str = ""


class Part(Struct, gc=False, rename="camel"):
    text: str | None = None
    thought: bool | None = None
    function_call: Function | None = None
    function_response: Function | None = None
    inline_data: Media | None = None


class Message(Struct, gc=False):
    parts: list[Part] = []

    def text(self) -> str:
        return "\n".join([each.text for each in self.parts if each.text and not each.thought])


class Payload(Struct, gc=False, rename="camel"):
    ui_event: Event | None = None
    compressed_history: list[Message] = []
    display_text: str | None = None
    custom_title: str | None = None
    title_source: str | None = None
    raw_command: str | None = None
    phase: str | None = None


class Display(Struct, gc=False, rename="camel"):
    exit_code: ExitCode | None = None
    truncated: bool | None = None
    subagent_name: str | None = None
    execution_mode: str | None = None


class Result(Struct, gc=False, rename="camel"):
    status: str | None = None
    duration_ms: Any = None
    result_display: Display | str | None = None


class Origin(Struct, gc=False, rename="camel"):
    session_id: str = ""


class Line(Struct, gc=False, rename="camel"):
    type: str = ""
    subtype: str | None = None
    timestamp: str | float | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    session_id: str = ""
    agent_id: str | None = None
    cwd: str | None = None
    git_branch: str | None = None
    forked_from: Origin | None = None
    model: str | None = None
    message: Message | None = None
    usage_metadata: Tokens | None = None
    tool_call_result: Result | None = None
    system_payload: Payload | None = None
