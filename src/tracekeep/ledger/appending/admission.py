"""The rules that depend on what is already stored: authors, ids, links and content."""

from collections.abc import Mapping, Sequence

from tracekeep.ledger.errors import AuthError, ConflictError, InvalidRecordError
from tracekeep.ledger.model import Ack, Submission
from tracekeep.ledger.records.checking import Record, links_of, same_record
from tracekeep.ledger.records.ids import id_bytes, id_text
from tracekeep.ledger.records.marks import checked_citations
from tracekeep.ledger.signing.leaf import agent_message
from tracekeep.ledger.signing.note import Verifier
from tracekeep.ledger.storage.store import AgentRow, Entry, View

# Who submits (an owner's number, or None for the ledger's operator), and what.
Request = tuple[int | None, Submission]


class Admission:
    """Judges the requests of one commit in order, each in the light of those accepted so far.

    A dry run passes `promised`, the size of each piece of content that would be uploaded.
    There, an agent that does not exist yet counts as one with an empty Trace.
    """

    def __init__(
        self, view: View, requests: Sequence[Request], promised: Mapping[str, int] | None = None
    ) -> None:
        self._view = view
        self._promised = promised
        self._agents: dict[tuple[int | None, str], AgentRow | None] = {}
        self._accepted: dict[tuple[bytes, int], Entry] = {}
        self._brought: dict[tuple[str, int], int] = {}
        ids = set()
        for owner, (record, _, _) in requests:
            if agent := self._agent(owner, record.agent_id):
                ids.add((record.record_id, agent.owner))
                for link in record.links:
                    ids.add((link, agent.owner))
        self._authors = {(key, owner): agent for key, owner, agent in view.authors(ids)}

    def check(self, owner: int | None, submission: Submission) -> AgentRow | Ack:
        """Return the agent whose Trace may take the record, or the first ack of a duplicate."""
        record = submission.record
        agent = self._agents[owner, record.agent_id]
        if agent is None:  # The same words whether it is missing or another owner's.
            raise AuthError(f"agent_id: {record.agent_id} is not one of your agents")
        if (record.record_id, agent.owner) in self._authors:
            return self._repeated(agent, record)
        if agent.public_key or submission.signature:
            _check_signature(agent, submission)
        for number, link in enumerate(record.links):
            if self._authors.get((link, agent.owner)) != agent.number:
                raise _bad_link(record, number)
        if "sources" in record.fields:
            self._check_citations(agent.owner, record)
        if record.refs:
            self._check_content(agent.owner, submission)
        return agent

    def accept(self, entry: Entry, submission: Submission) -> None:
        self._accepted[entry.record_id, entry.owner] = entry
        self._authors[entry.record_id, entry.owner] = entry.agent
        for content in submission.content:
            self._brought[content.sha256, entry.owner] = len(content.data)

    def _agent(self, owner: int | None, agent_id: str) -> AgentRow | None:
        if (owner, agent_id) not in self._agents:
            agent = self._view.agent_with_id(agent_id)
            if agent and owner not in (None, agent.owner):
                agent = None
            if agent is None and self._promised is not None:
                number = -1 - len(self._agents)
                agent = AgentRow(number, owner or 0, agent_id, agent_id, b"", None, b"")
            self._agents[owner, agent_id] = agent
        return self._agents[owner, agent_id]

    def _repeated(self, agent: AgentRow, record: Record) -> Ack:
        key = record.record_id
        first = self._accepted.get((key, agent.owner))
        first = first or self._view.entries_with_id(key, key, agent.owner)[0]
        if first.body is None:
            raise ConflictError(f"record_id: {id_text(key)} was erased and cannot be used again")
        if not same_record(first.body, record.body):
            raise ConflictError(f"record_id: {id_text(key)} is already stored with another body")
        return ack_for(record, first, is_duplicate=True)

    def _check_citations(self, owner: int, record: Record) -> None:
        for cited, stated_author in checked_citations(record.fields).items():
            key = id_bytes(cited), owner
            stored = (agent for _, _, agent in self._view.authors([key]))
            author = self._authors.get(key) or next(stored, None)
            if author is None:  # The same words whether it is missing or another owner's.
                raise InvalidRecordError(f"it cites {cited}, which is not stored", "sources")
            stated = stated_author and self._agent(owner, stated_author)
            if stated_author is not None and not (stated and stated.number == author):
                raise InvalidRecordError(f"{cited} is not of the agent that is named", "sources")

    def _check_content(self, owner: int, submission: Submission) -> None:
        sizes = {content.sha256: len(content.data) for content in submission.content}
        for path, ref in submission.record.refs.items():
            digest = ref["sha256"]
            size = sizes.get(digest, self._brought.get((digest, owner)))
            if size is None and self._promised:
                size = self._promised.get(digest)
            if size is None:
                held = self._view.content(digest, owner)
                if held is None or held.erased:
                    state = "was erased" if held else "is not stored"
                    raise InvalidRecordError(f"content {digest} {state}; upload it first", path)
                size = held.size
            if size != ref["bytes"]:
                raise InvalidRecordError(f"the content has {size} bytes, not {ref['bytes']}", path)


def ack_for(record: Record, entry: Entry, *, is_duplicate: bool = False) -> Ack:
    return Ack(
        record.fields["record_id"],
        entry.session_id,
        entry.logged_at,
        is_duplicate,
        record.agent_id,
        entry.position,
    )


def _check_signature(agent: AgentRow, submission: Submission) -> None:
    if not agent.public_key:
        raise AuthError(f"the record is signed, but agent {agent.name} has registered no key")
    if not submission.signature:
        raise AuthError(f"agent {agent.name} has registered a key, so its records must be signed")
    message = agent_message(submission.record.body)
    if not Verifier.parse(agent.public_key).accepts(message, submission.signature):
        raise AuthError(f"the signature is not from the key that agent {agent.name} registered")


def _bad_link(record: Record, number: int) -> InvalidRecordError:
    is_upstream = number < len(record.fields.get("upstream_record_id", ()))
    return InvalidRecordError(
        f"{links_of(record.fields)[number]} is not a stored record of this agent",
        f"upstream_record_id[{number}]" if is_upstream else "parent_record_id",
    )
