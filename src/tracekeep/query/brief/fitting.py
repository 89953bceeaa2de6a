"""Sharing a budget among the parts of a brief."""

from msgspec.structs import replace

from tracekeep.model.text import estimated_tokens
from tracekeep.query.brief.model import PROSE, TITLES, Brief, Entry, Part, entry_text
from tracekeep.query.reading.budget import shortened
from tracekeep.query.reading.outline import line_within
from tracekeep.query.sessions import Session

# What one part does not need goes to the others, in these proportions.
_SHARES = {
    "goal": 4,
    "summary": 5,
    "corrections": 4,
    "requests": 2,
    "files": 2,
    "failures": 2,
    "last": 5,
}
# In tokens. Fewer entries that can be understood are worth more than many stubs.
_SHORTEST = {"corrections": 40, "requests": 25, "files": 40, "failures": 70}
_SHORTEST_PROSE = 20
_LONGEST_LINE = 160
_TITLE = 11


def fitted(session: Session, parts: list[Part], budget: int) -> Brief:
    """Each part's entries come with the most useful first."""
    parts = [part for part in parts if part.entries]
    room = budget - estimated_tokens(Brief(session, []).markdown()) - _TITLE * len(parts)
    while True:
        brief = Brief(session, _shared(parts, room))
        # The text itself decides, since control codes grow when they are spelled out.
        over = estimated_tokens(brief.markdown()) + 1 - budget
        if over <= 0 or not brief.parts:
            return brief
        room -= min(over, room // 4 + 1) if room > 0 else over


def _shared(parts: list[Part], room: int) -> list[Part]:
    def need(part: Part) -> float:
        return sum(_size(part.kind, each) for each in part.entries) / _SHARES[part.kind]

    shares, kept = sum(_SHARES[part.kind] for part in parts), {}
    for part in sorted(parts, key=need):
        kept[part.kind] = cut = _within(part, room * _SHARES[part.kind] // shares)
        room -= sum(_size(part.kind, each) for each in cut.entries)
        shares -= _SHARES[part.kind]
    return [kept[kind] for kind in TITLES if kind in kept and kept[kind].entries]


def _size(kind: str, entry: Entry) -> int:
    return estimated_tokens(entry_text(kind, entry)) + 1


def _within(part: Part, room: int) -> Part:
    kind, sizes = part.kind, [_size(part.kind, each) for each in part.entries]
    most = _SHORTEST.get(kind, _SHORTEST_PROSE)
    longest = room if kind in PROSE else _LONGEST_LINE
    while most < longest and sum(min(size, most + most // 20) for size in sizes) <= room:
        most += most // 20
    entries: list[Entry] = []
    for entry, size in zip(part.entries, sizes, strict=True):
        allowed = min(most, room)
        if size > allowed:
            tokens = allowed - _size(kind, replace(entry, text=""))
            if tokens < 4 or (entries and allowed < most // 2):
                break
            entry = replace(entry, text=_cut(kind, entry.text, tokens))
        entries.append(entry)
        room -= _size(kind, entry)
    left_out = part.left_out + len(part.entries) - len(entries)
    return Part(kind, sorted(entries, key=_place), left_out)


def _cut(kind: str, text: str, tokens: int) -> str:
    return (
        line_within(text, tokens)
        if kind in ("corrections", "requests")
        else shortened(text, tokens)
    )


def _place(entry: Entry) -> int:
    """The order of the Session. Entries that have no Item keep theirs."""
    return int(entry.ref.rpartition(".")[2]) if entry.ref else 0
