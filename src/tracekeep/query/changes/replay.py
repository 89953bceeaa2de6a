"""Events in, each file's content before and after each of them out.

Anything may change a file between two calls and leave no trace. So a content is exact only if a
call wrote or showed all of it, or if the edits that lead to it go on to what is next seen whole.
"""

import re
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from tracekeep.model.edits import CREATE, DELETE, Edit
from tracekeep.model.places import of_windows, spelling
from tracekeep.query.changes import applying
from tracekeep.query.changes.events import Event
from tracekeep.query.changes.model import EXACT, REBUILT, UNKNOWN
from tracekeep.query.substitutions import substituted
from tracekeep.runtimes.contents import Sight

_UNSEEN = "No trace shows the whole file at this point."
_CARRIED = "It assumes that nothing else changed the file since it was last seen whole."
_BACKWARDS = "It is worked out from a later version, and assumes that nothing else came between."
_CONTRADICTED = "The file differed when it was next seen whole, so something else changed it."
_MISFIT = "The edit does not fit what was last known, so something else changed the file."
_OPAQUE = "The trace does not hold exactly what the call did to the file."
_UNSURE = "The trace does not show whether the call succeeded."
_FOLLOWED = "It assumes that the commands after the edit, in the same call, left the file alone."
_NEW = "It assumes that the file was new."
_ENDINGS = "The runtime does not show how the file's lines end."
_GARBLED = "The trace has a replacement character, which may stand for other bytes."
# A Windows drive as WSL shows it, and the kinds of file that have CRLF on every system.
_may_have_crlf = re.compile(r"^/mnt/[a-z]/|\.(?:bat|cmd|ps1|sln|\w\wproj|csv)$", re.I).search


class State(Struct, frozen=True):
    # None if it is unknown, or if there is no such file.
    text: str | None = None
    is_absent: bool = False
    # Why it is not exact.
    doubt: str | None = _UNSEEN

    @property
    def is_known(self) -> bool:
        return self.is_absent or self.text is not None

    @property
    def certainty(self) -> str:
        return UNKNOWN if not self.is_known else REBUILT if self.doubt else EXACT

    def same_as(self, other: "State") -> bool:
        return (self.text, self.is_absent) == (other.text, other.is_absent)

    def doubted(self, doubt: str | None) -> "State":
        return replace(self, doubt=self.doubt or doubt)


ABSENT = State(None, True, None)


class Step(Struct):
    event: Event
    before: State
    after: State
    # Whether it found what the earlier steps do not lead to, and whether that contradicts them.
    is_news: bool = False
    is_surprise: bool = False
    # What a move put its file in the place of.
    replaced: State | None = None


class _File(Struct):
    state: State = State()
    # The latest Item that touched it, and the edits since it was last written or seen whole.
    item_id: int = 0
    unconfirmed: list[Step] = []


def replay(events: Iterable[Event]) -> list[Step]:
    files: dict[tuple[str, str], _File] = {}
    steps = []
    for event in events:
        key = event.origin, spelling(event.path)
        file = files.setdefault(key, _File())
        known = file.state if file.item_id == event.item_id else file.state.doubted(_CARRIED)
        step = Step(event, known, known)
        if sight := event.report.before if event.edit else event.report.after:
            step.before = step.after = _seen(sight, known, event.path)
            step.is_news = not step.before.same_as(known)
            step.is_surprise = step.is_news and known.is_known
            _settle(file, step.before)
        if edit := event.edit:
            _make(edit, step, file)
            if edit.new_path:
                files[key] = _File(ABSENT.doubted(step.after.doubt and _UNSURE), event.item_id)
                key = event.origin, spelling(edit.new_path)
                step.replaced = files[key].state.doubted(_CARRIED) if key in files else None
                files[key] = file
        file.state, file.item_id = step.after, event.item_id
        steps.append(step)
    return steps


def _seen(sight: Sight, known: State, path: str) -> State:
    """What the runtime hides is taken from what was known."""
    if (text := sight.text) is None:
        return ABSENT
    earlier, doubt = known.text or "", None
    if not sight.shows_returns and "\r\n" not in text and "\n" in text:
        if applying.has_crlf(earlier):
            text = applying.with_crlf(text)
        if text != earlier and ("\r\n" in earlier or of_windows(path) or _may_have_crlf(path)):
            doubt = _ENDINGS
    if not sight.shows_end:
        text = earlier if earlier == text.removesuffix("\n") else text
        doubt = doubt if text == earlier else _ENDINGS
    if text == earlier and known.doubt == _ENDINGS:
        doubt = _ENDINGS
    return State(text, doubt=_GARBLED if "\ufffd" in text else doubt)


def _settle(file: _File, seen: State) -> None:
    """Judge the edits that led here."""
    steps, file.unconfirmed = file.unconfirmed, []
    if file.state.is_known:
        agrees = file.state.same_as(seen)
        for step in steps:
            if agrees and not seen.doubt and step.event.is_sure:
                step.after = _confirmed(step.after)
                if step.event.edit and not applying.is_whole(step.event.edit):
                    step.before = _confirmed(step.before)
            elif not agrees and step.after.doubt:
                step.after = replace(step.after, doubt=_CONTRADICTED)
        return
    text = seen.text
    for step in reversed(steps):
        edit = step.event.edit
        if text is None or step.after.is_known or not (edit and applying.may_leave(edit, text)):
            return
        step.after = State(text, doubt=_BACKWARDS)
        text = applying.undone(edit, text, step.event.runtime)
        if text is not None:
            step.before = State(text, doubt=_BACKWARDS)


def _confirmed(state: State) -> State:
    return replace(state, doubt=None) if state.doubt in (_CARRIED, _FOLLOWED) else state


def _make(edit: Edit, step: Step, file: _File) -> None:
    event = step.event
    doubt = _UNSURE if not event.is_sure else None if edit.exact else _OPAQUE
    later = _FOLLOWED if edit.is_followed else None
    if edit.kind == CREATE and not step.before.is_known and not file.item_id:
        step.before = ABSENT.doubted(_NEW)
    before = step.before
    if edit.kind == DELETE:
        step.after, file.unconfirmed = ABSENT.doubted(doubt or later), []
        return
    start = "" if before.is_absent and edit.appends else before.text
    text = applying.applied(edit, start, event.runtime)
    if event.sed and start is not None:
        text = substituted(event.sed, start)
    if event.report.after:
        step.after = _seen(event.report.after, State(text or start, doubt=before.doubt), edit.path)
    elif text is None or not _has_lines(text, event.report.lines):
        is_misfit = before.is_known and not applying.is_opaque(edit)
        step.is_surprise |= is_misfit
        step.after = State(doubt=_MISFIT if is_misfit else doubt or _UNSEEN)
        if is_misfit and before.doubt:
            step.before = State(doubt=_MISFIT)
    else:
        step.after = State(text, doubt=_GARBLED if "\ufffd" in text else doubt)
        if not applying.is_whole(edit):
            step.after = step.after.doubted(before.doubt)
        step.after = step.after.doubted(later)
    if applying.is_whole(edit) or event.report.after:
        file.unconfirmed = [step] if later else []
    else:
        file.unconfirmed.append(step)


def _has_lines(text: str, lines: tuple[tuple[int, str], ...]) -> bool:
    """Whether the runtime's own account of the edit agrees."""
    have = text.split("\n") if lines else []
    return all(0 < at <= len(have) and have[at - 1].split() == line.split() for at, line in lines)
