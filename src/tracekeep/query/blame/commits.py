"""Blaming a commit, or a range of them."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tracekeep.errors import InvalidInputError
from tracekeep.query.blame.carrying import carried, removed_by
from tracekeep.query.blame.claims import COMMIT, Claim, Claims
from tracekeep.query.blame.committing import committers
from tracekeep.query.blame.describing import Describer, Tally
from tracekeep.query.blame.diffs import FileDiff
from tracekeep.query.blame.files import SHALLOW
from tracekeep.query.blame.neighbours import with_neighbours
from tracekeep.query.blame.repository import Commit, Repository
from tracekeep.query.blame.results import Blame, BlamedCommit, LineRun
from tracekeep.query.blame.text import Text
from tracekeep.query.blame.tracing import Traced, Tracer
from tracekeep.query.connection import IndexReader

_MERGE = "This is a merge, so only the lines that no parent has count. Name a range for its branch."
_FILES_AT_ONCE = 200
_ENOUGH_LINES = 8
_ENOUGH_SHARE = 0.15


class _Found(NamedTuple):
    runs: list[LineRun]
    # One for each line that was removed.
    removals: list[Claim]
    committers: dict[int, bool]
    renames: list[Claim]


def blame_commits(db: IndexReader, folder: Path, revision: str) -> Blame:
    blamer = _Blamer(db, Repository(folder))
    # `:/text` searches the messages, and may hold dots of its own.
    ends = [revision] if revision.startswith(":") else re.split(r"\.\.\.?", revision, maxsplit=1)
    if not revision.strip():
        raise InvalidInputError("name a commit, such as HEAD, or a range, such as main..HEAD")
    commits = [blamer.repository.commit_named(each or "HEAD") for each in ends]
    return blamer.branch(revision, *commits) if commits[1:] else blamer.commit(commits[0])


class _Blamer:
    def __init__(self, db: IndexReader, repository: Repository) -> None:
        self._db, self.repository = db, repository
        self._tracer, self._describer = Tracer(db, repository), Describer(db)

    def commit(self, commit: Commit) -> Blame:
        return self._summed(commit, self._evidence(commit))

    def branch(self, name: str, base: Commit, tip: Commit) -> Blame:
        """Its lines are those that a pull request would show as added."""
        commits = self.repository.between(base, tip)
        tally, summaries, runs = Tally(self._describer), [], list[LineRun]()
        for commit in commits:
            found = self._evidence(commit)
            summaries += self._summed(commit, found).commits
            self._add(tally, commit, found)
        inside = {commit.id for commit in commits}
        diffs = (
            self.repository.diff(tip.id, self.repository.merge_base(base, tip)) if inside else []
        )
        for diff, _, after in self._with_texts([each for each in diffs if each.added]):
            traced = self._tracer.committed(tip.id, diff.path or "", diff.added)
            # What the branch only moves is someone else's work.
            own = {
                n: t if t.commit in inside else Traced(t.commit, None) for n, t in traced.items()
            }
            runs += self._describer.runs(diff.path or "", with_neighbours(after, own))
        tally.add_runs(runs)
        notes = [SHALLOW] if inside & self.repository.cut_off else []
        return Blame(name, tip.id, *_counts(runs), tally.best_first(), runs, summaries, notes)

    def _summed(self, commit: Commit, found: _Found) -> Blame:
        tally = Tally(self._describer)
        tally.add_runs(found.runs)
        self._add(tally, commit, found)
        sessions, counts = tally.best_first(), _counts(found.runs)
        summary = BlamedCommit(commit.id, commit.subject, *counts, [s.session for s in sessions])
        notes = [_MERGE] if commit.parents[1:] else []
        notes += [SHALLOW] if commit.id in self.repository.cut_off else []
        return Blame(commit.id, commit.id, *counts, sessions, found.runs, [summary], notes)

    @staticmethod
    def _add(tally: Tally, commit: Commit, found: _Found) -> None:
        """All but the lines, of which a range counts only those that last."""
        for item_id, has_hash in found.committers.items():
            if commit.id not in (made := tally.add(item_id, COMMIT, is_strong=has_hash).commits):
                made.append(commit.id)
        for run in found.runs:
            tally.add_run(run)
        for edit, rule, is_strong, _ in found.removals:
            tally.add(edit.item_id, rule, is_strong=is_strong).lines_removed += 1
        for edit, rule, is_strong, _ in found.renames:
            tally.add(edit.item_id, rule, is_strong=is_strong)

    def _evidence(self, commit: Commit) -> _Found:
        evidence = self._tracer.evidence
        found = _Found([], [], committers(self._db, evidence.places, commit), [])
        if commit.id in self.repository.cut_off:  # There is no telling what it changed.
            return found
        parent, others = next(iter(commit.parents), None), commit.parents[1:]
        diffs = self.repository.diff(commit.id, parent)
        merged = [{d.path: d for d in self.repository.diff(commit.id, each)} for each in others]
        removed = removed_by(diffs)
        # The Sessions with strong evidence since the parent commit.
        sure = {self._describer.top(item_id).native_id for item_id in found.committers}
        for diff, before, after in self._with_texts(diffs):
            path, added = diff.path or diff.old_path or "", set(diff.added)
            for other in merged:
                added &= set(other[path].added if path in other else ())
            version = self._tracer.version(commit, path, diff.old_path, before, after)
            claims = Claims(evidence, version)
            written = claims.added(added, carried(path, after, added, removed)) if added else {}
            traced = {line: Traced(commit.id, written.get(line)) for line in added}
            found.runs.extend(self._describer.runs(path, with_neighbours(after, traced)))
            gone = claims.removed(diff.removed) if diff.removed and not merged else {}
            found.removals.extend(gone.values())
            if not merged and (rename := claims.renamed()):
                found.renames.append(rename)
            sure.update(
                self._describer.top(claim.edit.item_id).native_id
                for claim in {*written.values(), *gone.values()}
                if claim.is_strong and (claim.edit.at or 0) >= version.since
            )
        return self._without_slight(found, sure, sum(len(diff.removed) for diff in diffs))

    def _without_slight(self, found: _Found, sure: set[str], removed: int) -> _Found:
        """A few lines of an old edit in a large commit were more likely written again."""
        removers = [self._describer.top(each.edit.item_id).native_id for each in found.removals]
        lines = Counter[str | None](removers)
        for run in found.runs:
            lines[run.session] += run.lines
        least = min(_ENOUGH_LINES, _ENOUGH_SHARE * (_counts(found.runs)[0] or removed))
        kept = sure | {session for session, count in lines.items() if count >= least}
        runs = [
            run if run.session in kept else LineRun(run.file, run.first, run.last, run.commit)
            for run in found.runs
        ]
        removals = [claim for claim, by in zip(found.removals, removers, strict=True) if by in kept]
        return found._replace(runs=runs, removals=removals)

    def _with_texts(self, diffs: list[FileDiff]) -> Iterator[tuple[FileDiff, Text, Text]]:
        for start in range(0, len(diffs), _FILES_AT_ONCE):
            some = diffs[start : start + _FILES_AT_ONCE]
            blobs = self.repository.blobs(b for d in some for b in (d.old_blob, d.blob) if b)
            for diff in some:
                before, after = (Text(blobs.get(b or "", b"")) for b in (diff.old_blob, diff.blob))
                yield diff, before, after


def _counts(runs: list[LineRun]) -> tuple[int, int]:
    return sum(run.lines for run in runs), sum(run.lines for run in runs if run.session)
