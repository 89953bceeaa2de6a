"""The facts that Codex writes into a tool's output: a header, or JSON around the text."""

import re
from typing import Any

import msgspec
from msgspec import Struct

from tracekeep.model.facts import Count, ExitCode
from tracekeep.runtimes.calls import readable
from tracekeep.runtimes.content import text_and_images, whole_number

_HEADERS = ("Chunk ID:", "Script ", "Command", "Exit code:", "Wall time")
_BODY = "\nOutput:\n"
# A newline is found far faster than `^`.
_HEADER_FACT = re.compile(
    r"\n(?:(?:Process exited with code|Exit code:) (-?\d{1,9})$"
    r"|Wall time:? (\d{1,9}(?:\.\d+)?) seconds|Original token count: (\d{1,9}))",
    re.M,
)
_RUNNING = re.compile(r" running with (?:session|cell) ID (\S+)").search
_TRUNCATED = "Warning: truncated output"
_TOKENS_BEFORE_CUT = re.compile(rf"{_TRUNCATED} \(original token count: (\d{{1,9}})\)").match
_TRUNCATED_ON_DISK = "... command output truncated for persistence ..."
_SANDBOX_FAILURE = re.compile(r"failed in sandbox(?:[^\n]*?exit code: (-?\d{1,9})\b)?").match
# A policy's refusal ends in "by user approval settings", and is no person's.
is_refusal = re.compile(
    r"(?:Script error:\s+)?(?:(?:exec command |patch )?rejected by user\s*$"
    r"|user (?:rejected|cancelled) MCP tool call"
    r"|[^\n]{0,2000}?Rejected\(\\?\"(?:exec command |patch )?rejected by user\\?\")"
).match
_FAILURES = ("Script failed", "apply_patch verification failed")


class Output(Struct, gc=False):
    text: str = ""
    images: bool = False
    exit_code: int | None = None
    failed: bool | None = None
    # The script or patch itself failed, whatever the commands in it did.
    broke: bool = False
    refused: bool = False
    duration_ms: int | None = None
    tokens: int | None = None
    truncated: bool | None = None
    child: str | None = None
    # The id of the command or script, if it still runs.
    process: str | None = None


class _Wrapper(Struct, gc=False):
    output: str | None = None
    exit_code: ExitCode | None = None
    wall_time_seconds: float | None = None
    duration_seconds: float | None = None
    original_token_count: Count | None = None
    success: bool | None = None
    is_error: bool | None = msgspec.field(default=None, name="isError")
    agent_id: str | None = None
    metadata: "_Wrapper | None" = None


_decode_wrapper = msgspec.json.Decoder(_Wrapper, strict=False).decode


def parse(written: Any) -> Output:
    found = Output()
    if isinstance(written, dict):
        written = written.get("content") or readable(written)
    parts = written if isinstance(written, list) else [written]
    header, texts = "", []
    exit_codes: list[int] = []
    uncut_tokens = None
    for position, part in enumerate(parts):
        text, images = (part, False) if isinstance(part, str) else text_and_images([part or ""])
        found.images |= images
        if position == 0:
            found.broke = text.startswith(_FAILURES)
            if sandbox := _SANDBOX_FAILURE(text):
                found.broke, found.exit_code = True, int(sandbox[1]) if sandbox[1] else None
            elif text.startswith(_HEADERS) and _BODY in text:
                header, _, text = text.partition(_BODY)
                _read_header(header, found)
        if text.startswith(_TRUNCATED):
            found.truncated = True
            uncut_tokens = int(stated[1]) if (stated := _TOKENS_BEFORE_CUT(text)) else None
            text = text.partition("\n\n")[2] if position and "\n\n{" in text[:200] else text
        # A command's own output may be JSON too, and says nothing of how the command ended.
        if text.startswith(('{"', "{\n")) and (position or not header):
            text = _unwrap(text, found, exit_codes)
        if text:
            texts.append(text)
    found.text = "\n".join(texts) or header
    # A command that ran may have printed the same words.
    if found.exit_code is None and not exit_codes and (found.broke or "Script" not in header):
        found.refused = bool(texts and "Chunk ID" not in header and is_refusal(texts[-1]))
    if found.tokens is None:
        found.tokens = uncut_tokens
    if len(exit_codes) == 1:
        found.exit_code = exit_codes[0]
    if found.broke or exit_codes or found.exit_code is not None:
        found.failed = found.broke or bool(found.exit_code) or any(exit_codes)
    if _TRUNCATED_ON_DISK in found.text:
        found.truncated = True
    elif found.truncated is None and found.tokens is not None:
        found.truncated = False
    return found


def _read_header(header: str, found: Output) -> None:
    if running := _RUNNING(header):
        found.process = running[1]
    for exit_code, seconds, tokens in _HEADER_FACT.findall(f"\n{header}"):
        if exit_code:
            found.exit_code = int(exit_code)
        elif seconds:
            found.duration_ms = round(float(seconds) * 1000)
        else:
            found.tokens = int(tokens)


def _unwrap(text: str, found: Output, exit_codes: list[int]) -> str:
    try:
        wrapper = _decode_wrapper(text)
    except (msgspec.DecodeError, RecursionError):
        return text
    facts = wrapper.metadata or wrapper
    if facts.exit_code is not None:
        exit_codes.append(facts.exit_code)
    if found.duration_ms is None:
        seconds = facts.wall_time_seconds or facts.duration_seconds
        found.duration_ms = whole_number(seconds, 1000)
    if facts.original_token_count is not None:
        found.tokens = (found.tokens or 0) + facts.original_token_count
    if facts.is_error is not None or facts.success is not None:
        found.failed = bool(facts.is_error) or facts.success is False
    found.child = wrapper.agent_id
    return text if wrapper.output is None else wrapper.output
