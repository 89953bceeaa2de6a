"""The fields that are read of Goose's rows, and of the lines of its older files."""

from typing import Any

from msgspec import Struct

from tracekeep.model.facts import Count, Usage


class Call(Struct, gc=False):
    name: str | None = None
    arguments: Any = None


class Request(Struct, gc=False):
    value: Call | None = None
    error: Any = None


class Result(Struct, gc=False):
    status: str | None = None
    # A list of parts in older releases, and later an object that has one.
    value: Any = None
    error: Any = None


class Block(Struct, gc=False, rename="camel"):
    type: str = ""
    id: str | None = None
    text: str | None = None
    thinking: str | None = None
    msg: str | None = None
    message: str | None = None
    tool_call: Request | None = None
    tool_result: Result | None = None


class Tokens(Struct, gc=False, rename="camel"):
    input_tokens: Count | None = None
    output_tokens: Count | None = None


class Metadata(Struct, gc=False, frozen=True, rename="camel"):
    user_visible: bool = True
    agent_visible: bool = True
    usage: Tokens | None = None


class Row(Struct, gc=False):
    # Of a Session.
    name: str | None = None
    description: str | None = None
    user_set_name: Any = None
    session_type: str | None = None
    working_dir: str | None = None
    created_at: Any = None
    provider_name: str | None = None
    model_config_json: Any = None
    goose_mode: str | None = None
    parent_key: str | None = None
    accumulated_input_tokens: Count | None = None
    accumulated_output_tokens: Count | None = None
    accumulated_cache_read_tokens: Count | None = None
    accumulated_cache_write_tokens: Count | None = None
    # Of a message. Its content is a string if it is damaged, or if it was restored.
    message_id: str | None = None
    role: str | None = None
    content_json: list[Block] | str = []
    created_timestamp: int = 0
    metadata_json: str | None = None
    # Of a model call.
    model: str | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    cost: float | None = None
    cost_source: str | None = None
    is_compaction: Any = None

    def usage(self) -> Usage:
        cache = self.cache_read_tokens, self.cache_write_tokens
        return Usage(self.input_tokens or 0, self.output_tokens or 0, *cache)

    def total(self) -> Usage:
        return Usage(
            self.accumulated_input_tokens or 0,
            self.accumulated_output_tokens or 0,
            self.accumulated_cache_read_tokens or None,
            self.accumulated_cache_write_tokens or None,
        )


class Line(Row, gc=False):
    """A version of a row. An older file has a Session's columns as its header, then messages."""

    table: str | None = None
    id: str | None = None
    changed: int = 0
    row: Row | None = None
    created: int = 0
    content: list[Block] = []
    metadata: Metadata | None = None
