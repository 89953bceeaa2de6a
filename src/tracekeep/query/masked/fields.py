"""How a masked answer shows each field that can hold text. One that is not listed is denied.

To class a field, add its name to its type's line. Numbers and flags need no class, and neither does
a field that only holds other types, each of which has a line of its own.
"""

from enum import Enum, auto
from typing import NamedTuple


class Treatment(Enum):
    # An id, tracekeep's own words, or text that a masked reader has read.
    PLAIN = auto()
    # Text from anywhere else: as it is, as JSON, or as a decoded JSON value.
    TEXT = auto()
    JSON = auto()
    VALUE = auto()
    # Every text in it is masked, at any depth and whatever its own class.
    REPORT = auto()


class Fields(NamedTuple):
    treatments: dict[str, Treatment]
    # Whose secrets mask it: a kind of owner, then the fields that name one. Without that, they are
    # those of the answer around it. The rules apply in any case.
    owner: tuple[str, ...]


def _fields(plain: str = "", *, of: str = "", **others: str) -> Fields:
    named = {"plain": plain, **others}
    treatments = {name: Treatment[kind.upper()] for kind in named for name in named[kind].split()}
    return Fields(treatments, tuple(of.split()))


# By the name of the method: what its result holds outside any type.
RESULTS = _fields(
    "start_over arguments items_of costliest names key locate locate_cycle",
    report="sync catch_up rebuild restore forget backup import_archive audit accept",
).treatments

# By the type's module and name.
FIELDS = {
    "api.cycles.CycleLine": _fields("shortfall", text="name", of="entry decision.record_id"),
    "api.cycles.CyclePage": _fields("shortfall origins", text="name", of="entry chosen.record_id"),
    "api.cycles.Place": _fields("record_id agent_id", text="agent"),
    "api.cycles.Step": _fields(
        "record_id links parent cites span", value="fields", of="entry record_id"
    ),
    "api.traces.PendingPart": _fields("kind"),
    "api.traces.PublishedLoop": _fields("agent_id", text="agent"),
    "evidence.metadata.Metadata": _fields(
        "runtime native_id", json="metadata", of="session runtime native_id"
    ),
    "export.ExportReport": _fields("incomplete files"),
    "keep.forget.report.ForgetReport": _fields(of="sessions sessions remaining_files files paths"),
    "keep.forget.report.RecordRef": _fields(of="record record_id"),
    "keep.resume.Resumption": _fields(
        text="folder command first restored notes problems",
        of="session session.runtime session.native_id",
    ),
    "ledger.anchors.model.Outcome": _fields("kind", text="name error"),
    "ledger.client.pending.Unsettled": _fields(
        "record_id", text="agent session_id what reason summary", of="entry record_id"
    ),
    "ledger.model.Agent": _fields(
        "agent_id public_key agent_wallet_address", text="name owner description website tags"
    ),
    "ledger.proofs.why.Explanation": _fields(
        "record_id", text="unsigned_scopes cited", of="entry record_id"
    ),
    "ledger.proofs.why.Finding": _fields(
        "record_id behavior", text="field", value="value", of="entry record_id"
    ),
    "ledger.proofs.why.Gap": _fields("record_id state", text="field", of="entry record_id"),
    "ledger.scoring.model.CycleScore": _fields(text="session_id"),
    "ledger.scoring.model.Forecasts": _fields(
        "unresolved superseded late unreadable conflicting_outcomes"
    ),
    "ledger.scoring.model.Loss": _fields("check reason records missing"),
    "ledger.scoring.model.Missing": _fields("record_id state", text="field"),
    "ledger.scoring.model.Score": _fields("agent_id root passed origins"),
    "proving.findings.Finding": _fields(of="path path"),
    "proving.publish.PublishReport": _fields("agent cycles"),
    "proving.sessions.prover.ProofSummary": _fields("scope key"),
    "query.brief.model.Entry": _fields("text ref label"),
    "query.brief.model.Part": _fields("kind"),
    "query.blame.results.Blame": _fields("revision notes", text="target"),
    "query.blame.results.BlamedCommit": _fields("commit sessions", text="subject"),
    "query.blame.results.Contribution": _fields(
        "session short_id runtime title commits rule strength models requests"
    ),
    "query.blame.results.LineRun": _fields(
        "commit session short_id subagent runtime model provider request steering explanation "
        "rule strength",
        text="file",
    ),
    "query.changes.model.Changes": _fields("folder"),
    "query.changes.model.FileChange": _fields(
        "path file old_path kind certainty notes diff fragments refs"
    ),
    "query.changes.model.FileVersion": _fields(
        "file ref short_id runtime source certainty note text"
    ),
    "query.credentials.Occurrence": _fields("runtime session locator"),
    "query.credentials.Secret": _fields("id rule hint context", text="value"),
    "query.digest.changes.Commit": _fields("hash subject"),
    "query.digest.endings.Unfinished": _fields("reason request steps"),
    "query.digest.report.DigestDay": _fields("day"),
    "query.digest.report.DigestProject": _fields("project"),
    "query.digest.report.Work": _fields(
        "session short_id runtime title working_directory branch outcomes answer files"
    ),
    "query.images.Image": _fields("kind data"),
    "query.reading.outline.Request": _fields("ref outcome role text"),
    "query.meaning.status.SemanticStatus": _fields(text="model problem"),
    "query.reading.overview.LoopLine": _fields("outcome request"),
    "query.reading.transcript.Branch": _fields("relation parent"),
    "query.reading.transcript.Item": _fields("role text rule tool_name other_session"),
    "query.reading.transcript.LeftOut": _fields("items"),
    "query.reading.transcript.Loop": _fields("outcome model"),
    "query.reading.transcript.ModelCall": _fields("model provider speed service_tier region"),
    "query.reading.transcript.Relative": _fields("relation parent"),
    "query.reading.transcript.Transcript": _fields("arguments"),
    "query.records.Record": _fields("runtime session locator fingerprint content"),
    "query.records.Seal": _fields("record_id"),
    "query.search.hits.Hit": _fields(
        "session short_id runtime working_directory role snippet tool_name match ref"
    ),
    "query.search.hits.SearchResult": _fields("incomplete_reason", text="note"),
    "query.sessions.Session": _fields(
        "runtime native_id short_id name opening working_directory origin "
        "title project branch git_commit remote permission_mode pull_requests "
        "forked_from delegated_from file_use unresolved_parents",
        of="session runtime native_id",
    ),
    "query.sql.named.NamedQuery": _fields("name parameters", text="about sql path problem"),
    "query.sql.running.SqlResult": _fields("columns rows incomplete_reason"),
    "query.sql.schema.Column": _fields("name type meaning"),
    "query.sql.schema.Example": _fields("about sql"),
    "query.sql.schema.Relation": _fields("name about"),
    "query.sql.schema.Schema": _fields("functions"),
    "query.status.FileNote": _fields(text="path problem", of="path path"),
    "query.status.LastBackup": _fields(text="folder"),
    "query.status.OddRecords": _fields("runtime status", text="kind path", of="record record_id"),
    "query.status.RuntimeCounts": _fields("runtime"),
    "query.status.Status": _fields(
        "stores", text="data_folder folders ledger_database origin", of="places origin folders"
    ),
    "query.totals.calls.ToolCall": _fields("ref tool_name text error"),
    "query.totals.risk.Risk": _fields("counts"),
    "query.totals.risk.RiskyCall": _fields("kinds session short_id command"),
    "query.totals.risk.UnguardedSession": _fields("session short_id title runtime permission_mode"),
    "query.totals.waste.Waste": _fields("kind estimate"),
    "query.totals.waste.WastefulSession": _fields("session short_id title"),
    "query.totals.stats.CostlyLoop": _fields("session short_id outcome model request"),
    "query.totals.stats.Tally": _fields("name"),
    "query.totals.spent.Spent": _fields("models"),
    "query.totals.usage.ModelCall": _fields("session short_id model"),
    "query.totals.usage.Usage": _fields("by unpriced_models"),
    "query.totals.usage.UsageRow": _fields("key"),
    "sync.report.Unarchived": _fields(text="path", of="path path"),
    "sync.report.FileProblem": _fields(text="path problem", of="path path"),
}


def fields_of(kind: type) -> Fields:
    name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("tracekeep.")
    return FIELDS.get(name) or _fields()
