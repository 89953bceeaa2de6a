"""Checking the archive against the signed seals."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby

import msgspec

from tracekeep.errors import NotFoundError, StoreError
from tracekeep.evidence import journal, seals
from tracekeep.evidence.store import DamagedRecordError, Evidence, Source, StoredFrame, describe
from tracekeep.figures import count
from tracekeep.folder import printable
from tracekeep.ledger.signing.merkle import Frontier, leaf_hash
from tracekeep.ledger.verifying.scopes import time_text
from tracekeep.proving.findings import ARCHIVE, LEDGER, RESEALED, AuditReport, Finding
from tracekeep.proving.signed import Signed, Statement
from tracekeep.sync.sealing import record_id_of


class ArchiveAudit:
    def __init__(self, evidence: Evidence, signed: Signed, report: AuditReport) -> None:
        self.evidence, self.signed, self.report = evidence, signed, report
        self.path = printable(str(evidence.path))
        self.journal = {record_id_of(entry): entry for entry in journal.entries(evidence)}
        waiting = [
            e.data for e in self.journal.values() if e.kind == journal.FORGOTTEN and not e.logged
        ]
        forgotten = [*signed.of_kind(journal.FORGOTTEN), *waiting]
        self.forgotten_records = {each for data in forgotten for each in data.get("record_ids", ())}
        self.forgotten_sources = {each for data in forgotten for each in data.get("source_ids", ())}

    def findings(self) -> Iterator[Finding]:
        yield from self._journal()
        seal_entries = {e.entry_id: e for e in self.journal.values() if e.kind == journal.SEAL}
        with_content = {
            key for key, entry in seal_entries.items() if "content_digest" in entry.data
        }
        gone = set()
        for entry_id, rows in groupby(seals.leaves(self.evidence), key=lambda row: row.entry_id):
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
        resealed: dict[tuple[int, bool], dict[int, int]] = defaultdict(dict)
        for first, entry_id, is_sealed, is_same, at, records in seals.resealed(self.evidence):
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
        has_no_seal = not signed and self.evidence.record_count() > 0
        return has_no_seal or bool(self.journal.keys() - signed.keys())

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
        source = self._sources.get(leaf.source_id)
        whose = f" of {describe(source)}" if source else ""
        message = (
            f"its copy in {self.path} does not match the seal, from Record {first + index}{whose}"
        )
        # With the hash in its id, accepting this damage accepts no later one.
        name = f"frame:{first}:{seals.hash_of_rows(self.evidence, first)}"
        return Finding(name, ARCHIVE, path, leaf.position + index + 1, message)

    @cached_property
    def _sources(self) -> dict[int, Source]:
        return {source.source_id: source for source in self.evidence.sources()}

    def _first_mismatch(self, frame: StoredFrame, leaf: seals.Leaf) -> int | None:
        first = frame.first_record_id
        self.evidence.check(frame)
        for index in sorted(frame.holes):
            if index in frame.lost or first + index not in self.forgotten_records:
                return index
            self.report.forgotten_records += 1
        return None if seals.matches(self.evidence, first, leaf) else 0

    def _unsealed(self) -> Iterator[Finding]:
        """Records that came after the last seal wait for one. Any others were slipped in."""
        for first, records, passed_over in seals.uncovered(self.evidence):
            self.report.unsealed_records += records
            if passed_over:
                yield self._fault(f"frame:{first}", f"no seal covers the Records from {first} on")

    def _fault(self, name: str, message: str) -> Finding:
        return Finding(name, ARCHIVE, self.path, None, message)
