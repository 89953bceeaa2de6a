"""Filling in a record that came over HTTP in the short form that `ledger append` takes."""

from contextlib import suppress

from tracekeep.errors import InvalidInputError, NotFoundError
from tracekeep.ledger.accounts.account import Account
from tracekeep.ledger.errors import InvalidRecordError
from tracekeep.ledger.model import Submission
from tracekeep.ledger.records import drafts
from tracekeep.ledger.records.checking import Record, decode_object
from tracekeep.ledger.records.content import Fields
from tracekeep.ledger.records.ids import is_uuid, new_id
from tracekeep.model.names import SEALS


def is_short(fields: Fields) -> bool:
    """Any other record is taken as whole, as the SDKs send it, and is stored byte for byte."""
    return not is_uuid(str(fields.get("agent_id"))) or fields.get("schema_version") is None


def refuse_seals(record: Record) -> Record:
    # The log's key would vouch for a client's seal as for its own.
    if record.fields.get("session_id") == SEALS:
        raise InvalidRecordError(f"{SEALS} is reserved for this machine's seals", "session_id")
    return record


class ShortRecords:
    """Those of one request. This reads the store and may add agents, so it needs a thread."""

    def __init__(self, account: Account, *, dry_run: bool = False) -> None:
        self._account, self._dry_run = account, dry_run
        self._agent_ids: dict[str, str] = {}

    def never_waits(self, given: Fields) -> bool:
        """Whether `complete` needs no thread after all: it will only read, and from a file."""
        agent = given.get("agent_id")
        if self._account.log.store.is_shared or not isinstance(agent, str):
            return False
        if not is_uuid(agent) and (found := self._account.author_id(agent, create=False)):
            self._agent_ids[agent] = found
        return agent in self._agent_ids or bool(is_uuid(agent))

    def complete(self, given: Fields) -> Submission:
        agent = given.get("agent_id")
        if not isinstance(agent, str):
            raise InvalidRecordError("required: the agent's name or id", "agent_id")
        if given.get("client_ts_utc") is None:
            given["client_ts_utc"] = self._time_of_first(str(given.get("record_id")))
        record, content = drafts.complete(given, self._agent_id(agent, given))
        return Submission(refuse_seals(record), None, content)

    def _agent_id(self, agent: str, given: Fields) -> str:
        if is_uuid(agent):  # Adding an unknown id would tell which ids are other owners'.
            return agent.lower()
        if agent not in self._agent_ids:
            found = self._account.author_id(agent, create=False)
            if found is None and not self._dry_run:
                # A bad record must not leave a new agent behind.
                refuse_seals(drafts.complete(given, new_id())[0])
                found = self._account.author_id(agent, create=True)
            self._agent_ids[agent] = found or new_id()
        return self._agent_ids[agent]

    def _time_of_first(self, record_id: str) -> int | None:
        """A record that is sent again gets the time that it got before, and so is a duplicate."""
        if is_uuid(record_id):
            with suppress(NotFoundError, InvalidInputError):
                return int(decode_object(self._account.record(record_id))["client_ts_utc"])
        return None
