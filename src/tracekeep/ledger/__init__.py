"""The reasoning ledger: signed, append-only Traces that anyone can verify offline."""

from typing import TYPE_CHECKING

from tracekeep.lazy import lazy_names

if TYPE_CHECKING:
    from tracekeep.ledger.accounts.account import Account as Account
    from tracekeep.ledger.admin.erasure import Erased as Erased
    from tracekeep.ledger.admin.erasure import Matches as Matches
    from tracekeep.ledger.admin.ledger_admin import Backup as Backup
    from tracekeep.ledger.admin.ledger_admin import LedgerAdmin as LedgerAdmin
    from tracekeep.ledger.anchors.keeper import Anchors as Anchors
    from tracekeep.ledger.anchors.keeper import anchoring as anchoring
    from tracekeep.ledger.anchors.model import Endpoint as Endpoint
    from tracekeep.ledger.anchors.model import Outcome as Outcome
    from tracekeep.ledger.anchors.trust import Trust as Trust
    from tracekeep.ledger.appending.log import Log as Log
    from tracekeep.ledger.client.cycle import Cycle as Cycle
    from tracekeep.ledger.client.ledger import Ledger as Ledger
    from tracekeep.ledger.client.pending import Pending as Pending
    from tracekeep.ledger.client.tools import tool as tool
    from tracekeep.ledger.errors import AnchorError as AnchorError
    from tracekeep.ledger.errors import AuthError as AuthError
    from tracekeep.ledger.errors import BehindAnchorError as BehindAnchorError
    from tracekeep.ledger.errors import ConflictError as ConflictError
    from tracekeep.ledger.errors import ErasedError as ErasedError
    from tracekeep.ledger.errors import InterruptedStoreError as InterruptedStoreError
    from tracekeep.ledger.errors import InvalidRecordError as InvalidRecordError
    from tracekeep.ledger.errors import LedgerTimeoutError as LedgerTimeoutError
    from tracekeep.ledger.errors import RateLimitError as RateLimitError
    from tracekeep.ledger.errors import SigningKeyError as SigningKeyError
    from tracekeep.ledger.errors import TooLargeError as TooLargeError
    from tracekeep.ledger.errors import UnavailableError as UnavailableError
    from tracekeep.ledger.errors import VerificationError as VerificationError
    from tracekeep.ledger.model import Ack as Ack
    from tracekeep.ledger.model import Agent as Agent
    from tracekeep.ledger.model import Owner as Owner
    from tracekeep.ledger.model import TreeProof as TreeProof
    from tracekeep.ledger.otel.files import is_otlp as is_otlp
    from tracekeep.ledger.otel.processor import SpanProcessor as SpanProcessor
    from tracekeep.ledger.otel.processor import instrument as instrument
    from tracekeep.ledger.proofs.files import open_proof as open_proof
    from tracekeep.ledger.proofs.files import save_proof as save_proof
    from tracekeep.ledger.proofs.files import score_proof as score_proof
    from tracekeep.ledger.proofs.files import verify as verify
    from tracekeep.ledger.proofs.why import Explanation as Explanation
    from tracekeep.ledger.proofs.why import explain as explain
    from tracekeep.ledger.records.checking import links_of as links_of
    from tracekeep.ledger.records.content import content_refs as content_refs
    from tracekeep.ledger.records.content import content_value as content_value
    from tracekeep.ledger.records.documents import read_batches as read_batches
    from tracekeep.ledger.scoring.model import Score as Score
    from tracekeep.ledger.scoring.scorer import score as score
    from tracekeep.ledger.storage.location import is_attached as is_attached
    from tracekeep.ledger.storage.location import is_postgres as is_postgres
    from tracekeep.ledger.storage.location import key_file as key_file
    from tracekeep.ledger.storage.reader import Erasure as Erasure
    from tracekeep.ledger.storage.reader import LedgerReader as LedgerReader
    from tracekeep.ledger.storage.reader import StoredRecord as StoredRecord
    from tracekeep.ledger.verifying.report import Anchored as Anchored
    from tracekeep.ledger.verifying.report import Fault as Fault
    from tracekeep.ledger.verifying.report import Report as Report
    from tracekeep.ledger.verifying.verifier import Opened as Opened
    from tracekeep.ledger.verifying.verifier import ProvenRecord as ProvenRecord
else:
    __getattr__ = lazy_names(globals())
