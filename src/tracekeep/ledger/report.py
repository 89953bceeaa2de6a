"""What verifying a proof found."""

from typing import Literal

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
]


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


class Report(Struct):
    """`records` counts those in scope: shown, `erased` under a logged notice, or `withheld`."""

    ok: bool = False
    faults: list[Fault] = []
    scope: str = ""
    agent_id: str = ""
    agent_name: str = ""
    key: str | None = None
    tree_size: int = 0
    records: int = 0
    erased: int = 0
    withheld: int = 0
    agent_signed: int = 0
    content: int = 0
    content_erased: int = 0
    content_withheld: int = 0
    complete: bool = False
    completeness: str = ""
    grew_from: list[int] = []
    not_checked: list[str] = []
