"""What the ledger says of the archive, once its own signatures have been checked."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tracekeep.errors import StoreError, TracekeepError
from tracekeep.figures import count
from tracekeep.ledger import Ledger, LedgerAdmin, VerificationError, open_proof, verify
from tracekeep.ledger.appending.clock import is_ahead
from tracekeep.ledger.errors import InterruptedStoreError
from tracekeep.ledger.proofs.files import load_checkpoints
from tracekeep.ledger.signing.key_texts import Given, each
from tracekeep.ledger.storage.location import has_ledger, name_of, seals_agent
from tracekeep.ledger.verifying.report import Report
from tracekeep.ledger.verifying.scopes import time_text
from tracekeep.model.names import OWN_CYCLES, SEALS
from tracekeep.proving.findings import CLOCK, LEDGER, AuditReport, Finding


class Statement(NamedTuple):
    """A signed entry of the archive's journal."""

    kind: str
    data: dict[str, Any]


class Signed:
    def __init__(self, folder: Path, key: Given, checkpoint: Given, report: AuditReport) -> None:
        self.path = name_of(folder)
        # By record id, in the log's order.
        self.statements: dict[str, Statement] = {}
        self.faults: list[Finding] = []
        self._notes = report.notes
        self._earlier = [(load_checkpoints(one)[0].trace, one) for one in each(checkpoint)]
        self._unmatched = list(self._earlier)
        self._seals = seals_agent(folder)
        if has_ledger(folder):
            with Ledger(folder) as ledger:
                for agent in ledger.agents():
                    self._check(ledger, agent.agent_id, agent.name, key or ledger.keys())
                    report.traces += 1
        try:
            with LedgerAdmin(folder) as admin:
                admin.refuse_if_behind()
        except InterruptedStoreError:
            raise
        except StoreError as error:
            self._fault("anchors", str(error))
        for origin, _ in self._unmatched:
            self._fault(origin, f"it has lost the Trace of the checkpoint {origin}")

    def of_kind(self, kind: str) -> Iterator[dict[str, Any]]:
        return (one.data for one in self.statements.values() if one.kind == kind)

    def _check(self, ledger: Ledger, agent_id: str, name: str, key: Given) -> None:
        earlier = [one for one in self._earlier if one[0].endswith(agent_id)]
        self._unmatched = [one for one in self._unmatched if one not in earlier]
        notes = [given for _, given in earlier]
        try:
            if not earlier and next(ledger.leaves(agent_id), None) is None:
                return
            proof = ledger.proof(agent=agent_id, reveal_secrets=True)
            if name != self._seals:
                records, report = [], verify(proof, key, checkpoint=notes)
            else:
                opened = open_proof(proof, key, checkpoint=notes)
                records, report = opened.records, opened.report
            self._check_clock(name, report)
        except VerificationError as error:
            self._fault(name, f"the Trace of {name} fails: {error}")
            return
        except InterruptedStoreError:
            raise  # It says nothing about the Trace.
        except TracekeepError as error:
            self._fault(name, f"the Trace of {name} cannot be read: {error}")
            return
        for record in records:
            fields = msgspec.json.decode(record.body or b"{}")
            if fields.get("session_id") == SEALS:
                kind = fields.get("label", "").removeprefix(OWN_CYCLES)
                self.statements[record.record_id] = Statement(kind, fields.get("data", {}))

    def _check_clock(self, name: str, report: Report) -> None:
        said = []
        if resets := report.clock_resets:
            last = resets[-1]
            said.append(
                f"went back {count(len(resets), 'time')}, last at position {last.position}, "
                f"from {time_text(last.before)} to {time_text(last.after)}"
            )
        if report.last_logged_at and is_ahead(report.last_logged_at):
            said.append(f"stands at {time_text(report.last_logged_at)}, ahead of this clock")
        if said:
            message = f"a clock was wrong: the log time of {name} {', and '.join(said)}"
            self._notes.append(Finding(f"clock:{name}", CLOCK, self.path, None, message))

    def _fault(self, about: str, message: str) -> None:
        self.faults.append(Finding(f"trace:{about}", LEDGER, self.path, None, message))
