"""Handing spooled steps to the ledger, and what to do about one that it does not take."""

import logging
from collections.abc import Collection
from pathlib import Path

from tracekeep.errors import InvalidInputError, NotFoundError, TracekeepError
from tracekeep.ledger.client.authors import Authors
from tracekeep.ledger.client.backend import Backend
from tracekeep.ledger.client.resuming import ends_of
from tracekeep.ledger.client.spool import Spool, unsent_steps
from tracekeep.ledger.client.spooled import Spooled
from tracekeep.ledger.errors import ConflictError, InvalidRecordError, UnavailableError
from tracekeep.ledger.model import Ack, Result, raised
from tracekeep.ledger.records import limits, marks, schema
from tracekeep.ledger.records.checking import links_of
from tracekeep.ledger.records.content import Fields, decode_exactly

logger = logging.getLogger("tracekeep.ledger")

_MOST_RESUMED = 4096
_KEPT_IN_STAND_IN = ("record_id", "session_id", "client_ts_utc")


class BehindAnotherSpool(UnavailableError):
    """A step is built on one that another process has yet to send."""


class Delivery:
    """For one thread at a time."""

    def __init__(self, backend: Backend, authors: Authors, spool: Spool) -> None:
        self._backend, self._authors, self._spool = backend, authors, spool
        self._resumed: dict[str, list[str]] = {}

    def must_look_back(self, step: Spooled) -> bool:
        """Whether all earlier steps must be stored before this one's links can be known."""
        return step.resumes is not None and step.resumes not in self._resumed

    def send(self, steps: list[Spooled], own: Collection[Path]) -> list[Result]:
        """Answer for the first step at least. `own` are the files that this process sends."""
        drafts = [self._draft(step, own) for step in steps]
        try:
            results = self._submit(drafts)
        except InvalidInputError as error:  # The request failed as a whole, as for its size.
            return self.send(steps[:1], own) if steps[1:] else [error]
        if isinstance(results[0], InvalidRecordError):
            fields = steps[0].fields() | {"upstream_record_id": drafts[0]["upstream_record_id"]}
            links: set[str] = {*links_of(fields), *marks.checked_citations(fields)}
            if any(step.record_id in links for step in self._others(own)):
                raise BehindAnotherSpool("it is built on a step that another process has spooled")
            results[0] = self._submit(drafts[:1])[0]  # That step may just have arrived.
        for at, result in enumerate(results):
            if isinstance(result, ConflictError):
                results[at] = self._as_repeat(drafts[at]) or result
            elif at and not isinstance(result, Ack):
                return results[:at]  # It may have failed only because an earlier one did.
        return results[:1] if isinstance(results[0], TracekeepError) else results

    def set_aside(self, step: Spooled, error: TracekeepError, own: Collection[Path]) -> None:
        """Keep a refused step, and store a note under its id so that later links still hold."""
        if isinstance(error, ConflictError):
            return  # It was stored before, and has been erased since.
        draft = self._draft(step, own)
        note = {name: draft[name] for name in _KEPT_IN_STAND_IN} | {
            "schema_version": "0.5",
            "agent_id": step.agent,
            "behavior": "Other",
            "executor": "det",
            "label": marks.REFUSED,
            # Not the reason, which may quote the step.
            "data": {"behavior": draft["behavior"], "error": type(error).__name__},
        }
        for linked in (draft, {}):
            links = {"upstream_record_id": linked.get("upstream_record_id", [])}
            result = self._submit([note | links])[0]
            if isinstance(result, Ack | ConflictError):
                break
            if not isinstance(result, InvalidInputError):
                raise result
        self._spool.keep_refused(step, str(error))
        logger.error(
            "a %s was refused, and `ledger pending` lists it: %s", draft["behavior"], error
        )

    def _submit(self, drafts: list[Fields]) -> list[Result]:
        return self._authors.submit(list(drafts), dry_run=False)

    def _draft(self, step: Spooled, own: Collection[Path]) -> Fields:
        draft = step.draft()
        links: list[str] = draft.setdefault("upstream_record_id", [])
        if step.resumes:
            if self.must_look_back(step):
                self._resumed[step.resumes] = self._before(step, own)
                if len(self._resumed) > _MOST_RESUMED:
                    del self._resumed[next(iter(self._resumed))]
            at = links.index(step.resumes)
            links[at : at + 1] = self._resumed[step.resumes]
        return draft

    def spooled_elsewhere(self, step: Spooled, own: Collection[Path]) -> list[Fields]:
        """Return the steps of the same cycle, made no later, that other processes hold."""
        cycle, made_at = (step.agent, step.session_id), step.fields()["client_ts_utc"]
        theirs = (one.fields() for one in self._others(own) if (one.agent, one.session_id) == cycle)
        return [fields for fields in theirs if fields["client_ts_utc"] <= made_at]

    def _before(self, step: Spooled, own: Collection[Path]) -> list[str]:
        made_at = step.fields()["client_ts_utc"]
        earlier = [
            fields
            for fields in self.spooled_elsewhere(step, own)
            if fields["client_ts_utc"] < made_at  # Or two could wait for each other.
            and marks.label_of(fields) != marks.CALL_BEGAN  # It may never be sent.
        ]
        if earlier:
            return [earlier[-1]["record_id"]]
        ends = ends_of(self._authors.steps(step.agent, step.session_id))
        while len(ends) > 1:  # The step may have no room for more than one link.
            group, ends = ends[: limits.LINKS], ends[limits.LINKS :]
            cycle = {"agent_id": step.agent, "session_id": step.session_id}
            join = cycle | marks.mark(marks.JOIN) | {"upstream_record_id": group}
            join |= {"behavior": "Other", "schema_version": schema.LATEST, "client_ts_utc": made_at}
            ends.append(raised(self._submit([join])[0]).record_id)
        return ends

    def _others(self, own: Collection[Path]) -> list[Spooled]:
        paths = (path for path in self._spool.paths() if path not in own)
        return [step for path in paths for step in unsent_steps(path)]

    def _as_repeat(self, draft: Fields) -> Ack | None:
        """A step that is made again under its id differs only in its time and its links."""
        try:
            stored = decode_exactly(self._backend.record(draft["record_id"]))
        except (NotFoundError, InvalidInputError):
            return None
        same = {name: stored.get(name) for name in ("client_ts_utc", "upstream_record_id")}
        result = self._submit([draft | same])[0]
        return result if isinstance(result, Ack) else None
