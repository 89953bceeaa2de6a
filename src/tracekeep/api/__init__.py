"""The Python API: `History`, its filters and its results. Front ends ask through nothing else.

Methods and exported names load their modules on first use, so a command pays for nothing else.
"""

# mypy: implicit-reexport
# ruff: noqa: F401

from importlib import import_module
from typing import TYPE_CHECKING

from tracekeep.api.asking import Asking
from tracekeep.api.keeping import Keeping
from tracekeep.api.proving import Proving
from tracekeep.api.sharing import Sharing

_EXPORTS = {
    "api.filters": "Filters ListFilters SearchFilters UsageFilters",
    "api.traces": "Traces",
    "evidence.metadata": "Metadata",
    "export.report": "ExportReport",
    "keep.backup": "BackupReport",
    "keep.forget.report": "ForgetReport RecordRef",
    "keep.importing": "ImportReport",
    "keep.restore": "RestoreReport",
    "ledger.storage.location": "is_attached is_postgres key_file",
    "proving.findings": "AuditReport Finding",
    "proving.publish": "PublishReport",
    "proving.sessions.prover": "ProofSummary",
    "query.credentials": "Secret SecretsReport",
    "query.images": "Image",
    "query.listing": "SessionList Spent",
    "query.reading.overview": "Overview Stretch",
    "query.reading.transcript": "Item LeftOut Loop Relative Section Transcript",
    "query.reading.window": "Window",
    "query.records": "Record",
    "query.seals": "Seal",
    "query.search.candidates": "roles_named",
    "query.search.hits": "Hit SearchResult",
    "query.search.terms": "excluded_terms",
    "query.sessions": "Session",
    "query.sql.named": "NamedQuery",
    "query.sql.running": "SqlResult",
    "query.sql.schema": "Schema",
    "query.status": "FileNote LastBackup Status",
    "query.totals.stats": "ORDERS Stats Tally",
    "query.totals.usage": "KEYS PERIODS UNKNOWN ModelCall ModelCalls Usage UsageRow",
    "sync.freshness": "Freshness",
    "sync.report": "FileProblem Progress SyncReport",
}

if TYPE_CHECKING:
    from tracekeep.api.filters import Filters, ListFilters, SearchFilters, UsageFilters
    from tracekeep.api.traces import Traces
    from tracekeep.evidence.metadata import Metadata
    from tracekeep.export.report import ExportReport
    from tracekeep.keep.backup import BackupReport
    from tracekeep.keep.forget.report import ForgetReport, RecordRef
    from tracekeep.keep.importing import ImportReport
    from tracekeep.keep.restore import RestoreReport
    from tracekeep.ledger.storage.location import is_attached, is_postgres, key_file
    from tracekeep.proving.findings import AuditReport, Finding
    from tracekeep.proving.publish import PublishReport
    from tracekeep.proving.sessions.prover import ProofSummary
    from tracekeep.query.credentials import Secret, SecretsReport
    from tracekeep.query.images import Image
    from tracekeep.query.listing import SessionList, Spent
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
    from tracekeep.query.records import Record
    from tracekeep.query.seals import Seal
    from tracekeep.query.search.candidates import roles_named
    from tracekeep.query.search.hits import Hit, SearchResult
    from tracekeep.query.search.terms import excluded_terms
    from tracekeep.query.sessions import Session
    from tracekeep.query.sql.named import NamedQuery
    from tracekeep.query.sql.running import SqlResult
    from tracekeep.query.sql.schema import Schema
    from tracekeep.query.status import FileNote, LastBackup, Status
    from tracekeep.query.totals.stats import ORDERS, Stats, Tally
    from tracekeep.query.totals.usage import (
        KEYS,
        PERIODS,
        UNKNOWN,
        ModelCall,
        ModelCalls,
        Usage,
        UsageRow,
    )
    from tracekeep.sync.freshness import Freshness
    from tracekeep.sync.report import FileProblem, Progress, SyncReport
else:

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS.items():
            if name in names.split():
                return getattr(import_module(f"tracekeep.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


class History(Keeping, Asking, Sharing, Proving):
    """The agent history in one data folder. Threads may share it.

    A Session is named by a unique prefix of its native id or, except to `forget`, as "last". A
    `limit` of 0 means none. Questions never write, and never wait for a writer.
    """
