"""Keys and checkpoints as users give them: as text, or in files."""

import os
from collections.abc import Callable, Sequence

from tracekeep.errors import InvalidInputError
from tracekeep.folder import StrPath
from tracekeep.ledger.records.limits import MIB
from tracekeep.ledger.signing.note import Verifier

# One or several, each as its text or as the path of a file that holds it.
Given = StrPath | Sequence[StrPath]


def load_keys(given: Given, parse: Callable[[str], Verifier] = Verifier.parse) -> list[Verifier]:
    keys = []
    for item in each(given):
        is_text = isinstance(item, str) and "+" in item and not os.path.exists(item)
        texts = str(item).removeprefix("\ufeff").split() if is_text else read_lines(item)
        if not texts:  # Read as "no agent key", an empty file would switch a check off.
            raise InvalidInputError(f"{item} holds no key")
        for text in texts:
            try:
                keys.append(parse(text))
            except InvalidInputError as error:
                raise InvalidInputError(f"{'the key' if is_text else item}: {error}") from None
    return keys


def each(given: Given) -> Sequence[StrPath]:
    return [given] if isinstance(given, str | os.PathLike) else given


def read_lines(path: StrPath) -> list[str]:
    """Return the lines of a key or checkpoint file, without blank ones or outer spaces."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MIB)
    except OSError as error:
        raise InvalidInputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    return [line.strip() for line in text.split("\n") if line.strip()]


def read_checkpoint(path: StrPath) -> str:
    """Return the signed note in a file, with the line ends that were signed."""
    lines = read_lines(path)
    text = [line for line in lines if not line.startswith("— ")]
    return "\n".join([*text, "", *lines[len(text) :], ""])
