"""The shapes of Kiro's lines, and of the document beside them."""

from typing import Any

from msgspec import Struct


class Block(Struct, gc=False):
    kind: str = ""
    data: Any = None


class Data(Struct, gc=False):
    """A message of the command line."""

    message_id: str | None = None
    content: list[Block] = []
    meta: dict[str, Any] | None = None
    summary: str | None = None


class Payload(Struct, gc=False, rename="camel"):
    """An event of the editor, and of the command line's third engine."""

    type: str = ""
    content: Any = None
    images: list[Any] | None = None
    operation_type: str | None = None
    tool_call_id: str | None = None
    tool_name: str | None = None
    args: Any = None
    status: str | None = None
    success: bool | None = None
    stop_reason: str | None = None
    key: str | None = None
    value: Any = None


class Turn(Struct, gc=False):
    message_ids: list[str | None] = []
    end_reason: Any = None
    end_timestamp: str | None = None


class Turns(Struct, gc=False):
    user_turn_metadatas: list[Turn] = []


class State(Struct, gc=False):
    conversation_metadata: Turns | None = None
    rts_model_state: Any = None


class Line(Struct, gc=False, rename={"paths": "workspacePaths", "model": "modelId"}):
    timestamp: str | float | None = None
    kind: str | None = None
    data: Data | None = None
    id: str | None = None
    payload: Payload | None = None
    # The document's.
    title: str | None = None
    cwd: str | None = None
    created_at: str | None = None
    parent_session_id: str | None = None
    session_created_reason: str | None = None
    session_state: State | None = None
    paths: list[str] = []
    model: str | None = None
