"""Verifying a Trace at a URL against all that was accepted of it before."""

from contextlib import closing, suppress
from pathlib import Path

from tracekeep.errors import StoreError
from tracekeep.ledger.errors import VerificationError
from tracekeep.ledger.public.fetching import fetched_lines, is_agents_page, last_folder, proof_url
from tracekeep.ledger.public.folder import PUBLIC_PROOF
from tracekeep.ledger.public.remembered import Remembered
from tracekeep.ledger.records.ids import is_uuid
from tracekeep.ledger.signing.note import Checkpoint
from tracekeep.ledger.verifying.report import Fault, Report
from tracekeep.ledger.verifying.verifier import Pinned, Sink, Verified, verify_lines


def check_url(given: str, pinned: Pinned, data: Path, *sinks: Sink) -> Verified:
    """Check the whole Trace that a URL serves, and remember its checkpoint if it passes."""
    url = proof_url(given)
    memory = Remembered(data, url)
    served: list[str] = []

    def recall(note: str) -> list[Checkpoint]:
        served.append(note)
        seen = {one.text: one for one in memory.about(Checkpoint.parse(note).trace).values()}
        return sorted(seen.values(), key=lambda one: one.size)

    try:
        with closing(fetched_lines(url)) as lines:
            verified = verify_lines(lines, pinned._replace(recall=recall), *sinks)
    except VerificationError as error:
        for note in served:
            _note_conflict(error.report, note, memory)
        raise
    is_name = is_agents_page(given) and pinned.agent is None
    _check_subject(verified.report, last_folder(url), is_name=is_name)
    if pinned.keys is not None:
        memory.advance(verified.checkpoint)
    verified.report.not_checked.append("The pages and other files at that URL: only its proof.")
    return verified


def _note_conflict(report: Report, note: str, memory: Remembered) -> None:
    now, kinds = Checkpoint.parse(note), {fault.kind for fault in report.faults}
    seen = memory.about(now.trace)
    # A download that broke off is cut short too, and says nothing about the history.
    if any(
        "rewritten" in kinds or one.trace != now.trace or one.size > now.size
        for one in seen.values()
    ):
        message = f"the earlier checkpoint is remembered in {', '.join(map(str, seen))}"
        with suppress(StoreError):
            message += f", and this one is kept in {memory.keep_conflict(note)}"
        message += ". To accept what is served now, move the earlier one away."
        report.faults.append(Fault(report.faults[0].kind, message))


def _check_subject(report: Report, named: str, *, is_name: bool) -> None:
    """A true proof of less, or of another agent, is not what the URL promised."""
    if report.records != report.tree_size:
        report.faults.append(Fault("removed", "the proof at this URL is not of the whole Trace"))
    elif is_uuid(named):
        if named.lower() != report.agent_id:
            message = f"the proof is of agent {report.agent_id}, not {named}"
            report.faults.append(Fault("wrong_log", message))
    elif is_name and not (report.name_signed and report.agent_name == named):
        message = (
            f"the proof is of agent {report.agent_id}, and the log has not signed that its name is "
            f"{named}. If that is only a folder's name, give the URL of its {PUBLIC_PROOF}."
        )
        report.faults.append(Fault("wrong_log", message))
    if report.faults:
        report.fail()
        raise VerificationError(report)
