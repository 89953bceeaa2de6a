"""What blame asks of a git repository."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tracekeep.errors import InvalidInputError, NotFoundError
from tracekeep.query.blame.diffs import FileDiff, file_diffs, unquoted
from tracekeep.query.blame.git import Git

_PATCH = ("-p", "-U0", "--full-index", "--no-ext-diff", "--no-textconv", "--ignore-submodules=all")
_COMMIT_LINE = re.compile(rb"^([0-9a-f]{40,64})\n", re.MULTILINE)
_FORMAT = "--format=%P%x00%at%x00%ct%x00%s"
_HASH = re.compile(r"[0-9a-f]{7,64}")


class Commit(NamedTuple):
    id: str
    parents: list[str]
    # In milliseconds. A rebase, a squash or an amendment moves only the second.
    authored_at: int
    committed_at: int
    subject: str


class Origin(NamedTuple):
    """A file as the commit that placed a line left it, and that file's name in the parent."""

    commit: str
    path: str
    old_path: str | None


class Repository:
    def __init__(self, inside: Path) -> None:
        if not os.path.isdir(inside):
            raise NotFoundError(f"there is no folder {inside}")
        self.git = git = Git(inside)
        self._prefix = ""
        try:
            (is_bare,) = git.lines("rev-parse", "--is-bare-repository")
        except InvalidInputError as error:
            if "not a git repository" in str(error):
                raise InvalidInputError(f"{inside} is not in a git repository") from None
            raise
        if is_bare == "false":
            top = git.run("rev-parse", "--show-toplevel").removesuffix(b"\n")
            prefix = git.run("rev-parse", "--show-prefix").removesuffix(b"\n")
            git.folder, self._prefix = Path(os.fsdecode(top)).resolve(), os.fsdecode(prefix)
        self.root = git.folder
        self.remotes = [url for name, url in git.config if re.fullmatch(r"remote\..*\.url", name)]
        self._commits: dict[str, Commit] = {}
        self._at_head: dict[str, bytes | None] = {}

    @cached_property
    def head(self) -> str | None:
        """None before the first commit."""
        return self._resolved(["HEAD"]).get("HEAD")

    def first_commits(self) -> set[str]:
        """Clones and worktrees of one repository share these."""
        return set(self.git.lines("rev-list", "--max-parents=0", self.head) if self.head else ())

    @cached_property
    def cut_off(self) -> set[str]:
        """The commits whose parents a shallow clone lacks."""
        (name,) = self.git.lines("rev-parse", "--git-path", "shallow")
        path = self.root / name
        return set(path.read_text().split()) if path.is_file() else set()

    def commit_named(self, revision: str) -> Commit:
        found = self._resolved([revision]) if "\n" not in revision else {}
        if revision not in found:
            why = "" if self.head else ", which has no commits yet"
            raise NotFoundError(f"there is no commit {revision!r} in {self.root}{why}")
        return self.commits(found.values())[found[revision]]

    def known(self, hashes: Iterable[str]) -> set[str]:
        """Those that name a commit here."""
        return set(self._resolved([each for each in hashes if _HASH.fullmatch(each)]))

    def _resolved(self, names: Sequence[str]) -> dict[str, str]:
        if not names:
            return {}
        # All that follows `:/` is a pattern for a commit's message.
        asked = "".join(f"{n}\n" if n.startswith(":/") else f"{n}^{{commit}}\n" for n in names)
        answers = self.git.lines("cat-file", "--batch-check=%(objectname)", given=asked)
        return {n: a for n, a in zip(names, answers, strict=True) if _HASH.fullmatch(a)}

    def commits(self, ids: Collection[str]) -> dict[str, Commit]:
        if unread := [each for each in ids if each not in self._commits]:
            self._list("--no-walk", "--stdin", given="\n".join(unread) + "\n")
        return {each: self._commits[each] for each in ids}

    def between(self, base: Commit, tip: Commit) -> list[Commit]:
        """Those that lead to `tip` and not to `base`, the oldest first."""
        return self._list("--reverse", "--topo-order", tip.id, f"^{base.id}", "--")

    def merge_base(self, one: Commit, other: Commit) -> str | None:
        try:
            return self.git.lines("merge-base", one.id, other.id)[0]
        except InvalidInputError:
            return None

    def _list(self, *arguments: str, given: str = "") -> list[Commit]:
        output = self.git.run("rev-list", _FORMAT, "--encoding=UTF-8", *arguments, given=given)
        lines, found = output.decode(errors="replace").split("\n"), []
        for title, facts in zip(lines[::2], lines[1::2], strict=False):
            parents, authored, committed, subject = facts.split("\0", 3)
            times = int(authored or 0) * 1000, int(committed or 0) * 1000
            found.append(Commit(title.removeprefix("commit "), parents.split(), *times, subject))
        self._commits.update((commit.id, commit) for commit in found)
        return found

    def blobs(self, names: Iterable[str]) -> dict[str, bytes]:
        """By id, or as `COMMIT:PATH`. One that does not exist is left out."""
        found, asked = {}, []
        for name in dict.fromkeys(names):
            if "\n" in name or name.endswith("\r"):  # It would not pass as one line.
                found[name] = self.git.run("cat-file", "blob", name)
            else:
                asked.append(name)
        given = "".join(f"{name}\n" for name in asked)
        output = self.git.run("cat-file", "--batch=%(objectsize)", given=given) if asked else b""
        at = 0
        for name in asked:
            end = output.index(b"\n", at)
            size, at = output[at:end], end + 1
            if size.isdigit():
                found[name] = output[at : at + int(size)]
                at += int(size) + 1
        return found

    def diffs(self, pairs: Iterable[tuple[str, str | None]], *options: str) -> dict[str, bytes]:
        """The patch of each commit against another, or against nothing."""
        given = "".join(f"{new} {old}\n" if old else f"{new}\n" for new, old in pairs)
        output = self.git.run("diff-tree", "--stdin", "--root", *_PATCH, *options, given=given)
        parts = _COMMIT_LINE.split(output)
        return {new.decode(): patch for new, patch in zip(parts[1::2], parts[2::2], strict=True)}

    def diff(self, new: str, old: str | None) -> list[FileDiff]:
        return list(file_diffs(self.diffs([(new, old)], "-M").get(new, b"")))

    @cached_property
    def uncommitted(self) -> list[FileDiff]:
        """How the tracked files differ from HEAD, apart from their line endings."""
        if self.head is None:
            return []
        options = (*_PATCH, "-M", "--ignore-space-at-eol")
        return list(file_diffs(self.git.run("diff-index", *options, self.head, "--")))

    def at_head(self, path: str) -> bytes | None:
        """None if HEAD has no such file."""
        if path not in self._at_head:
            name = f"{self.head}:{path}"
            is_there = self.head and self.git.run("ls-tree", self.head, "--", path)
            self._at_head[path] = self.blobs([name]).get(name) if is_there else None
        return self._at_head[path]

    def is_committed(self, path: str, content: bytes) -> bool:
        """Whether HEAD has these lines, apart from their endings."""
        committed = self.at_head(path)
        return committed is not None and committed.splitlines() == content.splitlines()

    def path_of(self, file: Path) -> str:
        """Of a file in the given folder, as git spells it even on a disk that ignores case."""
        names = os.listdir(file.parent)
        alike = (name for name in names if name.lower() == file.name.lower())
        return self._prefix + (file.name if file.name in names else next(alike, file.name))

    def blame(
        self, commit: str, path: str, lines: Collection[int]
    ) -> dict[int, tuple[Origin, int]]:
        """The origin of each of these lines, and its place there. Lines count from 0."""
        options = ("--incremental", "-w", "--no-textconv", "--no-ignore-revs-file")
        span = f"-L{min(lines) + 1},{max(lines) + 1}"
        found: dict[int, tuple[Origin, int]] = {}
        header, old_path = list[bytes](), None
        for line in self.git.run("blame", *options, span, commit, "--", path).split(b"\n"):
            if not header:
                header = line.split()
            elif line.startswith(b"previous "):
                old_path = unquoted(line.split(b" ", 2)[2])
            elif line.startswith(b"filename "):
                name = unquoted(line.removeprefix(b"filename "))
                origin = Origin(header[0].decode(), name, old_path)
                there, here, count = map(int, header[1:])
                found.update((here - 1 + n, (origin, there - 1 + n)) for n in range(count))
                header, old_path = [], None
        return {line: found[line] for line in lines if line in found}
