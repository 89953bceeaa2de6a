"""One run: list the input, take over what is finished, index the rest, and publish."""

from collections.abc import Iterable, Iterator
from contextlib import closing

from xxhash import xxh3_128_hexdigest

from tracekeep.batch.cluster import Cluster
from tracekeep.batch.job import InputFile, Job, Part
from tracekeep.batch.listing import list_files
from tracekeep.batch.part import TooFewIds, index_part
from tracekeep.batch.plan import GIVEN_UP, Plan
from tracekeep.batch.receipts import Receipt, Receipts
from tracekeep.batch.report import BatchReport
from tracekeep.batch.scratch import scratch_folder
from tracekeep.batch.trimming import Trim, trim_part
from tracekeep.database import store_errors
from tracekeep.errors import InvalidInputError, NotFoundError, StoreError
from tracekeep.export.parquet.dataset import Dataset, count_rows
from tracekeep.export.parquet.writer import DataFile
from tracekeep.model.ids import STRIDE
from tracekeep.sync.report import Tracker
from tracekeep.sync.workers import TASK_BYTES, Lost

_SMALLEST_PART, _LARGEST_PART = 16 << 20, 256 << 20
# Several parts for each core, so that none waits long for the last.
_PARTS_FOR_A_CORE = 4
# A part that cannot be indexed is cut into this many, until its bad file is alone.
_PIECES = 8
# Nearly every file holds one Session at most. A part that needs more ids asks for them.
_IDS_FOR_A_FILE = 2
_FIRST_ID, _LAST_ID = 1, 2**63 // STRIDE - 1


def drive(job: Job, cluster: Cluster, part_bytes: int | None, tracker: Tracker) -> BatchReport:
    if str(job.input) == str(job.output):
        raise InvalidInputError("the output must be another folder than the input")
    with scratch_folder() as folder, store_errors(folder), closing(Plan(folder)) as plan:
        plan.add_files(list_files(job.input, plan.note))
        report = BatchReport(job.content.masked, job.content.text, *plan.waiting())
        if not report.files:  # Most likely a disk that is not mounted.
            raise NotFoundError(f"there is no trace file in {job.input}, so nothing was written")
        with job.output.errors():
            _Driver(job, cluster, plan, tracker, report).run(part_bytes)
        report.regrouped = plan.regrouped()
        report.skipped_count, report.skipped = plan.problems(failed=False)
        report.failed_count, report.failed = plan.problems(failed=True)
    report.seconds = tracker.finish().seconds
    return report


class _Driver:
    def __init__(
        self, job: Job, cluster: Cluster, plan: Plan, tracker: Tracker, report: BatchReport
    ) -> None:
        self.job, self.cluster, self.plan = job, cluster, plan
        self.tracker, self.report = tracker, report
        origin = xxh3_128_hexdigest(str(job.input).encode())
        self.dataset = Dataset(job.output, job.content, "batch", origin)
        self.receipts = Receipts(job.output)
        # By each finished part's first id.
        self.files: dict[int, list[DataFile]] = {}
        self.next_id = _FIRST_ID

    def run(self, part_bytes: int | None) -> None:
        self._take_over()
        self.report.reused = self.report.files - self.plan.waiting()[0]
        self.plan.regroup()
        phase = "indexing"
        while (waiting := self.plan.waiting())[0]:
            work = waiting[1] + waiting[0] * TASK_BYTES
            self.cluster.prepare(self.job, work)
            share = work // (self.cluster.cpus() * _PARTS_FOR_A_CORE)
            size = part_bytes or min(max(share, _SMALLEST_PART), _LARGEST_PART)
            self.tracker.begin(phase, waiting[1])
            again = self._index(map(self._numbered, self.plan.parts_to_index(size)))
            while again:
                again = self._index(again)
            self.plan.regroup()
            phase = "regrouping"
        self._trim()
        published = self.dataset.publish([file for each in self.files.values() for file in each])
        self.report.rows = count_rows(published)

    def _take_over(self) -> None:
        """Newer parts come first, since a file that two parts have was regrouped into the newer."""
        present = self.dataset.present()
        for first_id, receipt in self.receipts.newest_first():
            if (
                receipt is not None
                and receipt.recipe == self.job.recipe
                and all(
                    file.size in (present.get(file.published), present.get(file.staged))
                    for file in receipt.files
                )
            ):
                self.plan.accept(receipt, earlier=True)
                self.files[first_id] = receipt.files
                self.next_id = max(self.next_id, first_id + receipt.ids)
            else:
                self.receipts.delete(first_id)

    def _index(self, parts: Iterable[Part]) -> list[Part]:
        """Return what must be tried again, with more ids or in pieces."""
        again: list[Part] = []
        uri = self.job.input.uri
        for part, result in self.cluster.run(index_part, self.job, parts):
            if isinstance(result, TooFewIds):
                again.append(self._numbered(part.bundles, 2 * result.needed))  # It may be growing.
                continue
            if not isinstance(result, Lost):
                self._finish(result.receipt)
                self.plan.accept(result.receipt, earlier=False)
                self.report.parts += 1
                for problems, failed in ((result.skipped, False), (result.failed, True)):
                    for name, problem in problems.items():
                        self.plan.note(uri(name), problem, failed=failed)
            elif len(part.bundles) > 1:
                step = -(-len(part.bundles) // _PIECES)
                starts = range(0, len(part.bundles), step)
                again += [self._numbered(part.bundles[start : start + step]) for start in starts]
                continue
            else:
                self.plan.assign([file.digest for file in part.files], GIVEN_UP)
                for file in part.files:
                    self.plan.note(uri(file.name), result.reason)
            self.tracker.advance(sum(file.size for file in part.files))
        return again

    def _numbered(self, bundles: list[list[InputFile]], ids: int = 0) -> Part:
        ids = ids or _IDS_FOR_A_FILE * sum(map(len, bundles))
        first_id, self.next_id = self.next_id, self.next_id + ids
        if self.next_id > _LAST_ID:
            raise InvalidInputError(f"{self.job.output} has used up its ids. Choose a new output.")
        return Part(first_id, ids, bundles)

    def _finish(self, receipt: Receipt) -> None:
        self.dataset.check_hold()
        self.receipts.write(receipt)
        self.files[receipt.first_id] = receipt.files

    def _trim(self) -> None:
        sizes = {}
        for first_id, size in self.plan.parts_to_trim():
            if self.plan.standing(first_id):
                sizes[first_id] = size
            else:
                self.receipts.delete(first_id)
                del self.files[first_id]
        if not sizes:
            return
        self.cluster.prepare(self.job, sum(sizes.values()))
        self.tracker.begin("trimming", sum(sizes.values()))
        for _, result in self.cluster.run(trim_part, self.job, self._trims(sizes)):
            if isinstance(result, Lost):
                raise StoreError(
                    f"a part of {self.job.output} cannot be rewritten: {result.reason}"
                )
            self._finish(result)
            self.tracker.advance(sizes[result.first_id])

    def _trims(self, parts: Iterable[int]) -> Iterator[Trim]:
        for first_id in parts:
            if (receipt := self.receipts.read(first_id)) is None:
                raise StoreError(f"{self.job.output} was changed during the run. Run it again.")
            yield Trim(receipt, self.plan.standing(first_id))
