"""A Session's changes, and a file's history."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tracekeep.api import Changes, FileChange
from tracekeep.errors import NotFoundError
from tracekeep.export.html.code import language_of
from tracekeep.model.edits import lines_of
from tracekeep.web.rendering import download, page
from tracekeep.web.site import number, path_id, site_of, text
from tracekeep.web.views.session import name_of

_VERSIONS = 100
_LINES = 1500
_LONGEST_LINE = 2000
_LETTERS = 100_000
_KINDS = {"+": "added", "-": "removed", "@": "hunk", "\\": "hunk"}


def _changes(request: Request) -> Changes:
    history = site_of(request).history
    found = history.session(path_id(request))
    return history.changes(name_of(found), loops=text(request, "loop"))


def _lines(change: FileChange) -> list[tuple[str, str]]:
    """The first stands for the file's heading."""
    hunks = change.diff[change.diff.find("\n@@") + 1 :] if "\n@@" in change.diff else ""
    lines = [
        each if len(each) <= _LONGEST_LINE else f"{each[:_LONGEST_LINE]}…"
        for each in lines_of(hunks + change.fragments)
    ]
    return [("", ""), *((_KINDS.get(line[:1], ""), line.removesuffix("\r")) for line in lines)]


def session_changes(request: Request) -> Response:
    changes, offset = _changes(request), number(request, "offset") or 0
    shown, total = [], 0
    for change in changes.files:
        lines = _lines(change)
        start, end = offset - total, offset + _LINES - total
        if start < len(lines) and end > 0:
            shown.append((change, lines[max(start, 1) : end]))
        total += len(lines)
    paging = {"offset": offset, "size": _LINES, "more": offset + _LINES < total}
    return page(request, "changes.html", changes=changes, shown=shown, paging=paging)


def patch(request: Request) -> Response:
    content = _changes(request).patch().encode(errors="replace")
    return download(f"session-{path_id(request)}.patch", lambda file: file.write(content))


def file_history(request: Request) -> Response:
    history, path = site_of(request).history, request.query_params.get("path", "")
    offset, before = number(request, "offset") or 0, text(request, "before")
    if item := text(request, "at") or before:
        version = history.file_version(path, item, before=item == before)
        values = {"version": version, "language": language_of(version.file)}
        return page(request, "version.html", 200, offset=offset, size=_LETTERS, **values)
    try:
        found = history.file_history(path, limit=_VERSIONS, offset=offset) if path else None
    except NotFoundError:
        found = None
    return page(request, "file.html", found=found, offset=offset, size=_VERSIONS)


ROUTES = [
    Route("/sessions/{id:int}/changes", session_changes),
    Route("/sessions/{id:int}/patch", patch),
    Route("/files", file_history),
]
