"""The checkpoints that this verifier has accepted from URLs, as plain notes in a folder.

Each has a file of its own, named by its URL and size, so verifiers that run at once need no lock.
"""

from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from tracekeep.drafts import replacing
from tracekeep.errors import InvalidInputError, StoreError
from tracekeep.folder import create_folder
from tracekeep.ledger.signing.key_texts import read_checkpoint
from tracekeep.ledger.signing.note import Checkpoint

_FOLDER = "checkpoints"


class Remembered:
    """Make it before asking the URL, or another verifier could add a newer one than the answer."""

    def __init__(self, data: Path, url: str) -> None:
        self._data, self._folder = data, data / _FOLDER
        self._prefix = sha256(url.encode(errors="replace")).hexdigest()[:16]
        self._notes: dict[Path, Checkpoint] = {}
        for path in sorted(self._folder.glob("*.checkpoint")):
            try:
                self._notes[path] = Checkpoint.parse(read_checkpoint(path))
            except InvalidInputError as error:
                if path.exists():  # Passing over it would switch a check off.
                    raise StoreError(f"{path} is damaged: {error}. Mend or delete it.") from error

    def about(self, trace: str) -> dict[Path, Checkpoint]:
        """Those from this URL, whatever it serves now, and those of this Trace from any URL."""
        return {
            path: note
            for path, note in self._notes.items()
            if note.trace == trace or path.name.startswith(self._prefix)
        }

    def advance(self, note: str) -> None:
        """Keep a checkpoint that extends all that `about` gave, in place of this URL's."""
        kept = self._write(note, f"{Checkpoint.parse(note).size}.checkpoint")
        for path in self._notes:
            if path.name.startswith(self._prefix) and path != kept:
                with suppress(OSError):
                    path.unlink()

    def keep_conflict(self, note: str) -> Path:
        """Two signed notes that disagree are the evidence, and the server may withdraw its own."""
        return self._write(note, f"{Checkpoint.parse(note).size}.conflict")

    def _write(self, note: str, ending: str) -> Path:
        digest = Checkpoint.parse(note).root[:4].hex()
        path = self._folder / f"{self._prefix}-{digest}-{ending}"
        create_folder(self._data)
        try:
            self._folder.mkdir(exist_ok=True)
            with replacing(path) as draft:
                draft.write_bytes(note.encode())
        except OSError as error:
            raise StoreError(
                f"cannot remember the checkpoint in {self._folder}: {error.strerror}. "
                "Choose another folder with --data."
            ) from error
        return path
