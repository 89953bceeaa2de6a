"""Reading side files into statements, each filed under the *subject* that it is about.

A subject is a Session's key or a project folder. It is stored as a hash, so that it holds no text.
"""

from collections.abc import Iterator
from pathlib import PurePosixPath

from xxhash import xxh3_64_intdigest

from tracekeep.evidence.files import MAX_RECORD_BYTES
from tracekeep.evidence.store import Evidence, Presence, Source
from tracekeep.index.rows import Row
from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.base import Runtime
from tracekeep.runtimes.sides import SideReader


def subject(*names: str) -> int:
    return xxh3_64_intdigest("\0".join(names).encode(errors="replace")) >> 1


def project_folder(path: str, parent: str | None) -> PurePosixPath | None:
    """The nearest folder above the path that lies in a folder with this name."""
    folders = PurePosixPath(path.replace("\\", "/")).parents
    return next((folder for folder in folders if folder.parent.name == parent), None)


def project_folders(
    evidence: Evidence, runtime: Runtime, sources: list[Source]
) -> dict[int, PurePosixPath]:
    """By subject: the project folders that hold the Sources. Each origin has folders of its own."""
    found = {}
    for source in sources if runtime.project_parent else ():
        places = evidence.places(source.source_id)
        for place in [each for each in places if each.missing != Presence.REPLACED] or places:
            if folder := project_folder(place.path, runtime.project_parent):
                found[subject(runtime.name, place.origin or "", str(folder))] = folder
    return found


def statements(
    evidence: Evidence, runtime: Runtime, source: Source, read: SideReader
) -> Iterator[Row]:
    """The Source's rows of `_statements`."""
    if source.key is None:
        unnamed = list(project_folders(evidence, runtime, [source]))
    else:
        unnamed = [subject(runtime.name, source.key)]
    position = 0
    for record_id, record in _records(evidence, source):
        for kind, value, key, time in read(record):
            if isinstance(value, str) and isinstance(key, str | None):
                text = value.strip().replace("\0", "\ufffd").encode(errors="replace").decode()
                for about in unnamed if key is None else [subject(runtime.name, key)]:
                    yield source.source_id, position, about, record_id, epoch_ms(time), kind, text
                    position += 1


def _records(evidence: Evidence, source: Source) -> Iterator[tuple[int, bytes]]:
    for frame, indexes in map(evidence.run_frame, evidence.runs(source.generation_id)):
        if frame.sizes[0] <= MAX_RECORD_BYTES and len(frame.holes) < len(frame.sizes):
            records = evidence.records(frame)
            yield from ((frame.first_record_id + i, records[i]) for i in indexes if records[i])
