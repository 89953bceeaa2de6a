"""A file's versions, across Sessions."""

from collections.abc import Iterator
from unicodedata import normalize

import msgspec
from msgspec.structs import replace

from tracekeep.errors import InvalidInputError, NotFoundError
from tracekeep.model.edits import DELETE, MOVE, lines_of
from tracekeep.model.ids import STRIDE
from tracekeep.model.item_refs import item_ref
from tracekeep.model.places import last_name, spelling
from tracekeep.query.changes.applying import is_whole
from tracekeep.query.changes.events import EDIT, Event, Gatherer, in_order
from tracekeep.query.changes.masking import MASKED, Masker
from tracekeep.query.changes.model import EXACT, FileHistory, FileVersion
from tracekeep.query.changes.paths import Named
from tracekeep.query.changes.replay import ABSENT, State, Step, replay
from tracekeep.query.connection import IndexReader
from tracekeep.query.sessions import Session, sessions_by_id

_LISTED = "IN (SELECT value FROM json_each(?1))"
_BY_NAME = f"(e.name {_LISTED} OR e.old_name {_LISTED}) AND NOT i.inherited"
_ELSEWHEN = "That Item did not touch the file. This is the nearest version, of {}."


def _json(names: set[str]) -> str:
    spellings = {normalize(form, name) for name in names for form in ("NFC", "NFD")}
    return msgspec.json.encode(sorted(spellings)).decode()


def edits_of(gatherer: Gatherer, named: Named, condition: str = "1") -> list[Event]:
    """The edits to the files, also under their earlier names."""
    names, earlier = set(named.names), set[str]()

    def wanted(path: str) -> bool:
        return named.fits(path) or spelling(path) in earlier

    while True:
        events = list(gatherer.edits(f"{_BY_NAME} AND {condition}", _json(names), wanted=wanted))
        moved = {spelling(each.path) for each in events if each.path != each.last_path}
        if moved <= earlier:
            return events
        earlier |= moved
        names |= set(map(last_name, moved))


def _steps(gatherer: Gatherer, named: Named) -> list[Step]:
    events = edits_of(gatherer, named)
    paths = {spelling(each.path) for each in events}

    def wanted(path: str) -> bool:
        return named.fits(path) or spelling(path) in paths

    # SQLite folds only ASCII letters, so other names are left to `wanted`.
    names = {name if name.isascii() else "" for name in named.names | set(map(last_name, paths))}
    has_name = """NOT i.inherited AND EXISTS (SELECT 1 FROM json_each(?1)
        WHERE instr(lower(i.files), rtrim(substr(json_quote(value), 2), '"')))"""
    events += gatherer.reads(has_name, _json(names), wanted=wanted)
    for session_id in {each.session_id for each in events if each.kind == EDIT}:
        events += gatherer.backups(session_id, wanted)
    folders = {
        path[:at]
        for path in {spelling(each.last_path) for each in events}
        for at, letter in enumerate(path)
        if letter == "/" and at
    }
    of_folders = gatherer.edits(
        f"{_BY_NAME} AND e.kind IN ('{DELETE}', '{MOVE}')",
        _json(set(map(last_name, folders))),
        wanted=lambda path: spelling(path) in folders,
    )
    events += [each for each in of_folders if not (wanted(each.path) or wanted(each.last_path))]
    return replay(in_order(events))


def _own(steps: list[Step], named: Named, masker: Masker) -> list[Step]:
    """Those of the named files, and of what was moved there. A masked name confirms no guess."""
    followed: set[str] = set()
    own = []
    for step in reversed(steps):
        event = step.event
        fits = any(named.fits(masker.name(path)) for path in (event.path, event.last_path))
        if fits or spelling(event.last_path) in followed:
            followed.discard(spelling(event.last_path))
            followed.add(spelling(event.path))
            own.append(step)
    return own[::-1]


def _gathered(gatherer: Gatherer, path: str, item_id: int = 0) -> tuple[list[Step], Masker]:
    named = Named(path)
    steps = _steps(gatherer, named)
    masker = Masker(gatherer.db, (step.event.session_id for step in steps))
    if not (steps := _own(steps, named, masker)):
        raise NotFoundError(f"no Session is known to have written or wholly read {path}")
    is_here = any(spelling(step.event.last_path) == named.here for step in steps)
    if is_here and not any(step.event.item_id == item_id for step in steps):
        steps = _own(steps, Named(named.here), masker) or steps
    return steps, masker


def _version(
    step: Step, state: State, before: bool, session: Session, masker: Masker
) -> FileVersion:
    event, source = step.event, step.event.kind
    if edit := event.edit:
        source = edit.kind if edit.kind in (DELETE, MOVE) else "write" if is_whole(edit) else EDIT
        source = "original" if before else source
    return FileVersion(
        masker.name(event.path if before else event.last_path),
        item_ref(event.item_id),
        event.item_id,
        before,
        event.session_id,
        session.short_id,
        event.runtime,
        event.occurred_at,
        source,
        state.certainty,
        state.certainty == EXACT,
        state.note,
        state.is_absent,
        None if state.text is None else len(lines_of(state.text)),
    )


def _states(steps: list[Step]) -> Iterator[tuple[Step, State, bool]]:
    for step in steps:
        if step.event.edit is None:
            if step.is_news:
                yield step, step.after, step.event.position < 0
            continue
        if step.is_news and not step.before.is_absent:
            yield step, step.before, True
        yield step, step.after, False


def file_history(gatherer: Gatherer, path: str, limit: int, offset: int) -> FileHistory:
    steps, masker = _gathered(gatherer, path)
    states = list(_states(steps))
    shown = states[offset : offset + limit if limit else None]
    sessions = sessions_by_id(gatherer.db, {step.event.session_id for step, _, _ in shown})
    versions = [_version(*each, sessions[each[0].event.session_id], masker) for each in shown]
    return FileHistory(versions, len(states), offset + len(shown) >= len(states))


def file_version(gatherer: Gatherer, path: str, item_id: int, before: bool) -> FileVersion:
    db = gatherer.db
    item_id, moment = _call_of(db, item_id)
    steps, masker = _gathered(gatherer, path, item_id)
    own = [step for step in steps if step.event.item_id == item_id]
    chosen = own or _nearest(steps, item_id, moment)
    files = sorted({masker.name(step.event.last_path) for step in chosen})
    if len(files) > 1 and not any(each.event.path != each.event.last_path for each in chosen):
        raise InvalidInputError(f"{path} fits several files. Name one: {', '.join(files[:5])}")
    if not chosen:
        raise NotFoundError(f"no trace shows {path} by the time of {item_ref(item_id)}")
    before = before and bool(own)
    step = chosen[0 if before else -1]
    state = step.before if before else step.after
    named = Named(path)
    if not before and named.fits(step.event.path) and not named.fits(step.event.last_path):
        state = ABSENT if own and step.event.is_sure else state
    if not own:
        doubts = (_ELSEWHEN.format(item_ref(step.event.item_id)), state.doubt)
        state = replace(state, doubt=" ".join(filter(None, doubts)))
    if state.text and (text := masker.text(state.text)) != state.text:
        state = replace(state, text=text, doubt=" ".join(filter(None, (state.doubt, MASKED))))
    session_id = step.event.session_id
    version = _version(step, state, before, sessions_by_id(db, [session_id])[session_id], masker)
    version.text = state.text
    return version


def _call_of(db: IndexReader, item_id: int) -> tuple[int, int | None]:
    """An output stands for its call."""
    query = "SELECT coalesce(call_item_id, item_id), occurred_at FROM main._items WHERE item_id = ?"
    found: tuple[int, int | None] | None = None
    if 0 < item_id < 2**63:
        found = db.execute(query, (item_id,)).get
    if found is None:
        raise NotFoundError(f"there is no Item {item_ref(item_id)}. It may have been forgotten.")
    return found


def _nearest(steps: list[Step], item_id: int, moment: int | None) -> list[Step]:
    """The steps before an Item: of the files that its Session touched, if it touched any."""
    session_id = item_id // STRIDE
    touched = {step.event.last_path for step in steps if step.event.session_id == session_id}

    def is_earlier(event: Event) -> bool:
        if event.session_id == session_id:
            return event.item_id < item_id
        return bool(moment and event.occurred_at and event.occurred_at <= moment)

    return [
        s for s in steps if is_earlier(s.event) and (not touched or s.event.last_path in touched)
    ]
