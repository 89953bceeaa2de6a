"""Archiving a file that holds several Sessions' saved output.

As in a database, each Session is a Source at the path `FILE#KEY`, and has only its own lines.
"""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import chain, islice

from tracekeep.evidence.archive import Label
from tracekeep.evidence.capture import SHARED_FILE, Capture, FoundFile, Outcome
from tracekeep.evidence.files import Ending, cut_records, is_whole_json, open_decoded
from tracekeep.evidence.store import Source
from tracekeep.runtimes.base import OUTPUT
from tracekeep.sync.claims import claims_by_line

# The byte offset of a line, and how many lines follow one another from there.
Span = tuple[int, int]


def split_by_session(seen: FoundFile) -> dict[Label, list[Span]]:
    """Each Session's lines. One that names no Session goes with the line before it."""
    found: dict[Label, list[Span]] = {}
    label, start, lines, offset = seen.label, 0, 0, 0
    for size, claims in claims_by_line(seen.path):
        named = [(r.name, c.key) for r, c in claims if c.kind == OUTPUT and c.key]
        if named and named[0] != label[:2]:
            found.setdefault(label, []).append((start, lines))
            label = label._replace(runtime=named[0][0], key=named[0][1])
            start, lines = offset, 0
        lines, offset = lines + 1, offset + size
    found.setdefault(label, []).append((start, lines))
    return found


def capture_outputs(
    capture: Capture, seen: FoundFile, sessions: dict[Label, list[Span]]
) -> Iterator[Outcome]:
    """For each Session: the outcome."""
    if (before := capture.known(seen.path)) and before.source_id is not None:
        capture.gone(seen.path)  # It held one Session until now, whose Source moves.
    held = capture.sessions_in(seen.path)
    last = max(sessions, key=lambda label: sessions[label][-1])
    for label, spans in sessions.items():
        named = label._replace(name=f"{label.key}.jsonl")
        inner = FoundFile(f"{seen.path}#{label.key}", SHARED_FILE + seen.signature, None, named)
        held.pop(inner.path, None)
        session_id = capture.archive.session(label.runtime, label.key)
        lines = _Lines(seen.path, spans)
        if capture.archive.keeps_all_out(named, session_id, lines):
            yield Outcome.KEPT_OUT
        else:
            tail = _unfinished_line(seen.path, spans[-1]) if label == last else b""
            yield capture_lines(capture, inner, session_id, lines, Ending(tail=tail))
    capture.vacate_all(held)
    capture.note(seen.path, seen.signature)


class _Lines:
    """Read from the file again for each pass, so that they need not be held."""

    def __init__(self, path: str, spans: list[Span]) -> None:
        self.path, self.spans = path, spans

    def __iter__(self) -> Iterator[bytes]:
        for start, lines in self.spans:
            with open_decoded(self.path, start) as stream:
                yield from (line.removesuffix(b"\n") for line in islice(stream, lines))

    def __len__(self) -> int:
        return sum(lines for _, lines in self.spans)


def _unfinished_line(path: str, last: Span) -> bytes:
    with open_decoded(path, last[0]) as stream:
        line = next(islice(stream, last[1], None), b"")
    return b"" if line.endswith(b"\n") or is_whole_json(line) else line


def capture_lines(
    capture: Capture,
    seen: FoundFile,
    session_id: int | None,
    lines: _Lines | list[bytes],
    ending: Ending,
) -> Outcome:
    """Capture one Session's lines of a file that has several."""
    archive = capture.archive
    candidates = archive.candidates(seen.label, session_id)
    known = next((each for each in candidates if _begin_alike(capture, each, lines)), None)
    source = known or archive.add_source(seen.label, session_id)
    held = capture.known(seen.path)
    if held is not None and held.source_id != source.source_id:  # Later output took its place.
        capture.note(seen.path, None)
    capture.place(seen, source, min(source.records, len(lines)))
    if len(lines) < source.records:
        return Outcome.UNCHANGED
    rest = cut_records(islice(lines, source.records, None))
    grown = archive.append(source, chain(rest, [ending]))
    capture.place(seen, grown, grown.records)
    if known is None:
        return Outcome.NEW
    return Outcome.APPENDED if grown.records > source.records else Outcome.UNCHANGED


def _begin_alike(capture: Capture, source: Source, lines: Iterable[bytes]) -> bool:
    fingerprints = (sha256(line).digest() for line in lines)
    return capture.archive.begin_alike(source.session_id, source.generation_id, fingerprints)
