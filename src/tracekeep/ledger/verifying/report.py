"""What verifying a proof found."""

from typing import Literal, get_args

from msgspec import Struct

FaultKind = Literal[
    "malformed",  # Not a proof, or a line of it cannot be read.
    "unverifiable",  # Nothing is shown to be wrong, but the check cannot be made.
    "untrusted_key",
    "bad_signature",
    "wrong_log",
    "edited",
    "removed",
    "inserted",
    "reordered",
    "cut_tail",
    "wrong_root",
    "rewritten",
    "unsigned",
    "incomplete",  # What is shown is sound, but something in scope is not shown.
    "bad_anchor",
    "unanchored",  # The proof is sound, but below the level that the verifier demands.
]
Level = Literal["signed", "timestamped", "witnessed", "on-chain"]
LEVELS: tuple[Level, ...] = get_args(Level)
_COUNTS = (
    *("records", "erased", "withheld", "agent_signed"),
    *("content", "content_erased", "content_withheld"),
)


class Fault(Struct, frozen=True):
    kind: FaultKind
    message: str
    position: int | None = None
    record_id: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        places = {"position": self.position, "record": self.record_id, "line": self.line}
        where = ", ".join(f"{name} {value}" for name, value in places.items() if value is not None)
        return f"{self.kind}{f' at {where}' if where else ''}: {self.message}"


class Anchored(Struct, frozen=True):
    """`by`, whom the verifier trusts, had the Trace's first `size` entries at `time`."""

    level: Level
    by: str
    time: int
    size: int
    covers_scope: bool


class ClockReset(Struct, frozen=True):
    """At `position`, log time went back from `before` to `after`."""

    position: int
    before: int
    after: int


class Report(Struct):
    """`records` counts those in scope: shown, `erased` under a logged notice, or `withheld`.

    A `partial` proof lacks what `missing` lists, and passes only if that was asked for.
    """

    ok: bool = False
    faults: list[Fault] = []
    partial: bool = False
    missing: list[Fault] = []
    scope: str = ""
    agent_id: str = ""
    agent_name: str = ""
    name_signed: bool = False  # If not, anyone may have written `agent_name` and `scope`.
    key: str | None = None
    tree_size: int = 0
    records: int = 0
    erased: int = 0
    withheld: int = 0
    agent_signed: int = 0
    origins: dict[str, int] = {}  # How the shown records say that they got there.
    content: int = 0
    content_erased: int = 0
    content_withheld: int = 0
    complete: bool = False
    completeness: str = ""
    grew_from: list[int] = []
    level: Level | None = None  # The highest that covers every record in scope.
    anchors: list[Anchored] = []
    only_history_at: int | None = None  # A witness had seen no other history of it by then.
    last_logged_at: int | None = None  # The log time of the last record in scope.
    clock_resets: list[ClockReset] = []  # Shown by a proof of a range or a whole Trace.
    not_checked: list[str] = []
    cited_agents: dict[str, str] = {}  # By id, the names of others whose records are in scope.

    def add_cited(self, cited: "Report") -> None:
        """Count an enclosed proof as part of this one."""
        for name in _COUNTS:
            setattr(self, name, getattr(self, name) + getattr(cited, name))
        for origin, number in cited.origins.items():
            self.origins[origin] = self.origins.get(origin, 0) + number
        if cited.agent_id != self.agent_id:
            self.cited_agents[cited.agent_id] = cited.agent_name
        if self.complete and not cited.complete:
            self.complete, self.completeness = False, cited.completeness
        if self.level and cited.level:
            self.level = min(self.level, cited.level, key=LEVELS.index)

    def may_be_narrowed(self) -> bool:
        """Whether anyone could have cut this proof out of a larger one."""
        return not self.name_signed and self.records < self.tree_size

    def lacks(self, missing: list[Fault]) -> None:
        if missing:
            self.missing += missing
            self.partial, self.complete = True, False
            self.completeness = "not all that is in scope is shown"

    def fail(self) -> None:
        """Reset the conclusions that were drawn before a fault was found."""
        self.ok, self.complete, self.completeness = False, False, "the proof did not verify"
        self.level, self.anchors, self.only_history_at = None, [], None
