"""Going on with a Session: its runtime's command, and a brief for any agent."""

from contextlib import suppress

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tracekeep.api import Resumption
from tracekeep.errors import InvalidInputError, NotFoundError
from tracekeep.shell_lines import shell_line, users_shell
from tracekeep.web.rendering import page
from tracekeep.web.site import path_id, site_of
from tracekeep.web.views.session import name_of


def continuing(request: Request) -> Response:
    site = site_of(request)
    history = site.history
    session = history.session(path_id(request))
    name = name_of(session)
    values = {"session": session, "brief": history.brief(name).markdown()}
    try:
        plan = history.resume(name, restore=False)
    except (InvalidInputError, NotFoundError) as error:
        return page(request, "continue.html", 200, command=None, notes=[str(error)], **values)
    values |= {"command": _command(plan, site.program), "restores": plan.needs_restoring}
    return page(request, "continue.html", 200, notes=[*plan.notes, *plan.problems], **values)


def _command(plan: Resumption, program: list[str]) -> str:
    """The runtime's own, if that works as it is shown."""
    shell = users_shell()
    with suppress(InvalidInputError):  # The folder's name cannot be pasted safely.
        line = shell_line(plan.folder, [plan.command], shell)
        if not plan.needs_restoring and "[masked:" not in line:
            return line
    return shell_line(None, [[*program, "resume", plan.session.native_id, "--run"]], shell)


ROUTES = [Route("/sessions/{id:int}/continue", continuing)]
