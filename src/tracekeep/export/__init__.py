"""Sessions in other tools' formats. A format is one module with a `write`, and one line here."""

from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from msgspec import Struct

from tracekeep.errors import InvalidInputError

if TYPE_CHECKING:
    from tracekeep.query.reading.transcript import Transcript


class ExportReport(Struct):
    masked: bool
    # Subagents count.
    sessions: int = 0
    items: int = 0
    files: list[str] = []
    # The native ids of those that are not wholly indexed, and so not wholly written.
    incomplete: list[str] = []


class Format(NamedTuple):
    module: str
    suffix: str
    binary: bool = False
    # Whether a file can hold only one Session with its subagents.
    single: bool = False

    def write(self, transcripts: Iterable["Transcript"], out: BinaryIO) -> None:
        import_module(f"{__name__}.{self.module}").write(transcripts, out)


FORMATS = {
    "markdown": Format("markdown", ".md"),
    "html": Format("html", ".html"),
    "jsonl": Format("jsonl", ".jsonl"),
    "atif": Format("atif", ".atif.json", single=True),
    "otlp": Format("otlp", ".otlp.json"),
    "otlp-proto": Format("otlp_proto", ".otlp.pb", binary=True),
}
# It holds relations and not Sessions, so it is no `Format`: see the package of this name.
PARQUET = "parquet"
_SHORT_NAMES = {"md": "markdown"}
NAMES = (*FORMATS, PARQUET, *_SHORT_NAMES)


def choose_format(name: str | None, file_name: str = "") -> Format:
    """The named one, else the one that the file's suffix stands for, else Markdown."""
    names = ", ".join([*FORMATS, PARQUET])
    if name is not None:
        if not (named := FORMATS.get(_SHORT_NAMES.get(name.lower(), name.lower()))):
            raise InvalidInputError(f"there is no format {name!r}. There are: {names}")
        return named
    if file_name.lower().endswith(f".{PARQUET}"):
        raise InvalidInputError(f"Parquet is a folder of relations: give the format {PARQUET}")
    for each in FORMATS.values():
        if not file_name or file_name.lower().endswith(each.suffix):
            return each
    raise InvalidInputError(
        f"the name {file_name!r} does not tell the format. Give one of: {names}"
    )
