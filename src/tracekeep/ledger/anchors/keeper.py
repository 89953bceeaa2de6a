"""`Anchors`: naming endpoints, submitting anchors when due, and going on after a restore."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Self, TypeVar

from msgspec.structs import replace

from tracekeep.errors import InvalidInputError, MissingExtraError, NotFoundError, StoreError
from tracekeep.folder import StrPath
from tracekeep.ledger.anchors import guard
from tracekeep.ledger.anchors.head import SignedHead, current_head, grown_head
from tracekeep.ledger.anchors.model import Endpoint, Outcome, Target
from tracekeep.ledger.anchors.service import Service, service_for
from tracekeep.ledger.anchors.targets import (
    StoredMemo,
    changing_targets,
    is_due,
    read_targets,
    target_for,
)
from tracekeep.ledger.appending.log import Log, new_log_name
from tracekeep.ledger.errors import AnchorError, BehindAnchorError
from tracekeep.ledger.records.ids import now_ms
from tracekeep.ledger.signing import keyfile
from tracekeep.ledger.signing.leaf import NEW_LOG_LABEL
from tracekeep.ledger.signing.note import Checkpoint, Signer, Verifier
from tracekeep.ledger.storage.store import AnchorRow, View
from tracekeep.ledger.storage.tree import StoredTree

T = TypeVar("T")

logger = logging.getLogger("tracekeep.ledger")
_PAUSES = (0.2, 1.0)  # Seconds before each new attempt.
_TICK_SECONDS = 2.0
_LONGEST_PAUSE_SECONDS = 300.0


class Anchors:
    """The anchors of a data folder's ledger, or a PostgreSQL URL's. No endpoint is built in."""

    def __init__(self, data: StrPath | None = None, *, key_file: StrPath | None = None) -> None:
        self._log = Log.open(data, key_file=key_file)
        self._store = self._log.store

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._log.close()

    def add(self, endpoint: Endpoint) -> str:
        """Remember an endpoint, or change the one with that URL. Return its name."""
        from tracekeep.ledger.anchors.transport import host_of
        from tracekeep.ledger.signing.key_texts import load_keys

        name = f"{endpoint.kind}:{host_of(endpoint.url)}"
        if endpoint.every is not None and endpoint.every < 1:
            raise InvalidInputError("anchors are at least one second apart")
        if endpoint.key and endpoint.kind == "witness":
            key = load_keys(endpoint.key, Verifier.parse_witness)[-1]
            endpoint = replace(endpoint, key=key.witness_text())
        elif endpoint.key:
            endpoint = replace(endpoint, key=os.path.abspath(os.path.expanduser(endpoint.key)))
        service_for(endpoint)
        with changing_targets(self._store) as targets:
            target = target_for(targets, endpoint, name)
            target.endpoint = replace(endpoint, every=endpoint.every or target.endpoint.every)
            return target.name

    def remove(self, name: str, *, overrule: bool = False) -> None:
        """Stop using an endpoint, given by name or URL. Its anchors stay in proofs.

        If it says that the ledger is behind, that holds on, unless `overrule` calls it wrong.
        """
        with self._store.reading() as view:
            known = {one.name for one in read_targets(view) if name in (one.name, one.endpoint.url)}
            if not known and not (overrule and name in guard.findings(view)):
                raise NotFoundError("no endpoint has that name; `tracekeep anchor list` has them")
        with changing_targets(self._store) as targets:
            targets[:] = [target for target in targets if target.name not in known]
        if overrule:
            for source in known or {name}:
                self._note_finding(source, None)

    def status(self) -> list[Outcome]:
        with self._store.reading() as view:
            return [_outcome(view, target) for target in read_targets(view)]

    def due(self) -> list[str]:
        """Name the endpoints whose time has come, on their schedule or after a failure."""
        with self._store.reading() as view:
            return [target.name for target in read_targets(view) if is_due(target, now_ms())]

    def anchor(self, names: Sequence[str] | None = None) -> list[Outcome]:
        """Submit one anchor over all Traces to each endpoint, or those named, that lacks it.

        An endpoint that fails has an `error` in its outcome, and does not hold up the others.
        """
        if not self._targets(names):
            raise InvalidInputError("no endpoint is named yet: give --tsa, --witness or --chain")
        with self._turn():
            return self._anchor(self._targets(names))

    def anchor_due(self) -> list[Outcome]:
        """Anchor with the endpoints whose time has come. Of several servers, only one does."""
        if not self.due():
            return []
        with self._turn():
            targets = self._targets(self.due())  # The last holder of the lock may have done them.
            return self._anchor(targets) if targets else []

    def check(self, proofs: Iterable[StrPath] = ()) -> dict[str, str]:
        """Raise `BehindAnchorError` if an endpoint or a proof made earlier knows more.

        Nothing new is anchored. Return why each endpoint that could not be asked was not.
        """
        from tracekeep.ledger.proofs.files import anchored_checkpoints

        with self._turn():
            head, keys = current_head(self._log), list(map(Verifier.parse, self._log.keys()))
            for path in proofs:
                for held in anchored_checkpoints(path):
                    ours = held.origin == head.name and held.signed_by(keys)
                    if ours and (finding := head.lacks(held.size, held.root)):
                        self._note_finding(os.fspath(path), finding)
            unasked = self._ask(self._targets(None))[1]
            with self._store.reading() as view:
                self._check_traces(view)
            return unasked

    def new_log(self) -> str:
        """Go on under a new name and key, with every record kept. Return the verifier key.

        The old name never signs again here, so it never has two histories. Each Trace gets a
        notice of the change.
        """
        log, signer = self._log, Signer(new_log_name())
        with self._turn(), log.committing() as commit:
            transaction = commit.transaction
            try:
                log.refuse_if_behind(transaction)
                self._check_traces(transaction)
            except BehindAnchorError:
                pass
            else:
                raise InvalidInputError("this ledger is not known to be behind any of its anchors")
            earlier = transaction.keys()[-1:]
            # The old key stays, for the newer backup that may yet turn up.
            keyfile.add_signer(log.key_file, signer, shared=self._store.is_shared)
            transaction.add_key(str(signer.verifier))
            guard.put_findings(transaction, {})
            for agent in transaction.agents():
                with suppress(StoreError):  # A damaged Trace gets no new signature.
                    if log.head(transaction, agent).note:
                        commit.notice(agent, NEW_LOG_LABEL, {"earlier_key": earlier[0]})
        return str(signer.verifier)

    def _anchor(self, targets: list[Target]) -> list[Outcome]:
        try:
            services, errors = self._ask(targets)
            new = self._submit_all(targets, services, errors) if services else set()
        except StoreError as error:
            self._note_tries({target.name: str(error) for target in targets})
            raise
        self._note_tries({target.name: errors.get(target.name, "") for target in targets})
        tried = {target.name for target in targets}
        return [replace(one, is_new=one.name in new) for one in self.status() if one.name in tried]

    def _check_traces(self, view: View) -> None:
        for key in map(Verifier.parse, view.keys()[-1:]):
            for agent in view.agents():
                guard.check_trace(StoredTree(view, agent), key.name)

    def _turn(self) -> AbstractContextManager[None]:
        return self._store.turn("anchor")

    def _targets(self, names: Sequence[str] | None) -> list[Target]:
        with self._store.reading() as view:
            return [one for one in read_targets(view) if names is None or one.name in names]

    def _ask(self, targets: list[Target]) -> tuple[dict[str, Service], dict[str, str]]:
        """Ask each endpoint for later history before anything new is signed."""
        head, services, errors = current_head(self._log), {}, {}
        for target in targets:
            try:
                service = service_for(target.endpoint)
                self._note_finding(target.name, _with_retries(partial(service.knows_more, head)))
                services[target.name] = service
            except (AnchorError, InvalidInputError, MissingExtraError) as error:
                errors[target.name] = str(error)
        with self._store.reading() as view:
            self._log.refuse_if_behind(view)
        return services, errors

    def _submit_all(
        self, targets: list[Target], services: dict[str, Service], errors: dict[str, str]
    ) -> set[str]:
        head, damaged = grown_head(self._log)
        if head.size and not guard.save_checkpoint(self._log.key_file, head.name, head.note):
            logger.warning("the checkpoint was not saved, so a restored backup may go unnoticed")
        new = set()
        for target in targets:
            try:
                if target.name in services and self._submit(target, services[target.name], head):
                    new.add(target.name)
            except AnchorError as error:
                errors[target.name] = str(error)
            if damaged:
                errors.setdefault(target.name, f"not covered: {damaged[0]}")
        return new

    def _submit(self, target: Target, service: Service, head: SignedHead) -> bool:
        memo, submitted = StoredMemo(self._store, target), False
        while True:
            with self._store.reading() as view:
                if not head.size or view.first_anchor(head.name, target.name, head.size):
                    return submitted
            receipt = _with_retries(partial(service.submit, head, memo))
            origin, size = Checkpoint.parse(receipt.note)[:2]
            row = AnchorRow(origin, target.name, size, target.endpoint.kind, *receipt)
            with self._store.writing() as transaction:
                transaction.add_anchor(row)
            memo.write(b"")
            submitted = True

    def _note_finding(self, source: str, finding: str | None) -> None:
        with self._store.writing() as transaction:
            found = {**guard.findings(transaction), source: finding}
            guard.put_findings(transaction, {name: text for name, text in found.items() if text})

    def _note_tries(self, errors: dict[str, str]) -> None:
        with changing_targets(self._store) as targets:
            for target in targets:
                if target.name in errors:
                    target.tried_at, target.error = now_ms(), errors[target.name]
                    target.failures = target.failures + 1 if target.error else 0


def _outcome(view: View, target: Target) -> Outcome:
    keys = view.keys()
    last = view.last_anchor(Verifier.parse(keys[-1]).name, target.name) if keys else None
    size, at = (last.size, last.time) if last else (0, None)
    return Outcome(target.name, target.endpoint.kind, target.endpoint.every, size, at, target.error)


def _with_retries(attempt: Callable[[], T]) -> T:
    for pause in _PAUSES:
        try:
            return attempt()
        except AnchorError as error:
            if not error.passing:
                raise
            time.sleep(pause)
    return attempt()


@contextmanager
def anchoring(
    data: StrPath | None = None,
    *,
    key_file: StrPath | None = None,
    on_outcome: Callable[[Outcome], None] = lambda _outcome: None,
    on_error: Callable[[Exception], None] = lambda _error: None,
) -> Iterator[None]:
    """Submit each anchor as it falls due, on a thread, until the block ends.

    Endpoints that are added or removed meanwhile are noticed.
    """
    stop = threading.Event()

    def run() -> None:
        wait, pause = 0.0, _TICK_SECONDS
        while not stop.wait(wait):
            try:
                with Anchors(data, key_file=key_file) as anchors:
                    for outcome in anchors.anchor_due():
                        on_outcome(outcome)
                wait = pause = _TICK_SECONDS
            except Exception as error:  # Whatever it was, the next anchor must still be tried.
                with suppress(OSError):  # Its log may be on the disk that is full.
                    on_error(error)
                wait = pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    # A daemon, so that a slow endpoint cannot hold up the exit. Each step survives being cut.
    thread = threading.Thread(target=run, name="tracekeep-anchors", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(1)
