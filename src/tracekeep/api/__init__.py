"""The Python API: `History`, its filters and its results. Front ends ask through nothing else.

Methods and exported names load their modules on first use, so a command pays for nothing else.
"""

# mypy: implicit-reexport
# ruff: noqa: F401

from typing import TYPE_CHECKING

from tracekeep.api.blaming import Blaming
from tracekeep.api.handing_on import HandingOn
from tracekeep.api.keeping import Keeping
from tracekeep.api.proving import Proving
from tracekeep.api.recovering import Recovering
from tracekeep.api.semantic import Semantic
from tracekeep.api.sharing import Sharing
from tracekeep.lazy import lazy_names

if TYPE_CHECKING:
    from tracekeep.api.filters import CallFilters, Filters, ListFilters, SearchFilters, UsageFilters
    from tracekeep.api.traces import Traces
    from tracekeep.evidence.metadata import Metadata
    from tracekeep.export import ExportReport
    from tracekeep.export.blame import as_agent_trace, as_markdown
    from tracekeep.keep.backup import BackupReport
    from tracekeep.keep.forget.report import ForgetReport, RecordRef
    from tracekeep.keep.importing import ImportReport
    from tracekeep.keep.restore import RestoreReport
    from tracekeep.keep.resume import Resumption
    from tracekeep.proving.findings import AuditReport, Finding
    from tracekeep.proving.publish import PublishReport
    from tracekeep.proving.sessions.prover import ProofSummary
    from tracekeep.query.blame.results import Blame, BlamedCommit, Contribution, LineRun
    from tracekeep.query.brief.model import Brief
    from tracekeep.query.changes.model import Changes, FileChange, FileHistory, FileVersion
    from tracekeep.query.credentials import Secret, SecretsReport
    from tracekeep.query.digest.changes import Commit
    from tracekeep.query.digest.endings import Unfinished
    from tracekeep.query.digest.report import Digest, DigestDay, DigestProject, Totals, Work
    from tracekeep.query.images import Image
    from tracekeep.query.listing import SessionList
    from tracekeep.query.meaning.status import SemanticStatus
    from tracekeep.query.reading.outline import Outline
    from tracekeep.query.reading.overview import Overview, Stretch
    from tracekeep.query.reading.transcript import (
        Item,
        LeftOut,
        Loop,
        Relative,
        Section,
        Transcript,
    )
    from tracekeep.query.reading.window import Window
    from tracekeep.query.records import Record, Seal
    from tracekeep.query.search.candidates import roles_named
    from tracekeep.query.search.hits import Hit, SearchResult
    from tracekeep.query.search.terms import excluded_terms
    from tracekeep.query.sessions import Session
    from tracekeep.query.sql.named import NamedQuery
    from tracekeep.query.sql.running import SqlResult
    from tracekeep.query.sql.schema import Schema
    from tracekeep.query.status import FileNote, LastBackup, Status
    from tracekeep.query.totals.calls import ToolCall, ToolCalls
    from tracekeep.query.totals.risk import Risk, RiskyCall, UnguardedSession
    from tracekeep.query.totals.spent import Spent
    from tracekeep.query.totals.stats import ORDERS, Stats, Tally
    from tracekeep.query.totals.usage import (
        KEYS,
        MEASURES,
        PERIODS,
        UNKNOWN,
        ModelCall,
        ModelCalls,
        Usage,
        UsageRow,
    )
    from tracekeep.query.totals.waste import Waste, WastefulSession
    from tracekeep.sync.freshness import Freshness
    from tracekeep.sync.report import FileProblem, Progress, SyncReport, Unarchived
else:
    __getattr__ = lazy_names(globals())
    __all__ = [*globals()["__all__"], "History"]


class History(Keeping, Blaming, HandingOn, Recovering, Semantic, Sharing, Proving):
    """The agent history in one data folder. Threads may share it.

    A Session is named by a unique prefix of its native id or, except to `forget`, as "last". A
    `limit` of 0 means none. Questions never write, and never wait for a writer.
    """
