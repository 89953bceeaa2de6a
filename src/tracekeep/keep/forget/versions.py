"""The other versions of a Record that is forgotten, since runtimes write history again."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tracekeep.evidence import rows
from tracekeep.evidence.files import ROWS, WHOLE
from tracekeep.evidence.old_lines import entry_openings
from tracekeep.evidence.store import Evidence, Source
from tracekeep.runtimes.base import Entry, Runtime
from tracekeep.runtimes.decoding import objects_in
from tracekeep.runtimes.registry import runtimes

# Each text is tried at many places in every later Record of the Session.
_MOST_ENTRIES_KEPT_OUT = 200


class Versions(NamedTuple):
    session_id: int
    record_ids: set[int]
    # Bytes that any later version would hold.
    texts: set[bytes]


def other_versions(evidence: Evidence, named: dict[int, Source]) -> Iterator[Versions]:
    """For each Session of these Records, their other versions."""
    by_session: dict[int, dict[int, Source]] = defaultdict(dict)
    for record_id, source in named.items():
        if source.session_id is not None and source.framing != WHOLE:
            by_session[source.session_id][record_id] = source
    return (_in_session(evidence, *each) for each in by_session.items())


def _in_session(evidence: Evidence, session_id: int, named: dict[int, Source]) -> Versions:
    """A Record of many entries, such as a whole history, takes along only those it alone holds."""
    texts: set[bytes] = set()
    among_many: list[set[bytes]] = []
    for record_id, source in named.items():
        record = evidence.record(record_id) or b""
        runtime, lines = runtimes().get(source.runtime) or Runtime(), list(objects_in(record))
        entries = [entry for line in lines for entry in runtime.entries(line) if entry]
        texts.update(*map(runtime.migrated_forms, lines))
        if source.framing == ROWS and record:
            texts.add(rows.identity(record))
        openings = entry_openings(record)[-_MOST_ENTRIES_KEPT_OUT:]
        among_many += [{each, each.replace(b'":', b'": ', 1)} for each in openings if b'":' in each]
        if len(entries) == 1:
            texts |= _as_json(entries[0])
        else:
            among_many += [_as_json(entry[:1]) for entry in entries[-_MOST_ENTRIES_KEPT_OUT:]]
    found = set()
    for record_id, record in _records(evidence, session_id) if texts or among_many else ():
        if any(text in record for text in texts):
            found.add(record_id)
        elif record_id not in named:
            among_many = [each for each in among_many if not any(t in record for t in each)]
    return Versions(session_id, found, texts.union(*among_many))


def _as_json(entry: Entry) -> set[bytes]:
    return {
        f'"{name}":{space}{json.dumps(value, ensure_ascii=escaped)}'.encode()
        for name, value in entry
        for space in ("", " ")
        for escaped in (False, True)
    }


def _records(evidence: Evidence, session_id: int) -> Iterator[tuple[int, bytes]]:
    for frame in evidence.frames(s for s in evidence.sources_of(session_id) if s.framing != WHOLE):
        yield from enumerate(evidence.records(frame), frame.first_record_id)
