"""Writing as agents: finding their ids, and completing and signing their drafts."""

from pathlib import Path

import msgspec

from tracekeep.errors import InvalidInputError, NotFoundError, TracekeepError
from tracekeep.folder import StrPath
from tracekeep.ledger.client.backend import Backend
from tracekeep.ledger.errors import ConflictError, InvalidRecordError, UnavailableError
from tracekeep.ledger.model import Ack, AgentChanges, Result, Submission, in_place
from tracekeep.ledger.records import drafts, limits
from tracekeep.ledger.records.checking import parse_record
from tracekeep.ledger.records.content import Fields, decode_exactly
from tracekeep.ledger.records.ids import new_id
from tracekeep.ledger.signing import keyfile
from tracekeep.ledger.signing.leaf import agent_message
from tracekeep.ledger.signing.note import Signer


class Authors:
    """The key in `agent_key` signs for each agent that has not been given its own."""

    def __init__(self, backend: Backend, agent_key: StrPath | None) -> None:
        self._backend = backend
        self._agent_ids: dict[str, str] = {}
        self._signers: dict[str, Signer] = {}
        self._signer = keyfile.load_signer(Path(agent_key).expanduser()) if agent_key else None

    def known_id(self, agent: str) -> str | None:
        return self._agent_ids.get(agent) or self._backend.author_id(agent, create=False)

    def steps(self, agent: str, session_id: str) -> list[Fields]:
        agent_id = self.known_id(agent)
        steps = self._backend.session(agent_id, session_id) if agent_id else []
        return list(map(decode_exactly, steps))

    def signer(self, agent_id: str) -> Signer | None:
        return self._signers.get(agent_id, self._signer)

    def forget_names(self) -> None:
        self._agent_ids.clear()

    def use_key(self, agent: str, key_file: StrPath, *, replace: bool) -> str:
        known = self._backend.agent(self._backend.author_id(agent, create=True) or agent)
        signer = keyfile.load_or_create(Path(key_file).expanduser(), f"agent/{known.agent_id}")
        public_key = str(signer.verifier)
        if known.public_key != public_key:
            if known.public_key and not replace:
                raise ConflictError(
                    f"agent {known.name} has registered another key than the one in {key_file}; "
                    "use that key, or ask to replace it"
                )
            self._backend.update_agent(known.agent_id, AgentChanges(public_key=public_key))
        self._signers[known.agent_id] = signer
        return public_key

    def submit(self, records: list[drafts.Draft], *, dry_run: bool) -> list[Result]:
        new_agents: dict[str, str] | None = {} if dry_run else None
        prepared: list[Submission | TracekeepError] = []
        for record in records:
            try:
                prepared.append(self._prepare(record, new_agents))
            except InvalidInputError as error:
                prepared.append(error)
        ready = [item for item in prepared if isinstance(item, Submission)]
        try:
            answers = self._backend.submit(ready, dry_run=dry_run) if ready else []
        except UnavailableError as error:
            error.record_ids = [one.record.fields["record_id"] for one in ready]
            raise
        results = in_place(prepared, answers)
        for at, result in enumerate(results):
            if isinstance(result, ConflictError):
                results[at] = self._as_repeat(records[at], dry_run) or result
        return results

    def _prepare(self, draft: drafts.Draft, new_agents: dict[str, str] | None) -> Submission:
        """Complete and sign a draft. A dry run keeps its made-up agent ids in `new_agents`."""
        given = drafts.draft_fields(draft)
        agent = given.get("agent_id")
        if agent is None:
            raise InvalidRecordError("required: the agent's name or id", "agent_id")
        agent = str(agent)
        agent_id = self._agent_ids.get(agent) or (new_agents or {}).get(agent)
        if agent_id is None:
            drafts.complete(given, drafts.NOBODY)  # A bad record must not leave a new agent behind.
            agent_id = self._backend.author_id(agent, create=new_agents is None)
            if agent_id:
                self._agent_ids[agent] = agent_id
            else:
                assert new_agents is not None
                agent_id = new_agents[agent] = new_id()
        record, content = drafts.complete(given, agent_id)
        if (
            isinstance(draft, bytes)
            and len(draft) <= limits.RECORD_BYTES
            and record.fields == msgspec.json.decode(draft)
        ):
            record = parse_record(draft.strip())  # Nothing was filled in: keep its bytes.
        signer = self.signer(agent_id)
        signature = signer.sign(agent_message(record.body)) if signer else None
        return Submission(record, signature, content)

    def _as_repeat(self, draft: drafts.Draft, dry_run: bool) -> Ack | None:
        """A record that differs from the stored one only in a time we filled in is a duplicate."""
        given = drafts.draft_fields(draft)
        if given.get("client_ts_utc") is not None:
            return None
        try:
            stored = self._backend.record(str(given["record_id"]))
        except (NotFoundError, InvalidInputError):
            return None
        given["client_ts_utc"] = msgspec.json.decode(stored)["client_ts_utc"]
        result = self.submit([given], dry_run=dry_run)[0]
        return result if isinstance(result, Ack) else None
