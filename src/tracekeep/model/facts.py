"""The facts that reading a Session yields.

`step` counts the lines of the Session's traces in reading order, from 1; a log beside them is step
0. Rewinds and inherited history are ranges of steps.
"""

from typing import Annotated, Any

from msgspec import Meta, Struct

# Bounded, so that no sum of a runtime's numbers can overflow SQLite's integers.
Count = Annotated[int, Meta(ge=0, lt=2**40)]
ExitCode = Annotated[int, Meta(gt=-(2**40), lt=2**40)]

COMPLETED = "completed"
INTERRUPTED = "interrupted"
FAILED = "failed"
# The variant of a call that changes the files that it names.
EDIT = "edit"


class Item(Struct, gc=False):
    item_id: int
    session_id: int
    loop_id: int | None
    loop_position: int | None
    step: int
    occurred_at: int | None
    record_id: int
    role: str
    rule: str
    heuristic: bool
    text: str | None
    # The JSON members of a call's value: arguments, directory and shell structure.
    detail: bytes | None = None
    # The ids of other Records that say the same, each after a comma.
    witnesses: str | None = None
    # The category of instructions and context; the representation of reasoning; or `EDIT`.
    variant: str | None = None
    has_images: bool | None = None
    tool_name: str | None = None
    call_item_id: int | None = None
    failed: bool | None = None
    exit_code: int | None = None
    duration_ms: int | None = None
    truncated: bool | None = None
    output_tokens: int | None = None
    # The key of the child Session that a delegation, activity or report is about.
    other_session: str | None = None
    # JSON arrays: the programs that a command runs, the files that a call names.
    programs: str | None = None
    files: str | None = None


class Loop(Struct, gc=False):
    loop_id: int
    session_id: int
    step: int
    native_id: str | None
    start_record_id: int
    started_at: int | None
    rule: str
    heuristic: bool
    end_record_id: int | None = None
    ended_at: int | None = None
    outcome: str | None = None
    model: str | None = None
    effort: str | None = None
    context_window: int | None = None
    items: int = 0
    # Whether it has an input, prose or a call, after which a person's input is steering.
    begun: bool = False


class Usage(Struct, gc=False, frozen=True):
    """`input` includes `cached` and `cache_write`; `output` includes `reasoning`."""

    input: int
    output: int
    cached: int | None = None
    cache_write: int | None = None
    # The part of `cache_write` that is kept for an hour, which costs more.
    cache_write_1h: int | None = None
    reasoning: int | None = None


class ModelCall(Struct, gc=False):
    call_id: int
    session_id: int
    loop_id: int | None
    step: int
    record_id: int
    occurred_at: int | None
    model: str | None
    usage: Usage


class Parent(Struct, frozen=True):
    """A link that a Record states. `key` names the other Session, indexed or not."""

    key: str
    record_id: int
    rule: str
    heuristic: bool = False


class Header(Struct):
    """What is known of the Session as a whole."""

    identity_record_id: int | None = None
    rule: str | None = None
    name: str | None = None
    working_directory: str | None = None
    # The first words of the first input, to recognise the Session by.
    opening: str | None = None
    forked_from: Parent | None = None
    delegated_from: Parent | None = None
    # The earliest time in a Record that no fork would copy, such as a header.
    own_time: int | None = None
    # The times of the first entry of history and of the latest Record.
    first_time: int | None = None
    last_time: int | None = None
    # The Session's own Records show that the steps up to this one were copied from another.
    copied_through: int = 0
    # The last step that `forked_from` accounts for, if only some. A fork that names no parent
    # has a copy of the line in which its parent names a grandparent.
    named_through: int | None = None
    # Whether `copied_through` is all that was copied: later history that is shared is coincidence.
    copied_no_more: bool = False
    # The subagents that it started, by key, for those whose own Records do not say so.
    launched: dict[str, Parent] = {}
    # The latest running totals that its runtime reported, by model or under "". A Session that was
    # forgotten and then resumed begins with those that it had.
    totals: dict[str, Usage] = {}


class Amendment(Struct):
    """A later line changed what an earlier one meant: set `values` on that row."""

    table: str
    row_id: int
    values: dict[str, Any]


class Facts(Struct):
    """What was found since the facts were last taken."""

    items: list[Item] = []
    loops: dict[int, Loop] = {}
    dropped_loops: list[int] = []
    model_calls: dict[int, ModelCall] = {}
    amendments: list[Amendment] = []
    # (first item id, last item id, step or None for any, record id)
    witnesses: list[tuple[int, int, int | None, int]] = []
    # (key, step, record id, time) of each entry of history that a fork would copy.
    history: list[tuple[str, int, int, int | None]] = []
    # Keys that only relatives share, by which they find each other.
    family_keys: set[str] = set()
