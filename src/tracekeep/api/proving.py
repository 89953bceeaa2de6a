"""Showing that history is unchanged, and putting it into the ledger."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, BinaryIO

from tracekeep.api.folder import OpenFolder
from tracekeep.errors import InvalidInputError
from tracekeep.folder import StrPath

if TYPE_CHECKING:
    from tracekeep.ledger import Ledger
    from tracekeep.ledger.signing.key_texts import Given
    from tracekeep.proving.findings import AuditReport, Finding
    from tracekeep.proving.publish import PublishReport
    from tracekeep.proving.sessions.prover import ProofSummary


class Proving(OpenFolder):
    def audit(self, *, key: Given = (), checkpoint: Given = ()) -> AuditReport:
        """Check the ledger, the archive and the runtimes' files against the seals.

        `key` pins the log's verifier key. A `checkpoint` kept elsewhere shows that it only grew.
        """
        from tracekeep.proving.audit import audit

        return audit(self.folder, key, checkpoint)

    def accept(self, *failures: str, all: bool = False) -> list[Finding]:
        """Log that these failures of the audit, by id or path, or `all`, are known and accepted."""
        from tracekeep.proving.audit import accept

        if all == bool(failures):
            raise InvalidInputError("name the failures to accept, or accept all")
        self.close()
        return accept(self.folder, None if all else failures)

    def prove(
        self,
        session: str,
        to: StrPath | BinaryIO,
        *,
        loop: int | None = None,
        item: int | str | None = None,
        reveal_secrets: bool = False,
        checkpoint: Given = (),
    ) -> ProofSummary:
        """Write a proof of a Session's raw Records, or of those of one Loop or Item."""
        from tracekeep.evidence.store import Evidence
        from tracekeep.ledger import Ledger, save_proof
        from tracekeep.model.item_refs import item_id_of
        from tracekeep.proving.audit_files import refuse_if_tampered
        from tracekeep.proving.sessions.prover import ProofSummary, SessionProver, chosen_records
        from tracekeep.query.masked.reader import as_masked
        from tracekeep.query.reading.naming import find_place

        self._allow_exact_text(reveal_secrets)
        with self._sharing(masked=not reveal_secrets) as index:
            found, named = find_place(index, session)
            item = named if item is None else item_id_of(item)
            if found.is_cycle:
                raise InvalidInputError("that is a decision cycle, which `Ledger.prove` proves")
            refuse_if_tampered(self.folder, found.session_id)
            scope, record_ids = chosen_records(index, found, loop, item)
            masker = None if reveal_secrets else as_masked(index).record_masker(found.session_id)
            with (
                Evidence(self.folder) as evidence,
                evidence.snapshot(),
                Ledger(self.folder) as ledger,
            ):
                summary = ProofSummary(scope, ledger.key())
                prover = SessionProver(evidence, ledger, summary, masker, checkpoint)
                if isinstance(to, str | os.PathLike):
                    save_proof(prover.proof(found, record_ids), to)
                else:
                    to.writelines(prover.proof(found, record_ids))
        return summary

    def publish(
        self, session: str, *, agent: str | None = None, ledger: Ledger | None = None
    ) -> PublishReport:
        """Append each finished Loop as a decision cycle, to `ledger` or to this folder's.

        The agent is named after the runtime unless given. Secrets are masked.
        """
        from contextlib import nullcontext

        from tracekeep.ledger import Ledger
        from tracekeep.proving.audit_files import refuse_if_tampered
        from tracekeep.proving.publish import publish
        from tracekeep.query.masked.reader import as_masked
        from tracekeep.query.sessions import find_session

        with (
            self._sharing(masked=True) as index,
            nullcontext(ledger) if ledger else Ledger(self.folder) as to,
        ):
            found = find_session(index, session)
            refuse_if_tampered(self.folder, found.session_id)
            return publish(as_masked(index), found, to, agent)
