"""What `forget` takes from the ledger: named records, published copies, and a secret's holders."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from tracekeep.ledger import Ledger, LedgerAdmin
from tracekeep.model.names import published_cycles
from tracekeep.query.connection import IndexReader
from tracekeep.query.sessions import Session


class LedgerErasure:
    """The index must be current: it says which records there are, and leaves the seals out."""

    def __init__(self, folder: Path, index: IndexReader) -> None:
        self.folder, self.index = folder, index
        self.uuids: set[str] = set()
        self.content: set[str] = set()

    def _add(self, where: str, bindings: Iterable[Sequence[str | int]]) -> int:
        query = f"SELECT uuid FROM _trace_records WHERE body NOT NULL AND {where}"
        found = [uuid for (uuid,) in self.index.executemany(query, bindings)]
        self.uuids.update(found)
        return len(found)

    def add_named(self, names: Iterable[str | int]) -> None:
        """Records by their ids as Records, or by their ledger ids or the start of those."""
        for name in names:
            if isinstance(name, str):
                with Ledger(self.folder) as ledger:
                    self._add("uuid = lower(?)", [(ledger.record(name)["record_id"],)])
            else:
                self._add("record_id = ?", [(name,)])

    def add_sessions(self, sessions: list[Session]) -> None:
        cycles = [each.native_id.split("/", 1) for each in sessions if each.runtime == "ledger"]
        self._add("agent_id = ? AND cycle = ?", cycles)
        published = [(published_cycles(each.runtime, each.native_id),) for each in sessions]
        self._add("cycle > ?1 AND cycle < ?1 || ':'", published)

    def add_published_from(self, fingerprints: Iterable[bytes]) -> None:
        cited = "cycle GLOB 'tracekeep.published/*' AND instr(body, ?)"
        self._add(cited, [(fingerprint.hex(),) for fingerprint in fingerprints])

    def add_holders(self, secret: str) -> None:
        with LedgerAdmin(self.folder) as admin:
            found = admin.find(secret)
        self._add("uuid = ? AND cycle != 'tracekeep.notices'", zip(found.record_ids))
        self.content.update(found.content)

    def carry_out(self) -> None:
        if self.uuids or self.content:
            with LedgerAdmin(self.folder) as admin:
                admin.erase(sorted(self.uuids), sorted(self.content), reason="forget")
