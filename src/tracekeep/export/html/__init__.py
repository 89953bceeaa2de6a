"""One page that needs no other file, runs nothing and fetches nothing.

The web view extends these templates and this style.
"""

from base64 import b64encode
from collections.abc import Iterable
from hashlib import sha256
from itertools import chain
from operator import attrgetter
from typing import BinaryIO

from tracekeep.export.html.environment import stylesheet, templates
from tracekeep.query.reading.order import sections_in_order
from tracekeep.query.reading.transcript import Transcript


def write(transcripts: Iterable[Transcript], out: BinaryIO) -> None:
    transcripts, css = map(_in_order, transcripts), stylesheet()
    first = next(transcripts)
    digest = b64encode(sha256(css.encode()).digest()).decode()
    page = templates().get_template("export.html")
    for piece in page.generate(
        first=first, transcripts=chain([first], transcripts), css=css, css_digest=digest
    ):
        out.write(piece.encode())


def _in_order(top: Transcript) -> Transcript:
    for each in top.family():
        loops = {section.loop.loop_id: section.loop for section in each.sections if section.loop}
        each.sections = sections_in_order(sorted(each.items(), key=attrgetter("item_id")), loops)
    return top
