"""Verifier keys as users give them: as text, or in files."""

import os
from collections.abc import Callable, Sequence

from tracekeep.errors import InvalidInputError
from tracekeep.folder import StrPath
from tracekeep.ledger.files import read_lines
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
