"""What `forget` takes from the ledger: named records, published copies, and a secret's holders."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from tracekeep.ledger import ErasedError, Ledger, LedgerAdmin, LedgerReader
from tracekeep.ledger.erasure import Erased
from tracekeep.ledger.storage.location import is_attached
from tracekeep.model.ids import FIRST_LEDGER_RECORD
from tracekeep.model.names import published_cycles
from tracekeep.query.connection import IndexReader
from tracekeep.query.records import find_record
from tracekeep.query.sessions import Session


class LedgerErasure:
    """The index must be current: it says which records there are, and leaves the seals out."""

    def __init__(self, folder: Path, index: IndexReader) -> None:
        if is_attached(folder):  # Out of reach, it may hold copies that the index has not seen.
            LedgerReader(folder).close()
        self.folder, self.index = folder, index
        # By their ids as Records: two owners may use one UUID.
        self.uuids: dict[int, str] = {}
        self.content: set[str] = set()

    def _add(self, where: str, bindings: Iterable[Sequence[str | int]]) -> None:
        query = f"SELECT record_id, uuid FROM _trace_records WHERE body NOT NULL AND {where}"
        self.uuids.update(self.index.executemany(query, bindings))

    def add_named(self, names: Iterable[str | int]) -> None:
        """Records by their ids as Records, or by their ledger ids or the start of those."""
        self._add("record_id = ?", zip(find_record(self.index, name) for name in names))

    def add_content(self, digests: Iterable[str]) -> None:
        for digest in digests:
            with Ledger(self.folder) as ledger, suppress(ErasedError):
                ledger.content(digest.lower())
                self.content.add(digest.lower())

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
        self._add("record_id = ?", zip(FIRST_LEDGER_RECORD + each for each in found.sequences))
        self.content.update(found.content)

    def carry_out(self) -> Erased:
        if not (self.uuids or self.content):
            return Erased([], [])
        with LedgerAdmin(self.folder) as admin:
            sequences = sorted(record_id - FIRST_LEDGER_RECORD for record_id in self.uuids)
            return admin.erase(sequences, sorted(self.content), reason="forget")
