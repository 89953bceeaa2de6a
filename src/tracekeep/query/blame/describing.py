"""From an edit to its Session, its model, the request behind it and the agent's own words."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from tracekeep.figures import clipped
from tracekeep.folder import printable
from tracekeep.model import roles
from tracekeep.model.ids import STRIDE, id_range
from tracekeep.model.text import first_words
from tracekeep.query.blame.claims import NEIGHBOUR
from tracekeep.query.blame.results import LIKELY, STRONG, Contribution, LineRun
from tracekeep.query.blame.tracing import Traced
from tracekeep.query.connection import IndexReader
from tracekeep.query.sessions import Session, session_with_id
from tracekeep.query.totals.spent import read_spent

_TEXT_LENGTH = 400
_LAUNCHER = """SELECT p.session_id FROM main._sessions AS s JOIN main._sessions AS p
    ON p.key = s.delegated_key AND p.runtime = s.runtime WHERE s.session_id = ?"""
_CALL = """SELECT i.occurred_at, i.loop_id, i.step, l.model, (SELECT min(item_id) FROM main._items
        WHERE loop_id = i.loop_id)
    FROM main._items AS i LEFT JOIN _loops AS l USING (loop_id) WHERE item_id = ?"""
_MODEL = """SELECT model, provider FROM _model_calls WHERE call_id = (SELECT call_id
    FROM main._model_calls WHERE loop_id = ?1 AND model NOT NULL ORDER BY abs(step - ?2) LIMIT 1)"""
_ASKED = f"role IN ('{roles.REQUEST}', '{roles.DELEGATION}')"
_HUMAN = f"role = '{roles.REQUEST}'"
_STEERED = f"role = '{roles.STEERING}'"
_SAID = f"role IN ('{roles.COMMENTARY}', '{roles.FINAL_ANSWER}')"
_NEAREST = """SELECT item_id FROM main._items WHERE item_id BETWEEN ? AND ? AND text_bytes AND {}
    ORDER BY item_id {} LIMIT 1"""


class Describer:
    def __init__(self, db: IndexReader) -> None:
        self._db = db
        self._sessions: dict[int, tuple[Session, Session]] = {}
        self._calls: dict[int, LineRun] = {}
        self._texts: dict[int, str] = {}

    def runs(self, path: str, traced: Mapping[int, Traced]) -> Iterator[LineRun]:
        path = printable(path)

        def answer(entry: tuple[int, int]) -> tuple[int, str | None, int | None]:
            commit, claim = traced[entry[1]]
            return entry[1] - entry[0], commit, claim and claim.edit.item_id

        for (_, commit, item_id), group in groupby(enumerate(sorted(traced)), answer):
            lines = [line for _, line in group]
            run = LineRun(path, lines[0] + 1, lines[-1] + 1, commit)
            if claims := [claim for line in lines if (claim := traced[line].claim)]:
                best = max(claims, key=lambda claim: (claim.is_strong, claim.rule != NEIGHBOUR))
                place = {"file": path, "first": run.first, "last": run.last, "commit": commit}
                strength = STRONG if best.is_strong else LIKELY
                run = replace(self.call(item_id or 0), **place, rule=best.rule, strength=strength)
            yield run

    def call(self, item_id: int) -> LineRun:
        """All but where the lines are, and by what rule."""
        if item_id not in self._calls:
            self._calls[item_id] = self._read_call(item_id)
        return self._calls[item_id]

    def _read_call(self, item_id: int) -> LineRun:
        db, (own, top) = self._db, self._family(item_id // STRIDE)
        at, loop_id, step, model, loop_start = db.execute(_CALL, (item_id,)).get
        model, provider = db.execute(_MODEL, (loop_id, step)).get or (model, None)
        first, last = id_range(own.session_id)
        request = steering = None
        if own is not top and at is not None:
            top_first, top_last = id_range(top.session_id)
            before = f"occurred_at <= {at}"
            request = self._nearest(top_first, top_last, f"{_HUMAN} AND {before}")
            steering = self._nearest(request or top_first, top_last, f"{_STEERED} AND {before}")
        if request is None:
            request = self._nearest(first, item_id, _HUMAN if own is top else _ASKED)
            steering = self._nearest(request or first, item_id, _STEERED)
        latest = steering or request
        asked = latest if latest and first <= latest <= last else first
        said = self._nearest(max(asked, loop_start or first), item_id, _SAID)
        if said is None and loop_id is not None:
            said = self._nearest(item_id, last, f"{_SAID} AND loop_id = {loop_id}", "ASC")
        return LineRun(
            *("", 0, 0, None),
            session=top.native_id,
            short_id=top.short_id,
            subagent=None if own is top else own.native_id,
            runtime=own.runtime,
            model=model,
            provider=provider,
            occurred_at=at,
            item_id=item_id,
            request=self._text(request),
            request_item_id=request,
            steering=self._text(steering),
            steering_item_id=steering,
            explanation=self._text(said),
            explanation_item_id=said,
        )

    def _nearest(self, first: int, last: int, condition: str, order: str = "DESC") -> Any:
        return self._db.execute(_NEAREST.format(condition, order), (first, last)).get

    def _text(self, item_id: int | None) -> str | None:
        if item_id is not None and item_id not in self._texts:
            text = first_words(self._db.item_text(item_id) or "", _TEXT_LENGTH + 1)
            self._texts[item_id] = clipped(text, _TEXT_LENGTH)
        return self._texts.get(item_id or 0)

    def _family(self, session_id: int) -> tuple[Session, Session]:
        """The Session, and the one at the top of those that launched it."""
        if session_id not in self._sessions:
            chain = [session_id]
            while (above := self._db.execute(_LAUNCHER, chain[-1:]).get) and above not in chain:
                chain.append(above)
            own = session_with_id(self._db, session_id)
            top = session_with_id(self._db, chain[-1]) if chain[1:] else own
            self._sessions[session_id] = own, top
        return self._sessions[session_id]

    def top(self, item_id: int) -> Session:
        return self._family(item_id // STRIDE)[1]

    def cost(self, session: Session) -> float | None:
        spent = read_spent(self._db, [session.session_id]).get(session.session_id)
        return spent.cost_usd if spent and not spent.unpriced_calls else None


class Tally:
    """Evidence, summed by Session."""

    def __init__(self, describer: Describer) -> None:
        self._describer = describer
        self._found: dict[int, Contribution] = {}

    def add_runs(self, runs: list[LineRun]) -> None:
        for run in runs:
            if found := self.add_run(run):
                found.lines += run.lines

    def add_run(self, run: LineRun) -> Contribution | None:
        """Without counting its lines."""
        if run.item_id is None:
            return None
        return self.add(run.item_id, run.rule, is_strong=run.strength == STRONG)

    def add(self, item_id: int, rule: str, *, is_strong: bool) -> Contribution:
        session, call = self._describer.top(item_id), self._describer.call(item_id)
        if (found := self._found.get(session.session_id)) is None:
            names = session.native_id, session.short_id, session.runtime, session.title
            found = Contribution(*names, rule=rule, cost_usd=self._describer.cost(session))
            self._found[session.session_id] = found
        if is_strong and found.strength != STRONG:
            found.rule, found.strength = rule, STRONG
        _note(found.models, call.model)
        _note(found.requests, call.request)
        for each in (
            call.request_item_id,
            call.steering_item_id,
            call.explanation_item_id,
            item_id,
        ):
            _note(found.item_ids, each)
        return found

    def best_first(self) -> list[Contribution]:
        for each in self._found.values():
            each.item_ids.sort()
        return sorted(
            self._found.values(),
            key=lambda each: (each.lines, each.lines_removed, len(each.commits)),
            reverse=True,
        )


def _note(values: list[Any], value: object) -> None:
    if value is not None and value not in values:
        values.append(value)
