"""Reads a chat of VS Code, once its log of changes has been played to the end."""

from collections.abc import Callable, Iterator
from functools import partial

from msgspec import field

from tracekeep.model import roles
from tracekeep.model.facts import COMPLETED, FAILED, INTERRUPTED, TITLE, Billing, Usage
from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.base import listed
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.content import whole_number
from tracekeep.runtimes.contents import member
from tracekeep.runtimes.copilot_chat.log import Chat, Cited, Line
from tracekeep.runtimes.copilot_chat.response import Response
from tracekeep.runtimes.copilot_chat.shapes import ModelState, Request, Result
from tracekeep.runtimes.reader import Reader, SideFiles
from tracekeep.runtimes.vscode import fitted, path_of

_OUTCOMES: dict[int | None, str] = {1: COMPLETED, 2: INTERRUPTED, 3: FAILED}
_CREDITS_IN_A_DOLLAR = 100


class CopilotChatReader(Reader):
    line_type = Line
    folds = True

    chat: Chat = field(default_factory=Chat)

    def read(self, line: Line, side_files: SideFiles) -> str | None:
        self.timeline.identify("copilot-chat.session")
        if self.chat.apply(line, self.timeline.record_id):
            return None
        return "a line of no type" if line.kind is None else f"kind {line.kind}"

    def finish(self) -> Iterator[Callable[[], None]]:
        timeline, head = self.timeline, self.chat.head
        timeline.step = 0
        timeline.own_line(epoch_ms(head.fields.get("creationDate")))
        timeline.header.working_directory = (
            path_of(head.fields.get("workingDirectory")) or timeline.header.working_directory
        )
        if "customTitle" in head.records:
            timeline.record_id = head.records["customTitle"]
            timeline.state(TITLE, head.fields["customTitle"])
        for cited in self.chat.requests.values():
            if cited.records:
                yield partial(self._request, cited)

    def _request(self, cited: Cited) -> None:
        timeline, request = self.timeline, fitted(cited.fields, Request)
        result = request.result or Result()
        hidden = request.should_be_removed_on_send
        is_undone = cited.is_removed or bool(hidden and not member(hidden, "afterUndoStop"))
        with timeline.taking_back(is_undone):
            timeline.step += 1
            self._cite(cited, "message")
            timeline.set_time(request.timestamp)
            self._note_folder(cited, result)
            model = result.metadata.resolved_model or (request.model_id or "").rpartition("/")[2]
            self._prompt(request, model)
            Response(timeline, cited).read(result.metadata)
            self._cite(cited, "result", "modelState")
            self._end(request, result)
            self._count(request, result, model)

    def _cite(self, cited: Cited, *names: str) -> None:
        records = (cited.records[name] for name in names if name in cited.records)
        self.timeline.record_id = next(records, min(cited.records.values()))

    def _note_folder(self, cited: Cited, result: Result) -> None:
        header = self.timeline.header
        if header.working_directory is None:
            bases = (member(each, "baseUri") for each in listed(cited.fields, "response"))
            folder = next(filter(None, map(path_of, (result.metadata.cache_key, *bases))), None)
            header.working_directory = folder and (folder.rstrip("/\\") or folder)

    def _prompt(self, request: Request, model: str) -> None:
        timeline, message = self.timeline, request.message
        text = message if isinstance(message, str) else string_at(message, "text")
        if request.request_id:
            timeline.add_history_entry(request.request_id)
            if not timeline.loop_count:
                timeline.add_family_key(request.request_id)
        timeline.open_loop("copilot-chat.request", request.request_id).model = model or None
        variables = listed(request.variable_data, "variables")
        if request.is_system_initiated:
            timeline.add(roles.NOTICE, text, "copilot-chat.system_initiated")
        elif text is not None:
            images = any(member(each, "kind") == "image" for each in variables)
            timeline.ask(text, "copilot-chat.request", images)

    def _end(self, request: Request, result: Result) -> None:
        timeline, error = self.timeline, result.error_details
        state = request.model_state or ModelState()
        elapsed = whole_number(member(result.timings, "totalElapsed"))
        ended = request.timestamp + elapsed if request.timestamp and elapsed else None
        timeline.set_time(state.completed_at or ended)
        summary = string_at(result.metadata.summary, "text")
        if summary and all(each.summary != summary for each in result.metadata.tool_call_rounds):
            timeline.add(roles.COMPACTION_SUMMARY, summary, "copilot-chat.summary")
        if message := string_at(error, "message"):
            timeline.add(roles.NOTICE, message, "copilot-chat.error")
        if request.is_canceled or state.value == 2 or member(error, "code") == "canceled":
            timeline.end_loop(INTERRUPTED)
        elif error:
            timeline.end_loop(FAILED)
        elif state.value in _OUTCOMES or (request.result and state.value is None):
            timeline.end_loop(_OUTCOMES.get(state.value, COMPLETED))

    def _count(self, request: Request, result: Result, model: str) -> None:
        timeline, metadata, credits = self.timeline, result.metadata, request.copilot_credits
        charged = credits / _CREDITS_IN_A_DOLLAR if credits and 0 < credits < 2**40 else None
        is_several = len(metadata.tool_call_rounds) != 1
        if totals := request.model_totals:
            for position, each in enumerate(totals):
                usage = Usage(each.input_tokens, each.output_tokens, each.cached_tokens)
                # The credits are of all models together.
                share = 0.0 if position and charged else charged
                billing = Billing(charged_usd=share, is_total=is_several)
                timeline.count(None, each.model or model, usage, billing=billing)
            return
        # The input is that of the last round alone.
        stated = (request, result.usage, metadata)
        usage = Usage(
            max(each.prompt_tokens or 0 for each in stated),
            max(each.completion_tokens or each.output_tokens or 0 for each in stated),
        )
        is_short = (is_several or not usage.input) and charged is None
        billing = Billing(charged_usd=charged, lower_bound=is_short)
        timeline.count(None, model, usage, billing=billing)
