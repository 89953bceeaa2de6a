"""Finding trace files."""

import os
from collections.abc import Iterable
from pathlib import Path, PurePath

from tracekeep.evidence.files import signature
from tracekeep.keep.freshness import changed_at
from tracekeep.runtimes.registry import runtimes

_TRACE_SUFFIXES = (".jsonl", ".jsonl.zst")


def standard_places() -> dict[str, list[str]]:
    """Where each installed runtime keeps traces on this machine, whether or not any are there."""
    return {
        name: list(dict.fromkeys(map(os.path.realpath, runtime.places(Path.home(), os.environ))))
        for name, runtime in runtimes().items()
    }


def is_within(path: str, roots: Iterable[str]) -> bool:
    return any(path == root or path.startswith(os.path.join(root, "")) for root in roots)


class Scan:
    """The files under some roots that may be traces. Links below a root are not followed."""

    def __init__(self, roots: Iterable[str], known: dict[str, str | None]) -> None:
        # Path -> signature.
        self.files: dict[str, str] = {}
        self.failures: dict[str, str] = {}
        # Each root's and folder's time, from before it was listed.
        self.times: dict[str, int | None] = {}
        self._known = known
        for root in roots:
            self.times[root] = changed_at(root)
            if os.path.isdir(root):
                self._folder(root)
            elif os.path.isfile(root):
                self._file(root)
                # Claude Code keeps a Session's subagents and side files in a folder of its name.
                if root.endswith(".jsonl") and os.path.isdir(root.removesuffix(".jsonl")):
                    self._folder(root.removesuffix(".jsonl"))

    def _folder(self, root: str) -> None:
        folders = [root]
        while folders:
            folder = folders.pop()
            self.times[folder] = changed_at(folder)
            try:
                with os.scandir(folder) as entries:
                    for entry in entries:
                        if entry.is_dir(follow_symlinks=False):
                            folders.append(entry.path)
                        elif entry.is_file(follow_symlinks=False) and self._wanted(entry.path):
                            self._file(entry.path)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                self.failures[folder] = error.strerror or str(error)

    def _wanted(self, path: str) -> bool:
        return path in self._known or may_be_trace(path)

    def _file(self, path: str) -> None:
        try:
            self.files[path] = signature(os.stat(path))
        except FileNotFoundError:
            pass
        except OSError as error:
            self.failures[path] = error.strerror or str(error)


def may_be_trace(path: str) -> bool:
    if path.lower().endswith(_TRACE_SUFFIXES):
        return True
    pure = PurePath(path)
    return any(runtime.claim_path(pure) for runtime in runtimes().values())
