"""Copying the irreplaceable stores out. A backup never becomes worse than it was."""

import shutil
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from tracekeep import lock
from tracekeep.database import (
    connect,
    copy_as_it_is,
    is_blank,
    remove_logs,
    store_errors,
    store_files,
)
from tracekeep.drafts import Drafts, put_in_place
from tracekeep.errors import DamagedError, InvalidInputError, NotFoundError, StoreError
from tracekeep.evidence import journal, losses, seals, stamp
from tracekeep.evidence.archive import Archive, now_ms
from tracekeep.evidence.copying import checked_archive, copy_archive
from tracekeep.evidence.merge import merge
from tracekeep.evidence.metadata import metadata_state
from tracekeep.evidence.origins import import_tombstones
from tracekeep.evidence.recovery import mend_from
from tracekeep.evidence.store import Evidence
from tracekeep.folder import (
    BACKUP_STAMP,
    EVIDENCE_FILE,
    INDEX_FILE,
    LAST_BACKUP_FILE,
    LEDGER_FILE,
    PRICES_FILE,
    create_folder,
    printable,
)
from tracekeep.keep.prices import copy_prices
from tracekeep.ledger import LedgerAdmin, LedgerReader
from tracekeep.ledger.signing import keyfile
from tracekeep.query.status import LastBackup
from tracekeep.sync.missing import refuse_without_ledger
from tracekeep.sync.report import FileProblem
from tracekeep.sync.sealing import redact_names

# A ledger that fails its check is kept beside the last one that passed.
_DAMAGED_LEDGER = f"{LEDGER_FILE}.damaged"
# A copy that is worse than the earlier backup is kept in this folder inside it.
_NEWER = "newer"

# A folder -> the ids of the failures that an audit of its stores finds.
Audit = Callable[[Path], set[str]]


class BackupReport(Struct):
    folder: str
    # A file's name -> its size.
    files: dict[str, int] = {}
    # Whether the ledger's signing key is among them, and where it lives; None without a ledger.
    holds_key: bool | None = None
    key_file: str | None = None
    # The damage that was found in the data folder. All else was backed up.
    failed: list[FileProblem] = []


class _Stamp(Struct):
    """What a backup says of itself, so that no other store is taken for one."""

    # What its stores may hold. There are several while their files are being replaced.
    states: list[str]
    # The archive that it is a copy of, and how far that had got.
    store_id: str | None = None
    revision: int | None = None


def backup(folder: Path, target: Path, include_key: bool | None, audit: Audit) -> BackupReport:
    """Copy each store as it is at one moment into `target`, which then works as a data folder."""
    target = target.expanduser().absolute()
    if target.exists() and target.samefile(folder):
        raise InvalidInputError("a backup cannot go into the data folder itself")
    with suppress(DamagedError), Evidence(folder), LedgerAdmin(folder) as admin:
        refuse_without_ledger(folder)
        if is_blank(folder / EVIDENCE_FILE) and not admin.exists:
            raise NotFoundError(f"there is nothing to back up in {folder}")
    create_folder(target)
    try:
        with lock.hold(target, "backup.lock"), Drafts(folder) as drafts:
            report = _Backup(folder, target, drafts).run(include_key, audit)
    except OSError as error:
        raise StoreError(f"cannot write to {target}: {error.strerror}") from error
    # A read-only or damaged data folder can be backed up too.
    last = LastBackup("", now_ms(), whole=not report.failed)
    with suppress(DamagedError), Evidence(folder) as evidence:
        last.folder = Archive(evidence).redact(report.folder)
    with suppress(OSError), Drafts(folder) as drafts:
        draft = drafts.at(folder, ".last-backup-")
        draft.touch(0o600)
        draft.write_bytes(msgspec.json.encode(last))
        put_in_place(draft, folder / LAST_BACKUP_FILE, durable=False)
    return report


class _Backup:
    def __init__(self, folder: Path, target: Path, drafts: Drafts) -> None:
        self.folder, self.target = folder, target
        self.draft = drafts.at(target, ".partial-")
        self.report = BackupReport(printable(str(target)))
        self.stamp = _Stamp([])

    def run(self, include_key: bool | None, audit: Audit) -> BackupReport:
        create_folder(self.draft)
        # Read first, so that the ledger's copy is sure to have the seals up to here.
        last_logged = 0
        with suppress(DamagedError), Evidence(self.folder) as evidence:
            last_logged = journal.progress(evidence).last_logged_id
        self._check_ledger_is_ours()
        if not self._copy_ledger(include_key):
            last_logged = 0
        if is_blank(self.folder / EVIDENCE_FILE):
            self._check_archive_is_ours()
        else:
            self._copy_archive(last_logged)
        copy_prices(self.folder, self.draft)
        if self._is_worse(audit):
            self._put_beside()
        else:
            self._move_into_place()
        return self.report

    def _copy_ledger(self, include_key: bool | None) -> bool:
        """Return whether the copy passed its check."""
        try:
            with LedgerAdmin(self.folder) as admin:
                copied = admin.backup(self.draft, include_key=include_key)
        except DamagedError as error:
            original = self.folder / LEDGER_FILE
            earlier = (self.target / LEDGER_FILE).exists()
            outcome = "The backup keeps the ledger that it had." if earlier else ""
            self._fail(original, f"{error} It was copied as {_DAMAGED_LEDGER}. {outcome}")
            copy_as_it_is(original, self.draft / _DAMAGED_LEDGER)
            return False
        if copied.files:
            self.report.holds_key = copied.holds_key
            self.report.key_file = printable(str(copied.key_file))
        return True

    def _copy_archive(self, last_logged: int) -> None:
        original = self.folder / EVIDENCE_FILE
        is_salvaged, has_every_source = copy_archive(original, self.draft / EVIDENCE_FILE)
        with Evidence(self.draft, write=True) as copy, copy.transaction():
            before = copy.header
            self.stamp.store_id, self.stamp.revision = before.store_id, before.revision
            self._check_archive_is_ours()
            found = [loss.path for loss in losses.losses(copy)]
            last_entry = journal.progress(copy).last_id
            if is_salvaged or found:
                stamp.distrust(self.folder)
            if copy.is_incomplete or losses.is_damaged(copy) or seals.broken(copy):
                self._keep_what_the_earlier_has(copy)
            lacked_sources = copy.is_incomplete and copy.header.revision > before.revision
            journal.drop(copy, journal.MENDED, last_entry)
            journal.log_again(copy, last_logged)  # The copy of the ledger may lack those.
            still_lost = {loss.path: loss for loss in losses.losses(copy, original)}
        for path in found:
            kept = f"{original} has lost Records of it, which the backup keeps. To mend it, run "
            problem = f"{kept}`tracekeep import {self.target}`."
            self._fail(path, still_lost[path].problem if path in still_lost else problem)
        if lacked_sources:
            lacks = "damage has cost it history, which the backup keeps. To mend it, run"
            self._fail(original, f"{lacks} `tracekeep import {self.target}`.")
        elif not has_every_source or losses.has_set_aside(self.folder):
            self._fail(original, "damage has cost it some of its rows; `tracekeep sync` says more")
        elif is_salvaged and not found:
            self._fail(original, "it is damaged, but nothing is lost; `tracekeep sync` repairs it")

    def _keep_what_the_earlier_has(self, copy: Evidence) -> None:
        if not is_blank(earlier := self.target / EVIDENCE_FILE):
            with checked_archive(earlier, self.folder) as (other, _):
                mend_from(Archive(copy), other)
                if copy.is_incomplete:
                    import_tombstones(archive := Archive(copy), other)
                    merge(archive, other, copy.origin)
                    redact_names(archive)

    def _check_archive_is_ours(self) -> None:
        """Only an earlier backup of this data folder is replaced."""
        if is_blank(self.target / EVIDENCE_FILE):
            return
        theirs = _read_stamp(self.target) or _Stamp([])
        with suppress(DamagedError), Evidence(self.target) as there:
            theirs.store_id, revision = there.header.store_id, there.header.revision
            theirs.revision = min(revision, theirs.revision or revision)
        is_earlier = (theirs.revision or 0) <= (self.stamp.revision or 0)
        is_ours = self.stamp.store_id and theirs.store_id in (None, self.stamp.store_id)
        self._refuse_unless(bool(is_ours) and is_backup(self.target))
        if not is_earlier:
            raise InvalidInputError(
                f"the backup in {self.target} is newer than this archive, and was left as it is. "
                f"`tracekeep import {self.target}` takes in what it has."
            )

    def _check_ledger_is_ours(self) -> None:
        with (
            suppress(DamagedError),
            LedgerReader(self.folder) as ledger,
            LedgerReader(self.target) as copy,
        ):
            self._refuse_unless(
                ledger.leaf_hash_at(copy.last_sequence) == copy.leaf_hash_at(copy.last_sequence)
            )
            return
        self._refuse_unless(is_blank(self.target / LEDGER_FILE) or is_backup(self.target))

    def _refuse_unless(self, is_earlier_backup: bool) -> None:
        if not is_earlier_backup:
            raise InvalidInputError(f"{self.target} holds a store that is not a backup of this one")

    def _is_worse(self, audit: Audit) -> bool:
        """Whether the copy fails an audit over history that the earlier backup passes it with."""
        if is_blank(self.target / EVIDENCE_FILE) or not (failures := audit(self.draft)):
            return False
        with suppress(StoreError), Evidence(self.target) as earlier:
            held = earlier.header.next_record_id
            frames = {
                name: int(name.split(":")[1]) for name in failures if name.startswith("frame:")
            }
            failures = {name for name in failures if frames.get(name, 0) < held}
            return bool(failures) and not audit(self.target)
        return False

    def _put_beside(self) -> None:
        newer = self.target / _NEWER
        shutil.rmtree(newer, ignore_errors=True)
        self.report.folder = printable(str(newer))
        self.report.files = {path.name: path.stat().st_size for path in self._finished_drafts()}
        self.draft.rename(newer)
        self._fail(
            self.folder / EVIDENCE_FILE,
            f"it fails an audit that the earlier backup passes, so that stays. "
            f"The copy is in {newer}. `tracekeep audit` says more.",
        )

    def _finished_drafts(self) -> list[Path]:
        for store in self.draft.glob("*.db"):  # One file each, which a read-only disk can serve.
            with store_errors(store), closing(connect(store, write=True)) as db:
                db.pragma("journal_mode", "delete")
            remove_logs(store)
        return sorted(self.draft.iterdir())

    def _move_into_place(self) -> None:
        """Whichever files a kill leaves old and new, the folder is still a backup."""
        self.stamp.states = [_state_of(self.draft), _state_of(self.target)]
        drafts = self._finished_drafts()
        self._stamp_target()
        # An index there could hold what has been forgotten since.
        outdated = [*store_files(self.target / INDEX_FILE), self.target / PRICES_FILE]
        if (self.draft / LEDGER_FILE).exists():
            outdated += store_files(self.target / _DAMAGED_LEDGER)
            outdated += [] if self.report.holds_key else [self.target / keyfile.FILE_NAME]
        for draft in drafts:
            self.report.files[draft.name] = draft.stat().st_size
            if draft.suffix == ".db":
                remove_logs(self.target / draft.name)
            put_in_place(draft, self.target / draft.name)
        for file in outdated:
            if file.name not in self.report.files:
                file.unlink(missing_ok=True)
        if (self.target / _NEWER / EVIDENCE_FILE).exists():
            shutil.rmtree(self.target / _NEWER)
        self.stamp.states = [_state_of(self.target)]
        self._stamp_target()

    def _stamp_target(self) -> None:
        (self.draft / BACKUP_STAMP).write_bytes(msgspec.json.encode(self.stamp))
        put_in_place(self.draft / BACKUP_STAMP, self.target / BACKUP_STAMP)

    def _fail(self, path: Path | str, problem: str) -> None:
        self.report.failed.append(FileProblem(printable(str(path)), printable(problem.strip())))


def _read_stamp(folder: Path) -> _Stamp | None:
    with suppress(OSError):
        text = (folder / BACKUP_STAMP).read_text(errors="replace")
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(text, type=_Stamp)
        return _Stamp([text])  # As release 0.1.0 wrote it.
    return None


def is_backup(folder: Path) -> bool:
    """Whether `backup` made it, and nothing that can be read has been added to it since."""
    if (stamp := _read_stamp(folder)) is None:
        return False
    now, stamped = _state_of(folder).rpartition(" "), [s.rpartition(" ") for s in stamp.states]
    return all(now[store] in ("?", *(each[store] for each in stamped)) for store in (0, 2))


def _state_of(folder: Path) -> str:
    """The archive's state and, after the last space, the ledger's. `?` if one cannot be read."""
    archive = ledger = "?"
    with suppress(DamagedError), Evidence(folder) as evidence:
        archive = f"{evidence.header.revision} {metadata_state(evidence).last_updated_at}"
    with suppress(DamagedError), LedgerReader(folder) as reader:
        ledger = str(reader.last_sequence)
    return f"{archive} {ledger}"
