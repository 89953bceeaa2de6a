"""Which of a part's files belong together, and by which keys a file elsewhere would join them.

Whatever makes one Session's rows depend on another Session or Source must give both a key here.
"""

from collections import defaultdict
from collections.abc import Iterator

import apsw
from xxhash import xxh3_64_intdigest

from tracekeep.batch.job import Part
from tracekeep.batch.mirror import Mirror
from tracekeep.batch.receipts import Group
from tracekeep.evidence.files import file_of
from tracekeep.evidence.store import Evidence, Source
from tracekeep.index.side_files import project_folder, subject
from tracekeep.runtimes.base import KEPT, TRACE
from tracekeep.runtimes.registry import runtimes
from tracekeep.runtimes.sides import IMPORTED_FROM
from tracekeep.sync.tying import aliases_of, possible_owners

# The keys that link relatives, and the keys of the Sessions that rows name, as `RUNTIME KEY`.
_KEYS = """
SELECT session_id, key FROM main._family_keys
UNION ALL SELECT session_id, runtime || ' ' || delegated_key FROM main._sessions
    WHERE delegated_key NOT NULL
UNION ALL SELECT session_id, runtime || ' ' || other_session
    FROM main._items JOIN main._sessions USING (session_id) WHERE other_session NOT NULL"""
_ORIGINALS = f"SELECT source_id, value FROM main._statements WHERE kind = '{IMPORTED_FROM}'"


def find_groups(
    part: Part, mirror: Mirror, evidence: Evidence, index: apsw.Connection, failed: set[str]
) -> list[Group]:
    """`failed` has the names of the files that could not be read."""
    session_keys = defaultdict(list)
    for session_id, key in index.execute(_KEYS):
        session_keys[session_id].append(key)
    stated = defaultdict(set)
    for source_id, about in index.execute("SELECT source_id, subject FROM main._statements"):
        stated[source_id].add(about)
    # An import joins its original by the key that a side file names.
    for source_id, key in index.execute(_ORIGINALS):
        stated[source_id].update(subject(name, key) for name in runtimes())
    sources, links = defaultdict(list), defaultdict[str, set[int]](set)
    for source in evidence.sources():
        for place in evidence.places(source.source_id):
            name = mirror.name_of(file_of(place.path))
            sources[name].append(source)
            keys = [*_own_keys(source), *session_keys.pop(source.session_id, ())]
            keys += _keys_of_ties(source, file_of(place.path))
            links[name].update(xxh3_64_intdigest(key.encode()) >> 1 for key in keys)
            links[name].update(stated[source.source_id])
            if source.key is not None:
                links[name].add(subject(source.runtime, source.key))
            if parent := getattr(runtimes().get(source.runtime), "project_parent", None):
                project = project_folder(name, parent)
                links[name].update([subject(source.runtime, "", str(project))] if project else [])
    # A bundle is never split again, so that regrouping comes to an end.
    bundle_links = [{k for file in bundle for k in links[file.name]} for bundle in part.bundles]
    groups = []
    for members in _connected(bundle_links):
        files = [file for member in members for file in part.bundles[member]]
        held = [source for file in files for source in sources[file.name]]
        groups.append(
            Group(
                [file.digest for file in files],
                sorted({link for member in members for link in bundle_links[member]}),
                sorted({source.session_id for source in held if source.session_id}),
                sorted({source.source_id for source in held}),
                any(file.name in failed for file in files),
            )
        )
    return groups


def _own_keys(source: Source) -> Iterator[str]:
    if source.key is None:  # Its copies are known by their name.
        yield f"{source.runtime}/{source.kind}/{source.name}"
        return
    yield f"{source.runtime} {source.key}"
    if "@" in source.key:  # How a scoped id is shown depends on who else has its first part.
        yield f"{source.runtime} {source.key.partition('@')[0]}@"


def _keys_of_ties(source: Source, path: str) -> Iterator[str]:
    """Those by which a kept file is given to its Session."""
    runtime = runtimes()[source.runtime]
    if source.kind == KEPT:
        yield from (f"{runtime.name} {key}" for key in possible_owners(runtime, path, source.name))
        if alias := runtime.alias_in(source.name):
            yield f"{runtime.name} alias {alias}"
    elif source.kind == TRACE:
        for alias in aliases_of(runtime, source.key or "", path):
            yield f"{runtime.name} alias {alias}"


def _connected(sets: list[set[int]]) -> Iterator[list[int]]:
    """The positions of the sets that overlap, directly or through others."""
    holders = defaultdict(list)
    for position, members in enumerate(sets):
        for member in members:
            holders[member].append(position)
    seen = set()
    for first in range(len(sets)):
        if first not in seen:
            seen.add(first)
            reached = [first]
            for position in reached:
                found = {other for member in sets[position] for other in holders.pop(member, ())}
                reached += found - seen
                seen |= found
            yield reached
