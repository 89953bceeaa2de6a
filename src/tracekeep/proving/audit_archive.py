"""Checking the archive against the signed seals."""

from collections import defaultdict
from collections.abc import Iterator
from hashlib import sha256
from itertools import groupby

import msgspec

from tracekeep.errors import NotFoundError, StoreError
from tracekeep.evidence import seals
from tracekeep.evidence.store import DamagedRecordError, Evidence, StoredFrame, describe
from tracekeep.figures import count
from tracekeep.folder import printable
from tracekeep.ledger.proofs.scopes import time_text
from tracekeep.ledger.signing.merkle import Frontier, leaf_hash
from tracekeep.proving.findings import ARCHIVE, LEDGER, RESEALED, AuditReport, Finding
from tracekeep.proving.signed import Signed, Statement
from tracekeep.sync.sealing import record_id_of


class ArchiveAudit:
    def __init__(self, evidence: Evidence, signed: Signed, report: AuditReport) -> None:
        self.evidence, self.signed, self.report = evidence, signed, report
        self.path = printable(str(evidence.path))
        self.journal = {record_id_of(entry): entry for entry in seals.entries(evidence)}
        waiting = [
            e.data for e in self.journal.values() if e.kind == seals.FORGOTTEN and not e.logged
        ]
        forgotten = [*signed.of_kind(seals.FORGOTTEN), *waiting]
        self.forgotten_records = {each for data in forgotten for each in data.get("record_ids", ())}
        self.forgotten_sources = {each for data in forgotten for each in data.get("source_ids", ())}

    def findings(self) -> Iterator[Finding]:
        yield from self._journal()
        sealed = self.evidence.db.execute(f"SELECT * FROM {seals.LEAVES} ORDER BY 1, 2")
        seal_entries = {e.entry_id: e for e in self.journal.values() if e.kind == seals.SEAL}
        with_content = {
            key for key, entry in seal_entries.items() if "content_digest" in entry.data
        }
        gone = set()
        for entry_id, rows in groupby(sealed, key=lambda row: row[0]):
            tree, contents = Frontier(), []
            for _, first, source_id, digest, content_hash, leaf in rows:
                tree.push(digest if leaf is None else leaf_hash(leaf))
                contents.append(content_hash or b"")
                if leaf is None and source_id in self.forgotten_sources:
                    gone.add(source_id)
                elif source_id is not None and (problem := self._frame(first, leaf, content_hash)):
                    yield problem
            entry = seal_entries.pop(entry_id, None)
            if entry is None or tree.root().hex() != entry.data["root"]:
                yield self._fault(
                    f"seal:{entry_id}:{tree.root().hex()[:8]}",
                    f"what it holds does not give the root of seal {entry_id}",
                )
            elif entry.data.get("content_digest") not in (None, seals.digest_of(contents)):
                name = f"seal:{entry_id}:{seals.digest_of(contents)[:8]}"
                yield self._fault(name, f"what it holds is not the content of seal {entry_id}")
            self.report.seals += entry is not None and record_id_of(entry) in self.signed.statements
        for entry_id in seal_entries:
            yield self._fault(f"seal:{entry_id}", f"it has lost what seal {entry_id} covers")
        self.report.forgotten_sources = len(gone)
        yield from self._resealed(with_content)
        yield from self._unsealed()

    def _resealed(self, with_content: set[int]) -> Iterator[Finding]:
        """A frame whose name was redacted has a new leaf, with the content that it had before.

        Only the seals `with_content` can show that.
        """
        rows = self.evidence.db.execute(
            """SELECT first_record_id, former.entry_id, sealed.entry_id NOT NULL,
                former.content_hash IS sealed.content_hash, at, length(fingerprints) / 32
            FROM former_leaves AS former LEFT JOIN sealed USING (first_record_id)
            LEFT JOIN journal ON journal.entry_id = sealed.entry_id
            LEFT JOIN frames USING (first_record_id)"""
        )
        resealed: dict[tuple[int, bool], dict[int, int]] = defaultdict(dict)
        for first, entry_id, is_sealed, is_same, at, records in rows:
            if not is_sealed or (entry_id in with_content and not is_same):
                message = f"the Records from {first} on are not those of seal {entry_id}"
                yield self._fault(f"frame:{first}:resealed", message)
            elif at and records:
                resealed[at, entry_id in with_content][first] = records
        for (at, is_shown), frames in sorted(resealed.items()):
            outcome = (
                "their content is that of their earlier seal"
                if is_shown
                else "their earlier seal, by release 0.1.0, no longer vouches for them"
            )
            message = (
                f"{count(sum(frames.values()), 'Record')} got a new seal under a redacted name at"
                f" {time_text(at)}; {outcome}"
            )
            yield Finding(f"resealed:{min(frames)}", RESEALED, self.path, None, message)

    def _journal(self) -> Iterator[Finding]:
        """The archive's journal and the ledger's copy of it must agree."""
        signed = self.signed.statements
        if self.signed.faults and not signed:
            return
        lacking = [
            uuid for uuid, entry in self.journal.items() if entry.logged and uuid not in signed
        ]
        if lacking:
            message = f"it lacks {len(lacking):,} of the seals and notes that were logged in it"
            yield Finding(f"unlogged:{lacking[0][:8]}", LEDGER, self.signed.path, None, message)
        elif self.is_unsigned():
            message = "the archive has history or notes that it has not signed; `sync` signs them"
            yield Finding("unsigned", LEDGER, self.signed.path, None, message)
        differing = [
            uuid
            for uuid, statement in signed.items()
            if (entry := self.journal.get(uuid)) is None
            or Statement(entry.kind, entry.data) != statement
        ]
        if differing:
            message = f"it lacks or has altered {len(differing):,} of the signed seals and notes"
            yield self._fault(f"journal:{differing[0][:8]}+{len(differing)}", message)

    def is_unsigned(self) -> bool:
        """A sync that is at work, or was stopped, leaves this too."""
        signed = self.signed.statements
        has_history = self.evidence.db.execute("SELECT EXISTS (SELECT 1 FROM frames)").get
        return bool(self.journal.keys() - signed.keys()) or (has_history and not signed)

    def _frame(
        self, first: int, encoded: bytes | None, content_hash: bytes | None
    ) -> Finding | None:
        try:
            leaf = msgspec.json.decode(encoded or b"", type=seals.Leaf)
        except msgspec.DecodeError:
            return self._fault(
                f"frame:{first}", f"the Records from {first} on are gone, and were not forgotten"
            )
        try:
            frame = self.evidence.frame(leaf.first_record_id)
            index = self._first_mismatch(frame, leaf)
        except DamagedRecordError as error:
            index = max(error.record_id - first, 0)
        except (NotFoundError, StoreError, msgspec.DecodeError, ValueError, LookupError):
            index = 0
        if leaf.first_record_id != first or content_hash not in (None, leaf.content_hash()):
            index = 0
        self.report.records += leaf.records
        if index is None:
            return None
        places = self.evidence.places(leaf.source_id)
        path = printable(places[0].path) if places else leaf.name
        whose = "".join(
            f" of {describe(each)}"
            for each in self.evidence.sources("source_id = ?", leaf.source_id)
        )
        message = (
            f"its copy in {self.path} does not match the seal, from Record {first + index}{whose}"
        )
        name = f"frame:{first}:{self._state_of(first)}"
        return Finding(name, ARCHIVE, path, leaf.position + index + 1, message)

    def _state_of(self, first: int) -> str:
        """Tells one damage from another, so that accepting it accepts no later one."""
        rows = self.evidence.db.execute(
            "SELECT * FROM frames WHERE first_record_id = :first;"
            " SELECT generation_id, position FROM runs WHERE first_record_id = :first LIMIT 1",
            {"first": first},
        )
        return sha256(msgspec.msgpack.encode(list(rows))).hexdigest()[:8]

    def _first_mismatch(self, frame: StoredFrame, leaf: seals.Leaf) -> int | None:
        first = frame.first_record_id
        for _ in self.evidence.pieces(frame):
            pass
        for index in sorted(frame.holes):
            if index in frame.lost or first + index not in self.forgotten_records:
                return index
            self.report.forgotten_records += 1
        in_place = self.evidence.db.execute(
            "SELECT 1 FROM sources JOIN generations USING (source_id)"
            " JOIN runs ON runs.generation_id = generations.generation_id"
            " LEFT JOIN sessions USING (session_id) WHERE (source_id, number, position,"
            " first_record_id, runs.records, sources.runtime, kind, framing)"
            " = (?, ?, ?, ?, ?, ?, ?, ?) AND coalesce(?, key) IS key",
            (leaf.source_id, leaf.generation, leaf.position, first, leaf.records, leaf.runtime,
             leaf.kind, leaf.framing, leaf.session),
        ).get  # fmt: skip
        digest = seals.digest_of(seals.commitments_of(self.evidence, first))
        return None if in_place and digest == leaf.digest else 0

    def _unsealed(self) -> Iterator[Finding]:
        """Records that came after the last seal wait for one. Any others were slipped in."""
        rows = self.evidence.db.execute(
            "SELECT first_record_id, length(fingerprints) / 32,"
            " first_record_id < (SELECT max(first_record_id) FROM sealed) FROM frames"
            " WHERE first_record_id NOT IN (SELECT first_record_id FROM sealed)"
        )
        for first, records, passed_over in rows:
            self.report.unsealed_records += records
            if passed_over:
                yield self._fault(f"frame:{first}", f"no seal covers the Records from {first} on")

    def _fault(self, name: str, message: str) -> Finding:
        return Finding(name, ARCHIVE, self.path, None, message)
