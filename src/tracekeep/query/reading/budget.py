"""Fitting a transcript into a number of tokens, giving up the least useful text first."""

from collections import Counter
from typing import Any

from tracekeep.errors import InvalidInputError
from tracekeep.model import roles
from tracekeep.model.ids import id_range
from tracekeep.model.text import BYTES_A_TOKEN, estimated_tokens
from tracekeep.query.conditions import Conditions
from tracekeep.query.connection import IndexReader
from tracekeep.query.reading.excerpt import frame_of
from tracekeep.query.reading.transcript import (
    Branch,
    Item,
    LeftOut,
    Section,
    Transcript,
    read_transcript,
)
from tracekeep.query.sessions import Session

# What is printed besides text: for a Session, a Loop and an Item, and to say what was left out.
_SESSION_TOKENS, _LOOP_TOKENS, _ITEM_TOKENS, _NOTE_TOKENS = 90, 10, 20, 60
# A message has no tool or subagent to name.
_MESSAGE_TOKENS = 10
SMALLEST_BUDGET = 300

_ASKING = (roles.REQUEST, roles.DELEGATION)
_OUTPUT = (roles.TOOL_OUTPUT, roles.SUBAGENT_ACTIVITY, roles.REASONING)
_WORK = (*roles.CALLS, roles.SUBAGENT_REPORT, roles.COMPACTION_SUMMARY, roles.NOTICE)
# Taken in turn until the rest fits: these roles are cut to that many tokens, or with 0 dropped.
_CUTS = (
    ((roles.INSTRUCTIONS, roles.CONTEXT, roles.STATE, roles.UNKNOWN), 0),
    ((*_OUTPUT, *_WORK), 1000),
    ((*_OUTPUT, *_WORK), 200),
    ((*_OUTPUT, *_WORK), 40),
    (_OUTPUT, 0),
    (_WORK, 0),
    ((roles.COMMENTARY,), 0),
    (roles.CONVERSATION, 400),
    (roles.CONVERSATION, 100),
    ((roles.FINAL_ANSWER,), 40),
    ((roles.FINAL_ANSWER,), 0),
    (roles.CONVERSATION, 40),
)


class _Entry:
    __slots__ = ("branch", "item", "kept", "label", "section", "size")

    def __init__(self, branch: int, section: Section, item: Item) -> None:
        self.branch, self.section, self.item = branch, id(section), item
        self.label = _MESSAGE_TOKENS if item.role in roles.CONVERSATION else _ITEM_TOKENS
        # Its tokens, and how many of them stay. None if the Item goes.
        self.size = _tokens(item.text or "")
        self.kept: int | None = self.size


def _tokens(text: str) -> int:
    return estimated_tokens(text) + (text.count("\n") + 1) // 2  # Lines are indented.


def check_budget(budget: int) -> None:
    if budget < SMALLEST_BUDGET:
        raise InvalidInputError(f"a budget must be {SMALLEST_BUDGET} tokens or more")


def read_within(
    db: IndexReader,
    session: Session,
    chosen: Conditions,
    tree: bool,
    budget: int,
    focus: int | None,
    *,
    framed: bool = False,
) -> Transcript:
    """The `focus` Item is the last to lose anything, with its request and answer if `framed`."""
    check_budget(budget)
    left_out = LeftOut()

    def narrowed(each: Session, chosen: Conditions) -> Conditions:
        most = budget // _MESSAGE_TOKENS + 1
        if each.items <= most or focus is not None:
            return chosen
        return _most_useful(db, each, chosen, most, each is session, left_out)

    transcript = read_transcript(db, session, chosen, tree=tree, narrowed=narrowed)
    frame = frame_of(db, focus) if framed and focus is not None else []
    _fit(transcript, budget, focus, frame, left_out)
    return transcript


def _most_useful(
    db: IndexReader, session: Session, chosen: Conditions, most: int, own: bool, left_out: LeftOut
) -> Conditions:
    """The Items that would be dropped last. No others can stay, so their text is not read."""
    items = f"FROM _items WHERE item_id BETWEEN ? AND ? AND {chosen}"
    bindings = (*id_range(session.session_id), *chosen.bindings)
    turns = [", ".join(map(repr, named)) for named, tokens in _CUTS if not tokens]
    cases = " ".join(f"WHEN role IN ({named}) THEN {turn}" for turn, named in enumerate(turns))
    last = f"""SELECT item_id {items} ORDER BY CASE {cases} ELSE {len(turns)} END DESC,
        item_id {"DESC" if own else ""} LIMIT {most}"""
    ids: list[Any] = [item_id for (item_id,) in db.execute(last, bindings)]
    if len(ids) < most:
        return chosen
    first_request = f"SELECT min(item_id) {items} AND role IN {_ASKING}"
    last_answer = f"SELECT max(item_id) {items} AND role = '{roles.FINAL_ANSWER}'"
    ids += filter(None, [db.execute(each, bindings).get for each in (first_request, last_answer)])
    kept = Conditions()
    kept.among("item_id", ids)
    rest = f"SELECT role, count(*), total(text_bytes) {items} AND NOT {kept} GROUP BY 1"
    for role, count, size in db.execute(rest, (*bindings, *kept.bindings)):
        left_out.items[role] = left_out.items.get(role, 0) + count
        left_out.tokens += int(size) // BYTES_A_TOKEN
    loops = "SELECT count(DISTINCT loop_id)"
    left_out.loops += db.execute(
        f"SELECT ({loops} {items}) - ({loops} FROM _items WHERE {kept})",
        (*bindings, *kept.bindings),
    ).get
    return kept


def _fit(
    transcript: Transcript, budget: int, focus: int | None, frame: list[int], left_out: LeftOut
) -> None:
    parts: list[Transcript | Branch] = [transcript, *transcript.branches]
    entries = [
        _Entry(number, section, item)
        for number, part in enumerate(parts)
        for section in part.sections
        for item in section.items
    ]
    room = _Room(entries, budget - _NOTE_TOKENS - _SESSION_TOKENS)
    # Far from what matters most: the focus, or else the first request and the end.
    centre = next((n for n, e in enumerate(entries) if e.item.item_id == focus), None)
    if centre is None:
        own = [entry for entry in entries if not entry.branch]
        asked = next((n for n, e in enumerate(own) if e.item.role in _ASKING), 0)
        answers = [each for each in own[asked + 1 :] if each.item.role == roles.FINAL_ANSWER]
        spared = [*answers[-1:], *own[asked:][:1]]
        order = [*entries[len(own) :][::-1], *(each for each in own if each not in spared), *spared]
    else:
        order = [entries[n] for n in sorted(range(len(entries)), key=lambda n: -abs(n - centre))]
        spared = [each for each in entries if each.item.item_id in frame and each is not order[-1]]
        spared += order[-1:]
        order = [*(each for each in order if each not in spared), *spared]
    for named, most in _CUTS:
        for entry in order[: len(order) - len(spared)]:
            if room.left < 0 and entry.kept is not None and entry.item.role in named:
                room.keep(entry, min(entry.kept, most) if most else None)
    share = budget // 6 if centre is None else budget // 2
    if len(spared) > 1 and centre is not None:
        share = room.even_share(spared)
    for entry in spared:
        if room.left < 0:
            needed = share if centre is not None else max(share, entry.size + room.left)
            room.keep(entry, min(entry.size, needed))
    for entry in order[:-1]:
        if room.left < 0:
            room.keep(entry, None)
    if order and room.left < 0 and order[-1].kept:
        room.keep(order[-1], max(order[-1].kept + room.left, 1))
    _apply(transcript, parts, entries, left_out)


class _Room:
    def __init__(self, entries: list[_Entry], budget: int) -> None:
        self._sections = Counter(entry.section for entry in entries)
        self._branches = Counter(entry.branch for entry in entries if entry.branch)
        self.left = budget - sum(entry.size + entry.label for entry in entries)
        self.left -= len(self._sections) * _LOOP_TOKENS + len(self._branches) * _SESSION_TOKENS

    def even_share(self, entries: list[_Entry]) -> int:
        """The size to which the longer of these must be cut for all to fit."""
        sizes = sorted(entry.size for entry in entries)
        room = self.left + sum(sizes)
        while len(sizes) > 1 and sizes[0] * len(sizes) <= room:
            room -= sizes.pop(0)
        return max(room // len(sizes), 1)

    def keep(self, entry: _Entry, tokens: int | None) -> None:
        if entry.kept is None:
            return
        self.left += entry.kept - (tokens or 0)
        entry.kept = tokens
        if tokens is None:
            self._sections[entry.section] -= 1
            self._branches[entry.branch] -= 1
            self.left += entry.label + (0 if self._sections[entry.section] else _LOOP_TOKENS)
            self.left += 0 if self._branches[entry.branch] else _SESSION_TOKENS


def _apply(
    transcript: Transcript,
    parts: list[Transcript | Branch],
    entries: list[_Entry],
    left_out: LeftOut,
) -> None:
    gone = set()
    for entry in entries:
        item, whole = entry.item, estimated_tokens(entry.item.text or "")
        if entry.kept is None:
            gone.add(item.item_id)
            left_out.items[item.role] = left_out.items.get(item.role, 0) + 1
            left_out.tokens += whole
        elif entry.kept < entry.size:
            item.text = shortened(item.text or "", entry.kept)
            item.tokens_cut = max(whole - estimated_tokens(item.text), 1)
            left_out.shortened += 1
            left_out.tokens += item.tokens_cut
    for part in parts:
        for section in part.sections:
            section.items = [item for item in section.items if item.item_id not in gone]
        left_out.loops += sum(not each.items and each.loop is not None for each in part.sections)
        part.sections = [section for section in part.sections if section.items]
    transcript.branches = [branch for branch in transcript.branches if branch.sections]
    if gone or left_out.shortened:
        transcript.left_out = left_out


def shortened(text: str, tokens: int) -> str:
    """Its start and its end, where an error or a conclusion usually is."""
    length = min(4 * tokens, len(text) - 1)
    while True:
        tail = length // 3
        short = f"{text[: length - tail]} … {text[len(text) - tail :]}"
        if not length or _tokens(short) <= tokens:
            return short
        length = min(length - 1, length * tokens // _tokens(short))
