"""Archiving a JSON document as the rows that its runtime takes from it."""

import json

from tracekeep.evidence.capture import Capture, FoundFile, Outcome
from tracekeep.evidence.files import open_decoded
from tracekeep.evidence.lists import encoded
from tracekeep.evidence.rows import Row, capture_rows
from tracekeep.runtimes.registry import runtimes


def capture_document(capture: Capture, seen: FoundFile) -> Outcome:
    with open_decoded(seen.path) as stream:
        text = stream.read().decode("utf-8-sig", "replace")
    try:
        document = json.loads(text)
        if not isinstance(document, dict):
            raise OSError("it is not a JSON object")
        rows = [
            Row(table, key, encoded({"table": table, "id": key, "row": {"value": value}}))
            for table, key, value in runtimes()[seen.label.runtime].rows_in(document)
        ]
    except (ValueError, RecursionError) as error:
        raise OSError("it is half written, or is not JSON") from error
    return capture_rows(capture, seen, rows, changed=0, is_native=seen.place is not None)
