"""One page that needs no other file, runs nothing and fetches nothing."""

from base64 import b64encode
from collections.abc import Iterable
from hashlib import sha256
from itertools import chain
from typing import BinaryIO

from tracekeep.pages.rendering import stylesheet, templates
from tracekeep.query.reading.runs import Run


def write(runs: Iterable[Run], out: BinaryIO) -> None:
    runs, css = iter(runs), stylesheet()
    first = next(runs)
    digest = b64encode(sha256(css.encode()).digest()).decode()
    page = templates().get_template("export.html")
    for piece in page.generate(first=first, runs=chain([first], runs), css=css, css_digest=digest):
        out.write(piece.encode())
