"""Reading an archive that may be damaged, and that is not the reader's to repair."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tracekeep.drafts import Drafts
from tracekeep.errors import DamagedError
from tracekeep.evidence import mending, stamp
from tracekeep.evidence.copying import Copied, copy_archive, has_sound_tables
from tracekeep.evidence.store import Evidence


@contextmanager
def checked_archive(
    path: Path, folder: Path, *, records: bool = True
) -> Iterator[tuple[Evidence, Copied]]:
    """One snapshot of the archive or, if it is damaged, a copy that is kept in the data `folder`.

    Without `records` only its tables are checked now, and each Record when it is read.
    """
    with ExitStack() as stack:
        is_sound = False
        with suppress(DamagedError):
            evidence = stack.enter_context(Evidence(path.parent, name=path.name))
            stack.enter_context(evidence.snapshot())
            is_sound = has_sound_tables(evidence) and (
                not records or mending.is_all_intact(evidence)
            )
        if is_sound:
            yield evidence, Copied()
            return
    stamp.distrust(path.parent)
    with Drafts(folder) as drafts:
        scratch = folder if os.access(folder, os.W_OK) else Path(tempfile.gettempdir())
        draft = drafts.at(scratch, ".tracekeep-salvaged-")
        copied = copy_archive(path, draft)
        with Evidence(draft.parent, name=draft.name) as evidence:
            evidence.path = path  # What it lacks is the original's to answer for.
            yield evidence, copied
