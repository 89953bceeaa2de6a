"""Taking a secret out of the steps that wait in a spool."""

import re
from contextlib import suppress
from pathlib import Path

import msgspec

from tracekeep.drafts import flush_file
from tracekeep.errors import InvalidInputError
from tracekeep.ledger.client.spool import PREFIX, SPANS, Line, files_in, lines_in
from tracekeep.ledger.client.spooled import Spooled


def blot_out(folder: Path, text: str) -> None:
    """Overwrite it with as many stars, since a living owner reads its lines back by their place.

    A line that would no longer be a valid step is left, as is a file that cannot be written.
    """
    once = msgspec.json.encode(text.encode(errors="replace").decode())[1:-1]
    twice = msgspec.json.encode(once.decode())[1:-1]  # A JSON payload is a string in its line.
    spellings = re.compile(b"|".join(map(re.escape, (twice, once))))
    for path in files_in(folder, PREFIX, SPANS, f"{SPANS}-refused"):
        with suppress(OSError, msgspec.DecodeError), path.open("r+b", buffering=0) as file:
            before = file.read()
            if (after := spellings.sub(lambda found: b"*" * len(found[0]), before)) != before:
                msgspec.json.decode(after)
                file.seek(0)
                file.write(after)
                flush_file(file.fileno())
    for path in files_in(folder):
        with suppress(OSError), path.open("r+b", buffering=0) as file:
            for line, (start, length) in lines_in(path):
                file.seek(start)
                before = file.read(length)
                after = spellings.sub(lambda found: b"*" * len(found[0]), before)
                if after == before or not _is_same_step(line, after):
                    continue
                file.seek(start)
                if file.read(length) == before:  # It may have been sent meanwhile.
                    file.seek(start)
                    file.write(after)
            flush_file(file.fileno())


def _is_same_step(line: Line, blotted: bytes) -> bool:
    with suppress(msgspec.DecodeError, InvalidInputError):
        if line.step and (step := msgspec.json.decode(blotted, type=Line).step):
            Spooled.of(step.draft())
            return (step.agent, step.session_id) == (line.step.agent, line.step.session_id)
    return False
