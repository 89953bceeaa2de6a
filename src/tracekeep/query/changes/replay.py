"""Events in, each file's content before and after each of them out.

Anything may change a file between two calls and leave no trace. So a content is exact only if a
call wrote or showed all of it, or if the edits that lead to it go on to what is next seen whole.
Most runtimes show CRLF as LF, so what is known of line endings is tracked apart from the text.
"""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from tracekeep.model.edits import CREATE, DELETE, Edit
from tracekeep.model.places import spelling
from tracekeep.query.changes import applying
from tracekeep.query.changes.events import Event
from tracekeep.query.changes.model import EXACT, REBUILT, TEXT_ONLY, UNKNOWN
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
_LAST_LINE = "The runtime does not show whether the file ends in a newline."
ENDINGS = "The trace does not show whether the lines end in LF or in CRLF."
_GARBLED = "The trace has a replacement character, which may stand for other bytes."


class State(Struct, frozen=True):
    # None if it is unknown, or if there is no such file.
    text: str | None = None
    is_absent: bool = False
    # Why it is not exact, apart from its line endings.
    doubt: str | None = _UNSEEN
    guesses_endings: bool = False

    @property
    def is_known(self) -> bool:
        return self.is_absent or self.text is not None

    @property
    def certainty(self) -> str:
        if not self.is_known:
            return UNKNOWN
        return REBUILT if self.doubt else TEXT_ONLY if self.guesses_endings else EXACT

    @property
    def note(self) -> str | None:
        return (
            " ".join(filter(None, (self.doubt, ENDINGS if self.guesses_endings else None))) or None
        )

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
            step.before = step.after = _seen(sight, known)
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


def _seen(sight: Sight, known: State) -> State:
    """What the runtime hides is taken from what was known."""
    if (text := sight.text) is None:
        return ABSENT
    earlier, doubt = known.text or "", None
    hides_endings = not sight.shows_returns and _has_only_lf(text)
    if hides_endings and applying.has_crlf(earlier):
        text = applying.with_crlf(text)
    if not sight.shows_end:
        text = earlier if earlier == text.removesuffix("\n") else text
        doubt = _LAST_LINE if text != earlier or known.doubt == _LAST_LINE else None
    is_guess = hides_endings and (text != earlier or known.guesses_endings)
    return State(text, doubt=_GARBLED if "\ufffd" in text else doubt, guesses_endings=is_guess)


def _has_only_lf(text: str) -> bool:
    return "\n" in text and "\r\n" not in text


def _edited(text: str, edit: Edit, before: State, doubt: str | None) -> State:
    """Some tools give even a whole new text the line endings that the file had."""
    is_guess = before.guesses_endings and "\n" in text
    if applying.is_whole(edit):
        is_guess = _has_only_lf(text) and (is_guess or "\r\n" in (before.text or ""))
    return State(text, doubt=doubt, guesses_endings=is_guess)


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
        step.after = replace(seen, text=text, doubt=_BACKWARDS)
        text = applying.undone(edit, text, step.event.runtime)
        if text is not None:
            step.before = replace(step.after, text=text)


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
        expected = _edited(text or start or "", edit, before, before.doubt)
        step.after = _seen(event.report.after, expected)
    elif text is None or not _has_lines(text, event.report.lines):
        is_misfit = before.is_known and not applying.is_opaque(edit)
        step.is_surprise |= is_misfit
        step.after = State(doubt=_MISFIT if is_misfit else doubt or _UNSEEN)
        if is_misfit and before.doubt:
            step.before = State(doubt=_MISFIT)
    else:
        step.after = _edited(text, edit, before, _GARBLED if "\ufffd" in text else doubt)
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
