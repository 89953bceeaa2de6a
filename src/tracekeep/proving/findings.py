"""What an audit reports."""

from msgspec import Struct

# A file that its runtime only appends to was changed. These fail an audit until accepted.
EDITED = "edited"
CUT = "cut"
# The stores do not match the seals. These fail too.
ARCHIVE = "archive"
LEDGER = "ledger"
# Listed, with their cause unknown.
CHANGED = "changed"
DELETED = "deleted"
UNREADABLE = "unreadable"
# Listed too: some log times are wrong, though nothing was changed.
CLOCK = "clock"
# Listed too: a forgotten secret was in a name that a seal covered.
RESEALED = "resealed"
# Listed too: a runtime rewrote its file in a newer layout, and it says what it said before.
MIGRATED = "migrated"

FAILURES = (EDITED, CUT, ARCHIVE, LEDGER)


class Finding(Struct):
    # Names it for `accept`. It is the same before and after a sync.
    id: str
    kind: str
    path: str
    # The first line that differs, from 1.
    line: int | None
    message: str


class AuditReport(Struct):
    ok: bool = True
    failures: list[Finding] = []
    accepted: list[Finding] = []
    notes: list[Finding] = []
    # What was checked.
    seals: int = 0
    records: int = 0
    files: int = 0
    traces: int = 0
    forgotten_records: int = 0
    forgotten_sources: int = 0
    unsealed_records: int = 0
    not_checked: list[str] = []
