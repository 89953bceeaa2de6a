"""Finding a secret wherever the archive and the index hold it."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self

from tracekeep import secrets
from tracekeep.compression import decompress
from tracekeep.evidence import erasure
from tracekeep.evidence.archive import now_ms
from tracekeep.evidence.finding import records_holding
from tracekeep.evidence.metadata import all_metadata
from tracekeep.evidence.store import Evidence, Source
from tracekeep.evidence.tombstones import OURS, Tombstones
from tracekeep.keep.forget.plan import Plan
from tracekeep.model.ids import FIRST_LEDGER_SESSION, STRIDE, id_range
from tracekeep.query.connection import IndexReader
from tracekeep.secrets.matching import Matcher, hash_secret
from tracekeep.secrets.spellings import from_base64
from tracekeep.sync.workers import Workers

_FRAMES_IN_A_JOB = 16
_PARALLEL_FROM_BYTES = 32 << 20
# As in Kubernetes, or after a user's name as in HTTP. It needs a letter and a digit, because some
# services take the token as the name, and a common word such as `api_token` as the password.
_PASSWORD_ALONE = re.compile(r"(?:[!-9;-~]*:)?+(?=.*\d)(?=.*[A-Za-z])([!-~]+)").fullmatch
_SHORTEST_INNER_SECRET = 8


class Secret(NamedTuple):
    # The text that was given and, if that is base64, the credentials in it.
    texts: list[str]
    # What is in a Record now goes wherever it stands. Names, like later lines, need a very short
    # secret to be a whole word, since ids hold any few characters by chance.
    anywhere: Matcher
    as_word: Matcher

    @classmethod
    def of(cls, given: str) -> Self:
        texts = [given.strip(), *_credentials_in(given.strip())]
        hashes = [each for text in texts for each in hash_secret(text)]
        return cls(texts, Matcher(hashes), Matcher(hashes, whole_words=True))


def _credentials_in(encoded: str) -> list[str]:
    """`secrets --reveal` prints a credential that it found in base64 with all that base64."""
    text = from_base64(encoded)
    found = [text[each.start : each.end] for each in secrets.find(text)]
    if not found and (password := _PASSWORD_ALONE(text.strip())):
        found = [password[1]]
    return [each for each in found if len(each) >= _SHORTEST_INNER_SECRET]


def add_matches(plan: Plan, workers: Workers, secret: Secret, since_revision: int) -> None:
    """Add what holds it, and keep it out from now on. Unchanged Sources are not read again."""
    evidence, matcher = plan.evidence, secret.anywhere
    records = in_sources(evidence, workers, matcher, evidence.sources_changed_after(since_revision))
    joined: set[int] = set()
    for indexed_id, cited in _in_index(plan.index, secret):
        plan.indexed_sessions.add(indexed_id)
        # Either its reader put the secret together, or the Records' bytes are damaged.
        if records.isdisjoint(cited) and evidence.sources_of(indexed_id):
            joined.update(cited)
    everywhere = plan.tombstones[OURS, None]
    everywhere.fingerprints |= plan.add_records(records | joined)
    for each in evidence.with_tails():
        if matcher.is_in(tail := evidence.tail(each.generation_id)):
            plan.tails.add(each.generation_id)
            session_id = evidence.source(each.source_id).session_id
            plan.tombstones[OURS, session_id].update(erasure.tombstone_of_line(tail, each.records))
    for row in all_metadata(evidence):
        if matcher.is_in((row.metadata or "").encode()):
            plan.metadata[row.runtime, row.native_id] = now_ms()
    known = Tombstones(evidence).secrets()
    for text in secret.texts:
        if not (known and known.has_secret(text)):
            everywhere.secrets.update(hash_secret(text))


def in_frames(folder: Path, secret: Matcher, first_record_ids: list[int]) -> Iterator[set[int]]:
    with Evidence(folder) as evidence:
        yield records_holding(evidence, secret, map(evidence.frame, first_record_ids))


def in_sources(
    evidence: Evidence, workers: Workers, secret: Matcher, sources: list[Source]
) -> set[int]:
    if (work := sum(source.size for source in sources)) >= _PARALLEL_FROM_BYTES:
        workers.start(work)
    arguments, ids = (evidence.path.parent, secret), evidence.frame_ids(sources)
    return set().union(*workers.in_batches(in_frames, arguments, ids, _FRAMES_IN_A_JOB))


def _in_index(index: IndexReader, secret: Secret) -> Iterator[tuple[int, list[int]]]:
    """For each text that holds it: its Session and its Records. The ledger's are left out."""
    for block_id, data in index.execute(
        "SELECT block_id, data FROM _blocks WHERE block_id < ?", id_range(FIRST_LEDGER_SESSION)[:1]
    ):
        if secret.anywhere.is_in(block := decompress(data)):
            yield from _in_block(index, secret.anywhere, block_id, block)
    query = "SELECT session_id, concat_ws(char(10), key, name, working_directory, opening)"
    for session_id, text in index.execute(f"{query} FROM _sessions WHERE runtime != 'ledger'"):
        if secret.as_word.is_in(text.encode()):
            yield session_id, []
    query = "SELECT session_id, record_id, value FROM _session_facts WHERE session_id < ?"
    for session_id, record_id, text in index.execute(query, (FIRST_LEDGER_SESSION,)):
        if secret.as_word.is_in(text.encode()):
            yield session_id, [record_id]


def _in_block(
    index: IndexReader, secret: Matcher, block_id: int, block: bytes
) -> Iterator[tuple[int, list[int]]]:
    session_id, edges, cited = block_id // STRIDE, {0, len(block)}, {}
    for start, size, record_ids in index.execute(
        "SELECT text_start, coalesce(text_bytes, 0) + coalesce(detail_bytes, 0),"
        " concat(record_id, witnesses) FROM _items WHERE item_id BETWEEN ? AND ? AND block_id = ?",
        (*id_range(session_id), block_id),
    ):
        edges |= {start, start + size}
        cited[start] = list(map(int, record_ids.split(",")))
    for start, end in pairwise(sorted(edges)):
        if secret.is_in(block[start:end]):
            yield session_id, cited.get(start, [])
