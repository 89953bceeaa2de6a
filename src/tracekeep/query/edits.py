"""The content of a call's edits, read again from its Item."""

from typing import Any

from tracekeep.index.edit_relations import edits_where
from tracekeep.model.edits import Edit
from tracekeep.query.connection import IndexReader
from tracekeep.runtimes.edits import forms
from tracekeep.runtimes.edits.reading import edits_in

_CALL = """SELECT form, block_id, text_start, text_bytes, detail_bytes
    FROM main._edits JOIN main._items USING (item_id) WHERE item_id = ? LIMIT 1"""
_ROWS = f"SELECT position, file, new_file, kind, exact FROM ({edits_where('e.item_id = ?')})"


def read_edits(db: IndexReader, item_id: int) -> dict[int, Edit]:
    """By position, with the paths and kinds that `edits` has. Nothing in them is masked."""
    call = db.execute(_CALL, (item_id,)).get
    if call is None:
        return {}
    form, block_id, start, text_size, detail_size = call
    if form in forms.SCRIPTS:
        stated = edits_in(form, None, db.exact_text(block_id, start, text_size), None)
    else:
        arguments = IndexReader.arguments(db, block_id, start, text_size, detail_size)
        stated = edits_in(form, arguments, None, None)
    found = {}
    for position, path, new_path, kind, exact in list[Any](db.execute(_ROWS, (item_id,))):
        edit = found[position] = stated[position]
        edit.path, edit.new_path, edit.kind, edit.exact = path, new_path, kind, bool(exact)
    return found
