"""The fields that are read of Vibe 3's store, and the way from `CURRENT` to a Session's history."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from tracekeep.model.facts import Count
from tracekeep.runtimes.decoding import convert, objects_in
from tracekeep.runtimes.reader import SideFiles


class Part(Struct, gc=False):
    chunks: list[str] | None = None


class Manifest(Struct, gc=False):
    # What the model is sent, and what the person is shown.
    checkpoint: Part | None = None
    projection_state: Part | None = None


class Tokens(Struct, gc=False, rename="camel"):
    input_tokens: Count = 0
    output_tokens: Count = 0
    cached_input_tokens: Count = 0


class Session(Struct, gc=False, rename="camel"):
    created_at: int | None = None
    updated_at: int | None = None
    title: str | None = None
    title_source: str | None = None
    token_usage: Tokens | None = None


class Turn(Struct, gc=False, rename="camel"):
    id: str | None = None
    status: str = ""
    completed_at: int | None = None


class History(Struct, gc=False):
    # Early releases of the store have no chunks.
    entries: list[Any] = []


class Snapshot(Struct, gc=False, rename="camel"):
    session: Session | None = None
    latest_turn: Turn | None = None
    history: History | None = None


class Projection(Struct, gc=False):
    snapshot: Snapshot | None = None


class Identity(Struct, gc=False):
    kind: str | None = None
    parent_session_id: str | None = None


class RuntimeState(Struct, gc=False):
    identity: Identity | None = None
    session_metadata: Any = None
    import_provenance: Any = None


class Meta(Struct, gc=False):
    title: str | None = None
    title_source: str | None = None
    git_commit: str | None = None
    git_branch: str | None = None
    config: Any = None


class Detail(Struct, gc=False, rename="camel"):
    tool_name: str | None = None
    input: Any = None
    child_session_id: str | None = None


class State(Struct, gc=False, rename="camel"):
    status: str = ""
    output: Any = None
    output_text: str | None = None
    reason: str | None = None
    error: Any = None


class Entry(Struct, gc=False, rename="camel"):
    type: str = ""
    id: str = ""
    turn_id: str | None = None
    created_at: int | None = None
    updated_at: int | None = None
    role: str | None = None
    content: Any = None
    outcome: Any = None
    text: str | None = None
    summary: list[str] = []
    detail: Detail | None = None
    state: State | None = None
    kind: str | None = None
    message: str | None = None
    details: Any = None


_decode_entries = msgspec.json.Decoder(list[Entry]).decode
# A generation is numbered by the journal's lines so far, of which a turn adds about five a call.
_FURTHEST_BACK = 5000


def latest_folder(generation: str, side_files: SideFiles) -> str:
    """`CURRENT` may move on after a sync lists the files. An earlier snapshot then serves."""
    number = int(generation) if generation.isdecimal() and len(generation) == 16 else 0
    earlier = range(number, max(number - _FURTHEST_BACK, -1), -1)
    folders = (f"generations/{each:016}" for each in earlier)
    return next((each for each in folders if side_files(f"{each}/manifest.json")), "")


def chunks_of(part: Part | None, side_files: SideFiles) -> Iterator[tuple[int, bytes]]:
    """Each chunk's Record id and bytes. One that is lost or forgotten is passed over."""
    names = (part and part.chunks) or ()
    return filter(None, (side_files(f"chunks/{name}.json") for name in names))


def entries_in(chunk: bytes) -> list[Entry]:
    try:
        return _decode_entries(chunk)
    except (msgspec.DecodeError, UnicodeDecodeError):
        wrapped = objects_in(b'{"entries":%b}' % chunk.strip())
        return as_entries(wrapped[0].get("entries") if wrapped else None)


def as_entries(values: Any) -> list[Entry]:
    objects = [each for each in values if type(each) is dict] if type(values) is list else []
    return [entry for each in objects if (entry := convert(each, Entry)[0])]
