"""Archiving a file of plain text that holds one Session after another.

Each Session is a Source at the path `FILE#KEY`, and has only its own lines.
"""

from collections.abc import Iterator

from xxhash import xxh3_64_hexdigest

from tracekeep.evidence.capture import SHARED_FILE, Capture, FoundFile, Outcome
from tracekeep.evidence.files import Ending, open_decoded
from tracekeep.runtimes.registry import runtimes
from tracekeep.sync.outputs import capture_lines

NO_SESSION = "it holds no prompt yet"


def capture_text(capture: Capture, seen: FoundFile) -> Iterator[Outcome]:
    """For each Session that has changed: the outcome."""
    with open_decoded(seen.path) as stream:
        text = stream.read()
    sessions = runtimes()[seen.label.runtime].sessions_in_text(text)
    if not sessions:
        capture.pass_over(seen.path, seen.signature, NO_SESSION)
        yield Outcome.FOREIGN
        return
    capture.note(seen.path, None)  # Until all of it was read, it is read again.
    held, start = capture.sessions_in(seen.path), 0
    for key, end in sessions:
        own, start = text[start:end], end
        path, signature = f"{seen.path}#{key}", SHARED_FILE + xxh3_64_hexdigest(own)
        if held.pop(path, None) == signature:
            continue
        inner = FoundFile(path, signature, None, seen.label._replace(key=key))
        lines = own.removesuffix(b"\n").split(b"\n")
        session_id = capture.archive.session(inner.label.runtime, key)
        if capture.archive.keeps_all_out(inner.label, session_id, lines):
            yield Outcome.KEPT_OUT
        else:
            ending = Ending(unterminated=not own.endswith(b"\n"))
            yield capture_lines(capture, inner, session_id, lines, ending)
    yield from [Outcome.MISSING] * capture.count_missing(capture.vacate_all(held))
    capture.note(seen.path, seen.signature)
