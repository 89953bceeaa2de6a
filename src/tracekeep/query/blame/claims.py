"""Deciding which edit wrote each line that one commit, or the working tree, adds to one file."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import PurePosixPath
from typing import NamedTuple

from tracekeep.model.edits import DELETE, MOVE
from tracekeep.query.blame.candidates import Candidate, Candidates, Script, latest_first
from tracekeep.query.blame.matching import Margins, Match, Sought, matches, repeated, replacements
from tracekeep.query.blame.passages import Passage
from tracekeep.query.blame.places import Place, Places
from tracekeep.query.blame.repository import Commit
from tracekeep.query.blame.text import Text
from tracekeep.query.substitutions import substituted

# The rules.
EDIT = "edit"
REPLACEMENT = "replacement"
MOVED = "moved"
SCRIPT = "script"
NEIGHBOUR = "neighbour"
COMMIT = "commit"

# The least weight of a stretch that is evidence by itself: about one line, two lines and three.
_WEIGHT = 16
_WEIGHT_IN_UNSTATED_PLACE = 40
_WEIGHT_IN_OTHER_FILE = 60
_LINES_MOVED = 3
_CLOSE = 3
# Git cuts a commit's time to the second.
_SLACK_MS = 1000
_MOST_EDITS = 400
_SEARCHES = 3
_WORDS = re.compile(r"\w+").findall
# Files that many repositories have word for word.
_STOCK = re.compile(
    r"(?:^|/)(?:(?:un)?licen[cs]e|copying|notice|code_of_conduct)(?:[.-][^/]*)?$"
    r"|(?:^|/)\.(?:\w+ignore|gitattributes|editorconfig)$",
    re.IGNORECASE,
).search


class Claim(NamedTuple):
    edit: Candidate
    rule: str
    # The runtime confirmed the edit, it was in this file of this repository, and it came in time.
    is_strong: bool
    margins: Margins = Margins()


class Version(NamedTuple):
    """A file before and after a change. `commit` is None for the working tree."""

    path: str
    old_path: str | None
    before: Text
    after: Text
    commit: Commit | None
    # When the parent commit was written. Earlier edits may have been committed already.
    since: int
    # Whether the commit's parents are missing, so that `before` is not known.
    is_cut_off: bool = False


class _Trial(NamedTuple):
    edit: Candidate
    # The working tree that it was made in. None for a script, or an edit of another file.
    root: str | None


class Evidence(NamedTuple):
    candidates: Candidates
    places: Places
    # Given a commit and an edit's file, what that file holds there.
    content_of: Callable[[Commit | None, str], bytes]


class Claims:
    def __init__(self, evidence: Evidence, version: Version) -> None:
        self._evidence, self._version = evidence, version
        self._claims: dict[int, Claim] = {}
        self._wanted, self._carried, self._open = set[int](), set[int](), set[int]()
        # Lines that a write of the whole file has. An earlier edit may have put them there.
        self._restated: set[int] = set()

    def added(self, wanted: Collection[int], carried: Collection[int] = ()) -> dict[int, Claim]:
        """Lines that are `carried` from the parent count only for an edit since then."""
        self._wanted, self._carried = set(wanted), set(carried)
        self._open = {line for line in wanted if not self._version.after.is_blank(line)}
        self._try(self._trials)
        self._try(self._trials_elsewhere())
        self._try_substitutions()
        return self._claims

    def removed(self, wanted: Collection[int]) -> dict[int, Claim]:
        """The same for lines of `before`. What the edit put in their place must be in `after`."""
        before, after = self._version.before, self._version.after
        found: dict[int, Claim] = {}
        left = {line for line in wanted if not before.is_blank(line)}
        anchors = before.anchors_at(left, reach=3)
        for trial in self._trials:
            edit = trial.edit
            if not left:
                break
            if edit.kind == DELETE and not after.keys:
                if self._place(trial) is Place.HERE and self._is_recent(edit):
                    return dict.fromkeys(left, self._claim(trial, EDIT)) | found
            elif any(not anchors.isdisjoint(each.old.anchors) for each in edit.exact):
                for passage in (each for each in edit.passages if each.new.stream in after.stream):
                    for match in matches(before, passage.old, passage.removed, left):
                        if self._shows_removal(trial, match):
                            claim = self._claim(trial, EDIT)
                            found |= dict.fromkeys(left.intersection(match.lines), claim)
                            left -= found.keys()
        for folder in () if after.keys else PurePosixPath(self._version.path).parents[:-1]:
            for trial in self._done_to(str(folder), DELETE):
                return dict.fromkeys(left, self._claim(trial, EDIT)) | found
        return found

    def renamed(self) -> Claim | None:
        """The edit that gave the file, or a folder above it, its new name."""
        old, new = self._version.old_path or "", self._version.path
        while old and new and old != new:
            for trial in self._done_to(new, MOVE):
                if f"/{trial.edit.old_file}".endswith(f"/{old}"):
                    return self._claim(trial, EDIT)
            old, new = old.rpartition("/")[0], new.rpartition("/")[0]
        return None

    def _done_to(self, path: str, kind: str) -> Iterator[_Trial]:
        """Edits of one kind to a file or folder of this repository, since the parent commit."""
        candidates, places, _ = self._evidence
        for edit in filter(self._is_in_time, candidates.named(path)):
            if edit.kind == kind and self._is_recent(edit):
                trial = _Trial(edit, places.root_of(edit.session_id, edit.file, path))
                if trial.root is not None and self._place(trial) is Place.HERE:
                    yield trial

    @cached_property
    def _trials(self) -> list[_Trial]:
        """The edits of this file, the likeliest first."""
        version, places = self._version, self._evidence.places
        found: dict[Candidate, _Trial] = {}
        for path in dict.fromkeys(filter(None, (version.path, version.old_path))):
            for edit in filter(self._is_in_time, self._evidence.candidates.named(path)):
                root = places.root_of(edit.session_id, edit.file, path)
                if root is not None and len(found) < _MOST_EDITS:
                    found[edit] = _Trial(edit, root)
        return [found[edit] for edit in sorted(latest_first(found), key=self._is_late)]

    def _trials_elsewhere(self) -> Iterator[_Trial]:
        """Scripts, and edits of files that someone may have renamed or cut up since."""
        after, candidates = self._version.after, self._evidence.candidates
        tried, asked = {trial.edit for trial in self._trials}, set[int]()
        for _ in range(_SEARCHES):
            left = self._open - self._carried - asked
            if sum(map(after.weight, left)) < _WEIGHT_IN_OTHER_FILE:
                return
            line = max(sorted(left), key=lambda each: min(after.weight(each), 80))
            asked.update(range(line - 5, line + 5))
            edits = candidates.holding(after.raw[line], self._version.path) - tried
            tried |= edits
            for edit in islice(filter(self._is_in_time, latest_first(edits)), _MOST_EDITS):
                yield _Trial(edit, None)

    def _try(self, trials: Iterable[_Trial]) -> None:
        sought = None
        # Stretches too slight to count alone, of edits that others have shown to be in the file.
        slight: list[tuple[Claim, Match]] = []
        # Slight edits, such as of an import. They count if their Session wrote more of the change.
        alone: list[tuple[_Trial, str, Match]] = []
        for trial in trials:
            edit = trial.edit
            sought = sought or Sought(self._version.after, self._open | self._restated)
            if not sought.keys:
                break
            found = list(self._matches(trial, filter(sought.may_be_in, edit.exact)))
            if not any(sought.lines & match.lines.keys() for _, match in found):
                continue
            if edit.passages is not edit.exact:
                found = list(self._matches(trial, filter(sought.may_be_in, edit.passages)))
            if any(match.weight >= _WEIGHT for _, match in found):
                least = self._least_weight(trial)
                sure = [(r, m) for r, m in found if m.weight >= least]
                if sure:
                    slight += [
                        (self._claim(trial, r), m)
                        for r, m in found
                        if m.weight < least and _belongs(m, edit, sure)
                    ]
                    sought = None if self._take(trial, sure) else sought
            elif trial.root is not None and self._is_recent(edit):
                alone += [(trial, r, m) for r, m in found if _belongs(m, edit, [])]
        authors = {claim.edit.session_id for claim in self._claims.values()}
        slight += [(self._claim(t, r), m) for t, r, m in alone if t.edit.session_id in authors]
        for claim, match in slight:
            for line in self._open.intersection(match.lines) - self._carried:
                self._claims[line] = claim._replace(margins=match.lines[line])
                self._open.remove(line)

    def _try_substitutions(self) -> None:
        """Lines that a script's search and replace makes of what the file had."""
        path, _, before, after, commit, since, _ = self._version
        candidates, places, _ = self._evidence
        left = {line for line in self._open - self._carried if after.keys[line]}
        if not (words := _new_words(before, after, left)):
            return
        last = max(commit.authored_at, commit.committed_at) + _SLACK_MS if commit else sys.maxsize
        text, makers = before.content.decode(errors="replace"), dict[bytes, Script]()
        for script in candidates.substituting(words, path, since, last):
            changed = substituted(candidates.db.exact_item_text(script.item_id), text)
            if changed == text or places.of_session(script.session_id) is not Place.HERE:
                continue
            if candidates.db.masked:
                changed = substituted(candidates.db.item_text(script.item_id) or "", text)
            old, new = (set(Text(each.encode(errors="replace")).keys) for each in (text, changed))
            text, makers = changed, makers | dict.fromkeys(new - old, script)
        for line in left:
            if maker := makers.get(after.keys[line]):
                self._claims[line] = Claim(maker, SCRIPT, is_strong=False)

    def _matches(self, trial: _Trial, passages: Iterable[Passage]) -> Iterator[tuple[str, Match]]:
        edit, (_, _, before, after, *_) = trial.edit, self._version
        is_recent = self._is_recent(edit)
        rule = SCRIPT if isinstance(edit, Script) else MOVED if trial.root is None else EDIT
        # The parent's own lines are the likelier place of an edit that is older than the parent.
        prefer = self._wanted if is_recent else ()
        for passage in passages:
            added = passage.added
            found = list(matches(after, passage.new, added, prefer, repeats=passage.repeats))
            if edit.is_whole and any(not self._wanted.isdisjoint(m.lines) for m in found):
                # Of a whole write, the lines that the agent had only read are not its own.
                added = added.difference(
                    *(repeated(passage.new, each) for each in (before, *edit.read_before))
                )
                found = list(matches(after, passage.new, added, prefer))
                if is_recent and self._is_all_of_file(trial, passage):
                    found = [each._replace(weight=max(each.weight, _WEIGHT)) for each in found]
            for match in found:
                if (is_recent or match.stream not in before.stream) and self._fits(trial, match):
                    yield rule, match
            if trial.root is not None and passage.old.stream:
                yield from ((REPLACEMENT, each) for each in self._replaced(edit, passage))

    def _is_all_of_file(self, trial: _Trial, passage: Passage) -> bool:
        """Then the file's name is evidence too, however short its lines are."""
        after = self._version.after
        is_same = trial.root is not None and passage.new.stream == after.stream
        return is_same and sum(map(after.is_boilerplate, after.filled)) * 2 < len(after.filled)

    def _replaced(self, edit: Candidate, passage: Passage) -> Iterator[Match]:
        """Where undoing the edit gives what the file had before, however short the change."""
        before, after = self._version.before, self._version.after
        for lines, undone in replacements(after, passage):
            if self._open.isdisjoint(lines):
                continue
            was_there = undone in before.stream and (
                undone not in after.stream or (self._is_recent(edit) and len(undone) >= _WEIGHT)
            )
            is_shown = was_there or (len(undone) >= _WEIGHT and self._was_written(undone, edit))
            if is_shown and any(map(after.weight, lines)):
                yield Match(lines, max(_WEIGHT, len(undone)), undone)

    def _was_written(self, stream: bytes, before: Candidate) -> bool:
        earlier = (t.edit for t in self._trials if (t.edit.at or 0) < (before.at or 0))
        return any(
            stream in passage.new.stream
            for edit in earlier
            if any(stream in each.new.stream for each in edit.exact)
            for passage in edit.passages
        )

    def _fits(self, trial: _Trial, match: Match) -> bool:
        edit, version = trial.edit, self._version
        if trial.root is None:
            weights = [version.after.weight(line) for line in match.lines if line in self._wanted]
            if isinstance(edit, Script):
                return self._is_recent(edit) and sum(weights) >= _WEIGHT
            if sum(weights) < _WEIGHT_IN_OTHER_FILE or sum(map(bool, weights)) < _LINES_MOVED:
                return False
            # If the other file still has the lines, someone copied them.
            left_there = Text(self._evidence.content_of(version.commit, edit.file))
            return match.stream not in left_there.stream
        # After a rebase, a later write of the whole file has every earlier commit's lines too.
        if edit.is_whole and (self._is_late(edit) or version.is_cut_off):
            return all(each.new.stream == version.after.stream for each in edit.passages)
        return True

    def _least_weight(self, trial: _Trial) -> float:
        place = self._place(trial)
        if place is Place.HERE and trial.root is not None:
            return _WEIGHT
        if place is not Place.APART and trial.root is not None and self._continues(trial.edit):
            return _WEIGHT
        if place < Place.UNSTATED or _STOCK(self._version.path):
            return float("inf")
        if trial.root is None:
            return _WEIGHT_IN_OTHER_FILE * (1 if place is Place.HERE else 2)
        return _WEIGHT_IN_UNSTATED_PLACE

    def _continues(self, edit: Candidate) -> bool:
        """Whether it quotes what the file held, which shows it to be the same file."""
        before = self._version.before
        return any(
            sum(map(each.old.weight, each.old.filled)) >= _WEIGHT
            and each.old.stream in before.stream
            for each in edit.passages
        )

    def _take(self, trial: _Trial, found: list[tuple[str, Match]]) -> bool:
        edit = trial.edit
        lines = {
            line: claim._replace(margins=margins)
            for rule, match in reversed(found)
            for claim in [self._claim(trial, rule)]
            for line, margins in match.lines.items()
        }
        free = self._open & lines.keys()
        # A whole write that brought nothing of its own was no rewrite, but a second attempt.
        if not self._restated <= lines.keys() and not self._is_late(edit):
            free |= self._restated & lines.keys()
        if not self._is_recent(edit):
            free -= self._carried
        self._claims |= {line: lines[line] for line in free}
        self._open -= free
        self._restated = self._restated | free if edit.is_whole else self._restated - free
        return bool(free)

    def _shows_removal(self, trial: _Trial, match: Match) -> bool:
        is_gone = match.stream not in self._version.after.stream
        return is_gone and match.weight >= self._least_weight(trial)

    def _claim(self, trial: _Trial, rule: str) -> Claim:
        edit, place = trial.edit, self._place(trial)
        is_here = trial.root is not None and (place is Place.HERE or self._continues(edit))
        is_timed = edit.at is not None and not self._version.is_cut_off
        return Claim(edit, rule, edit.confirmed and is_here and is_timed)

    def _place(self, trial: _Trial) -> Place:
        places, session_id = self._evidence.places, trial.edit.session_id
        if trial.root is None:
            return places.of_session(session_id)
        return places.of(session_id, trial.root)

    def _is_in_time(self, edit: Candidate) -> bool:
        commit = self._version.commit
        return (
            not commit or (edit.at or 0) < max(commit.authored_at, commit.committed_at) + _SLACK_MS
        )

    def _is_late(self, edit: Candidate) -> bool:
        """Whether it can be in the commit only through an amendment or a squash."""
        commit = self._version.commit
        return commit is not None and (edit.at or 0) >= commit.authored_at + _SLACK_MS

    def _is_recent(self, edit: Candidate) -> bool:
        return (edit.at or 0) >= self._version.since


def _new_words(before: Text, after: Text, lines: set[int]) -> list[str]:
    """The commonest words of these lines that are in none of the lines that went."""
    kept = set(after.keys)
    gone = [raw for raw, key in zip(before.raw, before.keys, strict=False) if key not in kept]
    old = set(_WORDS(b" ".join(gone).decode(errors="replace"))) if lines else set()
    texts = (after.raw[line].decode(errors="replace") for line in sorted(lines) if old)
    counts = Counter(word for text in texts for word in _WORDS(text) if word not in old)
    return sorted(counts, key=lambda word: (-counts[word], -len(word)))[:_SEARCHES]


def _belongs(match: Match, edit: Candidate, sure: list[tuple[str, Match]]) -> bool:
    """A slight stretch must be all of a passage, or lie close to one that is sure."""
    first, last = min(match.lines) - _CLOSE, max(match.lines) + _CLOSE
    return any(first <= line <= last for _, each in sure for line in each.lines) or any(
        match.stream == passage.new.stream for passage in edit.passages
    )
