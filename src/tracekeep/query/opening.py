"""Opening the index, exactly or masked. An exact question does not load the masking."""

from pathlib import Path

from tracekeep.query.connection import IndexReader


def open_reader(folder: Path, masked: bool, *, exporting: bool = False) -> IndexReader:
    if not masked:
        return IndexReader(folder)
    from tracekeep.query.masked.reader import MaskedReader

    return MaskedReader(folder, exporting=exporting)
