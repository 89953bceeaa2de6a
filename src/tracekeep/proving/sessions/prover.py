"""Writing a proof of exactly the raw Records of a Session, a Loop or an Item."""

import logging
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, groupby

import msgspec
from msgspec import Struct

from tracekeep.errors import InvalidInputError, NotFoundError, StoreError
from tracekeep.evidence import journal, seals
from tracekeep.evidence.store import Evidence
from tracekeep.ledger import Ledger, Log
from tracekeep.ledger.signing.key_texts import Given
from tracekeep.ledger.signing.merkle import SubtreeReader, node_hash, prove_inclusion
from tracekeep.ledger.verifying.lines import End, Line, encode_line
from tracekeep.model.ids import STRIDE
from tracekeep.proving.sessions import lines
from tracekeep.proving.sessions.scope import Ranges
from tracekeep.query.connection import IndexReader
from tracekeep.query.masked.records import RecordMasker
from tracekeep.query.sessions import Session
from tracekeep.sync.sealing import record_id_of

_RECORDS_OF_ITEMS = "SELECT value FROM items, json_each(record_ids) WHERE {} = ?1"


class ProofSummary(Struct):
    scope: str
    # The verifier key that checks it.
    key: str
    records: int = 0
    withheld: int = 0
    forgotten: int = 0


def chosen_records(
    index: IndexReader, session: Session, loop: int | None, item: int | None
) -> tuple[str, set[int]]:
    """The scope in words, and its Records."""
    scope = f"{session.runtime} Session {session.native_id}"
    if item is not None:
        scope, query, binding = f"Item {item} of {scope}", _RECORDS_OF_ITEMS.format("item_id"), item
    elif loop is not None:
        scope, binding = f"Loop {loop} of {scope}", session.session_id * STRIDE + loop
        # An end with no time of its own is the next Loop's first Record.
        query = f"""{_RECORDS_OF_ITEMS.format("loop_id")}
            UNION SELECT record_id FROM _model_calls WHERE loop_id = ?1
            UNION SELECT start_record_id FROM _loops WHERE loop_id = ?1
            UNION SELECT end_record_id FROM _loops
            WHERE loop_id = ?1 AND coalesce(ended_at, outcome) NOT NULL"""
    else:
        query = (
            "SELECT record_id FROM _records JOIN _sources USING (source_id) WHERE session_id = ?"
        )
        return scope, {found for (found,) in index.execute(query, (session.session_id,))}
    within = binding // STRIDE == session.session_id
    found = {each for (each,) in index.execute(query, (binding,))} if within else set()
    if not found:
        raise NotFoundError(f"there is no {scope}")
    return scope, found


class SessionProver:
    def __init__(
        self,
        evidence: Evidence,
        ledger: Ledger,
        summary: ProofSummary,
        masker: RecordMasker | None,
        checkpoint: Given,
    ) -> None:
        self.evidence, self.ledger, self.summary = evidence, ledger, summary
        # None to withhold no secret.
        self.masker, self.checkpoint = masker, checkpoint

    def proof(self, session: Session, record_ids: set[int]) -> Iterator[bytes]:
        header = lines.Header(lines.VERSION, session.runtime, session.native_id, self.summary.scope)
        self._sign_scope(header, record_ids)
        return map(encode_line, chain([header], self._notes(record_ids), self._body(record_ids)))

    def _sign_scope(self, header: lines.Header, record_ids: set[int]) -> None:
        ranges = Ranges()
        for record_id in sorted(record_ids):
            ranges.add(record_id)
        with closing(Log.open(self.evidence.path.parent)) as log, log.store.reading() as view:
            if signature := log.sign_statement(view, header.statement(ranges)):
                header.records, header.signature = list(ranges), signature
            else:
                logging.getLogger("tracekeep.ledger").warning(
                    "The log's key is not at hand to sign the proof's scope, so it may verify only "
                    "with --partial."
                )

    def _notes(self, record_ids: set[int]) -> Iterator[Line]:
        """The signed notes that say which of the Records were forgotten."""
        for note in journal.entries(self.evidence, journal.FORGOTTEN):
            if note.logged and not record_ids.isdisjoint(note.data.get("record_ids", ())):
                proof = self.ledger.proof(record_id_of(note), reveal_secrets=True)
                yield lines.Forgotten(b"".join(proof).decode())

    def _body(self, record_ids: set[int]) -> Iterator[Line]:
        for entry_id, frames in groupby(
            self._sealed_frames(record_ids), key=lambda row: row.entry_id
        ):
            entry = journal.entry(self.evidence, entry_id)
            assert entry is not None
            proof = self.ledger.proof(
                record_id_of(entry), checkpoint=self.checkpoint, reveal_secrets=True
            )
            yield lines.Seal(b"".join(proof).decode())
            leaves = {
                each.first_record_id: each.hash for each in seals.leaves(self.evidence, entry_id)
            }
            node, indexes = _tree(list(leaves.values())), {f: i for i, f in enumerate(leaves)}
            for sealed in frames:
                first, leaf = sealed.first_record_id, sealed.encoded or b""
                self._refuse_secret_name(leaf)
                path = prove_inclusion(indexes[first], len(leaves), node)
                yield lines.Frame(leaf.decode(), indexes[first], path)
                yield from self._records(first, leaf, record_ids)
        yield End()

    def _refuse_secret_name(self, leaf: bytes) -> None:
        """A seal commits to the file's name, so no proof can leave that out."""
        name = msgspec.json.decode(leaf, type=seals.Leaf).name
        if self.masker and (shown := self.masker.known.mask_name(name)) != name:
            raise InvalidInputError(
                f"a proof must name the file {shown}, and that name holds a likely secret. Prove "
                "a Loop or an Item of another file, forget the secret, or give --reveal-secrets."
            )

    def _sealed_frames(self, record_ids: set[int]) -> Iterator[seals.SealedLeaf]:
        covered = 0
        for record_id in sorted(record_ids):
            if record_id >= covered:
                frame = self.evidence.frame(record_id)
                covered = frame.first_record_id + len(frame.sizes)
                if (row := seals.logged_leaf(self.evidence, frame.first_record_id)) is None:
                    raise StoreError(f"Record {record_id} is not sealed yet. Run `tracekeep sync`.")
                yield row

    def _records(self, first: int, leaf: bytes, record_ids: set[int]) -> Iterator[Line]:
        frame, summary = self.evidence.frame(first), self.summary
        records, salts = self.evidence.records(frame), seals.salts_of(self.evidence, first)
        commitments, others = seals.commitments_of(self.evidence, first), []
        if seals.digest_of(commitments) != msgspec.json.decode(leaf, type=seals.Leaf).digest:
            raise self.evidence.damaged(first)
        for index, record in enumerate(records):
            if first + index not in record_ids:
                others.append(commitments[index])
                continue
            if others:
                yield lines.Hidden(b"".join(others))
                others.clear()
            if index in frame.erased:
                summary.forgotten += 1
                yield lines.Hidden(commitments[index], lines.FORGOTTEN)
            elif index in frame.lost:
                raise self.evidence.lost(first + index)
            elif self.masker and self.masker.mask(first + index, record) != record:
                summary.withheld += 1
                yield lines.Hidden(commitments[index], lines.SECRET)
            else:
                summary.records += 1
                yield lines.Shown.of(salts[index], record)
        if others:
            yield lines.Hidden(b"".join(others))


def _tree(leaves: list[bytes]) -> SubtreeReader:
    """The hash of each perfect subtree, by its level and its place in that level."""
    levels = [leaves]
    while len(levels[-1]) > 1:
        levels.append(list(map(node_hash, levels[-1][::2], levels[-1][1::2])))
    return lambda level, at: levels[level][at]
