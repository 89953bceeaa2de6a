"""The net change that a Session made to each file."""

from collections import Counter
from collections.abc import Callable

from msgspec import Struct

from tracekeep.errors import NotFoundError
from tracekeep.model.edits import CHANGE, CREATE, DELETE, MOVE, Edit
from tracekeep.model.ids import STRIDE, id_range
from tracekeep.model.item_refs import item_ref
from tracekeep.model.places import spelling
from tracekeep.query.changes import diffs
from tracekeep.query.changes.applying import is_opaque, is_whole
from tracekeep.query.changes.events import Event, Gatherer, in_order
from tracekeep.query.changes.masking import MASKED, Masker
from tracekeep.query.changes.model import EXACT, REBUILT, TEXT_ONLY, UNKNOWN, Changes, FileChange
from tracekeep.query.changes.paths import Named, below, folder_of
from tracekeep.query.changes.replay import ABSENT, ENDINGS, State, Step, replay
from tracekeep.query.changes.scope import chosen_edits
from tracekeep.query.changes.versions import edits_of
from tracekeep.query.reading.excerpt import LoopChoice
from tracekeep.query.sessions import Session, with_subagents

_NO_BASE = "What the file held before is not known, so its edits are not in the patch."
_NO_END = "What the last edits made of the file is not known, so they are not in the patch."
_PARTS = "Only the parts of the file around the edits are known."
_OUTSIDE = "Something else changed the file between these edits, and the diff may include that."
_OUTDATED = "The file differed when it was next seen whole, and the diff lacks that change."
_REWOUND = "The user rewound to before the last edit, which may have undone it."
_ENDINGS = f"{ENDINGS} If `git apply` refuses it, add --ignore-whitespace."
_NO_FOLDER = "The Session's folder is not known, so it is not in the patch."
_ELSEWHERE = "It lies outside the working tree, so it is not in the patch."


class _Work(Struct):
    """The chosen edits to one file, whatever it was called."""

    steps: list[Step]
    path: str
    base: State
    last_path: str
    end: State
    is_mixed: bool = False


def session_changes(
    gatherer: Gatherer, session: Session, file: str | None, loops: LoopChoice | None
) -> Changes:
    db = gatherer.db
    family = [each.session_id for each in with_subagents(db, [session])]
    is_chosen = chosen_edits(db, session, family, loops)
    events = _events(gatherer, session.session_id, family)
    works = _works(replay(in_order(events)), is_chosen)
    if earlier := _earlier(gatherer, works, family):
        events += earlier
        works = _works(replay(in_order(events)), is_chosen)
    masker = Masker(db, [session.session_id, *(each.session_id for each in events)])
    folder = folder_of(db, session.session_id)
    if file is not None:
        works = _named(works, file, folder, masker)
    files = [change for work in works if (change := _change(work, folder, masker))]
    files.sort(key=lambda each: (each.path == each.file, each.path))
    return Changes(session, folder and masker.name(folder), files, all(e.exact for e in files))


def _events(gatherer: Gatherer, session_id: int, family: list[int]) -> list[Event]:
    """What a fork copied tells what its files held. What a subagent copied is there already."""
    own = f"i.item_id BETWEEN ? AND ? AND (NOT i.inherited OR i.session_id = {session_id})"
    events = [event for each in family for event in gatherer.edits(own, *id_range(each))]
    paths = {spelling(path) for each in events for path in (each.path, each.last_path)}

    def wanted(path: str) -> bool:
        return spelling(path) in paths

    for each in family if paths else ():
        events += gatherer.reads(own, *id_range(each), wanted=wanted)
        events += gatherer.backups(each, wanted)
    return events


def _earlier(gatherer: Gatherer, works: list[_Work], family: list[int]) -> list[Event]:
    """Where a Session does not show what a file held, those before it may."""
    found: dict[tuple[int, int], Event] = {}
    others = f"i.item_id / {STRIDE} NOT IN ({', '.join(map(str, family))})"
    for work in works:
        first = work.steps[0].event
        if work.base.certainty == EXACT or work.base.text is not None or not first.occurred_at:
            continue
        before = f"""{others} AND i.occurred_at < (SELECT created_at FROM main._sessions
            WHERE session_id = {first.session_id})"""
        for event in edits_of(gatherer, Named(work.path), before):
            found[event.item_id, event.position] = event
    return list(found.values())


def _works(steps: list[Step], is_chosen: Callable[[Event], bool]) -> list[_Work]:
    works: list[_Work] = []
    at: dict[tuple[str, str], _Work] = {}
    disturbed: set[tuple[str, str]] = set()
    for step in steps:
        event = step.event
        key, last = ((event.origin, spelling(path)) for path in (event.path, event.last_path))
        if not (event.edit and is_chosen(event)):
            if key in at and (event.edit or step.is_surprise):
                disturbed.add(key)
                if is_chosen(event):
                    at[key].end = at[key].end.doubted(_OUTDATED)
            continue
        if (work := at.pop(key, None)) is None:
            works.append(work := _Work([], event.path, step.before, event.path, step.after))
        work.is_mixed |= bool(work.steps) and (step.is_surprise or key in disturbed)
        work.steps.append(step)
        work.last_path = event.last_path
        work.end = step.after.doubted(_REWOUND if event.is_rewound else None)
        if last in at:  # A move took its place.
            at[last].end = ABSENT
        elif last != key and step.replaced and step.replaced.text is not None:
            works.append(_Work([step], event.last_path, step.replaced, event.last_path, ABSENT))
        at[last] = work
    return _by_path(works)


def _by_path(works: list[_Work]) -> list[_Work]:
    """A patch names a path once. So where files took each other's places, none is a move."""
    uses = Counter(path for w in works for path in {spelling(w.path), spelling(w.last_path)})
    merged: dict[str, _Work] = {}
    alone = []
    for work in works:
        if uses[spelling(work.path)] == uses[spelling(work.last_path)] == 1:
            alone.append(work)
            continue
        for path in (work.path, work.last_path):
            base = work.base if path == work.path else ABSENT
            whole = merged.setdefault(spelling(path), _Work([], path, base, path, ABSENT))
            whole.base = base if whole.base.is_absent and _is_first(work, whole) else whole.base
            whole.steps += [step for step in work.steps if step not in whole.steps]
            whole.is_mixed |= work.is_mixed
            if path == work.last_path and not work.end.is_absent:
                whole.end = work.end
    return [*alone, *merged.values()]


def _is_first(work: _Work, whole: _Work) -> bool:
    """Whether it is the file that a move, which is already counted, overwrote."""
    return work.end.is_absent and any(step is work.steps[0] for step in whole.steps)


def _named(works: list[_Work], file: str, folder: str | None, masker: Masker) -> list[_Work]:
    named = Named(file)
    paths = [{masker.name(work.path), masker.name(work.last_path)} for work in works]
    for fits in (lambda path: below(folder, path) == file, named.fits):
        if found := [work for work, own in zip(works, paths, strict=True) if any(map(fits, own))]:
            return found
    raise NotFoundError(f"no edit to {file} is known there")


def _change(work: _Work, folder: str | None, masker: Masker) -> FileChange | None:
    base, end, is_moved = work.base, work.end, work.path != work.last_path
    if base.is_known and base.same_as(end) and (base.is_absent or not is_moved):
        return None
    old, new = (_relative(folder, path) for path in (work.path, work.last_path))
    is_inside = (old or base.is_absent) and (new or end.is_absent)
    old, new = masker.name(old or work.path), masker.name(new or work.last_path)
    hunks, left, notes = _hunks(work, masker)
    diff = ""
    if hunks is not None:
        diff = diffs.file_diff(
            None if base.is_absent else old, None if end.is_absent and not left else new, hunks
        )
    fragments = "".join(_fragment(step, masker) for step in left)
    counted = f"{hunks or ''}{fragments}".split("\n")
    certainty = (
        UNKNOWN if left else TEXT_ONLY if notes == [_ENDINGS] else REBUILT if notes else EXACT
    )
    if not is_inside:
        diff, fragments = "", diff + fragments
        notes.insert(0, _ELSEWHERE if folder else _NO_FOLDER)
    kind = DELETE if end.is_absent else CREATE if base.is_absent else MOVE if is_moved else CHANGE
    return FileChange(
        old if end.is_absent else new,
        masker.name(work.path if end.is_absent else work.last_path),
        old if kind == MOVE else None,
        kind,
        certainty,
        certainty == EXACT,
        notes,
        diff,
        fragments,
        sum(line.startswith("+") for line in counted),
        sum(line.startswith("-") for line in counted),
        list(dict.fromkeys(item_ref(step.event.item_id) for step in work.steps)),
    )


def _relative(folder: str | None, path: str) -> str | None:
    """Git refuses a patch to its own files."""
    found = below(folder, path)
    return None if found is None or ".git" in found.lower().split("/") else found


def _hunks(work: _Work, masker: Masker) -> tuple[str | None, list[Step], list[str]]:
    """The hunks if there can be any, the steps that they lack, and why they are not exact."""
    steps, base, end = work.steps, work.base, work.end
    left: list[Step] = []
    if base.is_known and not end.is_known:
        known = [at for at, step in enumerate(steps) if step.after.is_known]
        left = steps[known[-1] + 1 :] if known else steps
        end = steps[known[-1]].after if known else end
    if not (base.is_known and end.is_known):
        return _without_base(work, masker)
    texts = [masker.text(state.text or "") for state in (base, end)]
    notes = [
        base.doubt and f"Before: {base.doubt}",
        end.doubt and f"After: {end.doubt}",
        (base.guesses_endings or end.guesses_endings) and _ENDINGS,
        work.is_mixed and _OUTSIDE,
        bool(left) and _NO_END,
        texts != [base.text or "", end.text or ""] and MASKED,
    ]
    return diffs.hunks_between(*map(diffs.split, texts)), left, [note for note in notes if note]


def _without_base(work: _Work, masker: Masker) -> tuple[str | None, list[Step], list[str]]:
    edits = [step.event.edit for step in work.steps if step.event.edit and step.event.is_sure]
    is_patched = len(edits) == len(work.steps) and all(
        each.exact and each.kind in (CHANGE, MOVE) and each.text is None and not each.replacements
        for each in edits
    )
    sides = [side for edit in edits for pair in _pairs(edit) for side in pair]
    if is_patched and not work.end.is_absent and all(masker.text(s) == s for s in sides):
        hunks = diffs.composed([each.hunks for each in edits])
        if hunks is not None:
            return hunks, [], [_PARTS]
    wholes = [at for at, s in enumerate(work.steps) if s.event.edit and is_whole(s.event.edit)]
    left = work.steps[-1:] if work.end.is_absent else work.steps[wholes[-1] if wholes else 0 :]
    return None, left, [_NO_END if work.base.is_known else _NO_BASE]


def _pairs(edit: Edit) -> list[tuple[str, str]]:
    return [
        *([("", edit.text)] if edit.text else []),
        *((each.old, each.new) for each in edit.replacements),
        *(("\n".join(each.old), "\n".join(each.new)) for each in edit.hunks),
    ]


def _fragment(step: Step, masker: Masker) -> str:
    edit = step.event.edit
    assert edit is not None
    what = "whole new content" if is_whole(edit) else "appended" if edit.appends else edit.kind
    what = "changed in a way that the trace does not hold" if is_opaque(edit) else what
    doubt = "" if step.event.is_sure else ", if it succeeded"
    head = f"@@ {item_ref(step.event.item_id)}: {what}{doubt} @@\n"
    parts = [diffs.fragment(*map(masker.text, pair)) for pair in _pairs(edit)]
    return head + "@@\n".join(parts)
