"""All that a Session holds, in parts that do not change when it grows."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import apsw
import msgspec

from tracekeep.compression import decompress
from tracekeep.evidence.metadata import metadata_state, read_metadata
from tracekeep.evidence.store import Evidence, Source
from tracekeep.model.ids import STRIDE, id_range
from tracekeep.secrets import bare
from tracekeep.secrets.found import Document

# Each with the id of the Record that it is or comes from, if there is one.
Documents = list[tuple[int | None, Document]]

_BODIES_IN_A_PART = 500


class Part(NamedTuple):
    name: str
    # Differs whenever the documents do.
    state: bytes
    read: Callable[[], Documents]


class _Detail(msgspec.Struct, omit_defaults=True):
    """Without the shell structure, which only repeats the script."""

    arguments: msgspec.Raw = msgspec.Raw()
    working_directory: msgspec.Raw = msgspec.Raw()


def in_sources(evidence: Evidence, sources: list[Source]) -> Iterator[Part]:
    """The Records of these Sources in every generation, and their half-written lines."""
    for first, version in evidence.frame_versions(sources):
        yield Part(f"frame {first}", version, partial(records, evidence, first))
    for each in evidence.with_tails(sources):
        read = partial(_tail, evidence, each.generation_id)
        yield Part(f"tail {each.generation_id}", each.compressed_tail or b"", read)


def records(evidence: Evidence, first: int) -> Documents:
    frame = evidence.frame(first)
    return list(enumerate(evidence.records(frame), frame.first_record_id))


def _tail(evidence: Evidence, generation_id: int) -> Documents:
    return [(None, evidence.tail(generation_id))]


def indexed(index: apsw.Connection, session_id: int) -> Iterator[Part]:
    """The texts and arguments of its Items. A reader may join or unescape what Records hold."""
    query = "SELECT block_id, data FROM main._blocks WHERE block_id BETWEEN ? AND ?"
    places: dict[int, list[Any]] = {}
    for block_id, data in index.execute(query, id_range(session_id)):
        yield Part(f"block {block_id}", data, partial(_items, index, block_id, data, places))


def _items(
    index: apsw.Connection, block_id: int, data: bytes, places: dict[int, list[Any]]
) -> Documents:
    if not places:  # No index leads from a block to its Items, so all are read at once.
        for block_of_item, *place in index.execute(
            "SELECT block_id, item_id, record_id, text_start, coalesce(text_bytes, 0), detail_bytes"
            " FROM main._items WHERE item_id BETWEEN ? AND ? AND block_id NOT NULL",
            id_range(block_id // STRIDE),
        ):
            places.setdefault(block_of_item, []).append(place)
    block, found = decompress(data), Documents()
    for item_id, record_id, start, size, detail_size in places.get(block_id, ()):
        text, arguments = block[start : (end := start + size)], b""
        found.append((record_id, text.decode()))
        if detail_size:
            detail = msgspec.json.decode(b"{%b}" % block[end : end + detail_size], type=_Detail)
            found.append((record_id, arguments := msgspec.json.encode(detail)))
        for value in bare.values_in(text, arguments):
            if line := bare.with_its_name(value, _what_led_to(index, item_id) + arguments):
                found.append((record_id, line))
    return found


def _what_led_to(index: apsw.Connection, item_id: int) -> bytes:
    """The end of an output's call, or else of the Item before."""
    place = index.execute(
        """SELECT data, text_start, text_bytes FROM main._items JOIN main._blocks USING (block_id)
        WHERE text_bytes AND item_id / ?2 = ?1 / ?2 AND item_id = (
            SELECT coalesce(call_item_id, item_id - 1) FROM main._items WHERE item_id = ?1)""",
        (item_id, STRIDE),
    ).get
    if place is None:
        return b""
    data, start, size = place
    return decompress(data)[start : start + size][-bare.CONTEXT_BYTES :] + b"\n"


def logged(index: apsw.Connection, folder: Path, key: str) -> Iterator[Part]:
    """The records of a decision cycle, with the content that they cite."""
    agent_id, _, cycle = key.partition("/")
    rows = index.execute(
        "SELECT record_id, CAST(body AS BLOB) FROM main._trace_records"
        " WHERE cycle = ? AND agent_id = ? AND body NOT NULL ORDER BY record_id",
        (cycle, agent_id),
    )
    while bodies := list[Any](islice(rows, _BODIES_IN_A_PART)):
        state = msgspec.msgpack.encode(bodies)
        yield Part(f"cycle {bodies[0][0]}", state, partial(_with_content, folder, agent_id, bodies))


def _with_content(folder: Path, agent_id: str, bodies: list[Any]) -> Documents:
    from tracekeep.ledger import LedgerReader
    from tracekeep.ledger.records.checking import refs_in

    cited = [(record_id, ref["sha256"]) for record_id, body in bodies for ref in refs_in(body)]
    if not cited:
        return bodies
    with LedgerReader(folder) as ledger:
        return bodies + [(each, ledger.content(agent_id, sha256) or b"") for each, sha256 in cited]


def described(
    index: apsw.Connection, evidence: Evidence | None, session_ids: list[int]
) -> Iterator[tuple[int, str, Part]]:
    """Each Session's id and key, and its names, paths and metadata.

    That part's state also differs whenever another of the Session's parts does.
    """
    rows = index.execute(
        """SELECT session_id, s.key, s.runtime, native_id, name, working_directory, project,
            (SELECT group_concat(fact.value, char(10)) FROM main._session_facts AS fact
                WHERE fact.session_id = s.session_id),
            group_concat(concat_ws(char(10), locator, source.origin, problem), char(10)),
            group_concat(concat_ws(' ', source_id, revision, reader, extent, records, size))
        FROM json_each(?) CROSS JOIN main._sessions AS s ON s.session_id = value
        LEFT JOIN main._sources AS source USING (session_id) GROUP BY session_id""",
        (str(session_ids),),
    ).fetchall()
    has_metadata = evidence and metadata_state(evidence).rows
    for session_id, key, runtime, native_id, *names, revisions in list[Any](rows):
        documents: Documents = [(None, name) for name in names if name]
        metadata = evidence and has_metadata and read_metadata(evidence, runtime, native_id)
        if metadata and metadata.metadata:
            documents.append((None, metadata.metadata.encode()))
        # The archive may be ahead of the index, and its Records can be asked for.
        captured = [each.revision for each in evidence.sources_of(session_id)] if evidence else None
        state = msgspec.msgpack.encode([documents, revisions, captured])
        yield session_id, key, Part(f"names {session_id}", state, documents.copy)
