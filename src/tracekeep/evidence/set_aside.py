"""Files that a runtime renames, and does not overwrite, when it replaces them."""

import glob
import re

# What follows the old name. Then comes the time.
MARK = ".superseded-"
_SUFFIX = re.compile(rf"{re.escape(MARK)}[\w.:-]+").fullmatch


def is_set_aside_from(other: str, path: str) -> bool:
    return other.startswith(path) and bool(_SUFFIX(other, len(path)))


def set_aside_from(path: str) -> list[str]:
    """The earlier files of this path that are on the disk."""
    found = glob.glob(f"{glob.escape(path)}{MARK}*")
    return sorted(each for each in found if is_set_aside_from(each, path))
