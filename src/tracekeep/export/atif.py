"""The Agent Trajectory Interchange Format, with subagents embedded."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import BinaryIO

import msgspec

from tracekeep.export.steps import (
    AGENT,
    PROSE,
    SYSTEM,
    Json,
    Step,
    call_id,
    present,
    steps_of,
    tool_name,
)
from tracekeep.model import roles
from tracekeep.query.reading.transcript import Item, ModelCall, Transcript

SCHEMA_VERSION = "ATIF-v1.8"


def write(transcripts: Iterable[Transcript], out: BinaryIO) -> None:
    for transcript in transcripts:
        out.write(msgspec.json.format(msgspec.json.encode(_trajectory(transcript))) + b"\n")


def _trajectory(transcript: Transcript) -> Json:
    session = transcript.session
    steps = steps_of(transcript) or [Step(SYSTEM, None, [])]  # The format has no empty trajectory.
    model = next(
        (each.loop.model for each in transcript.sections if each.loop and each.loop.model), None
    )
    totals = {f"total_{name}": value for name, value in _metrics(transcript.model_calls).items()}
    return present(
        schema_version=SCHEMA_VERSION,
        session_id=session.native_id,
        trajectory_id=_trajectory_id(transcript),
        agent=present(name=session.runtime, version="unknown", model_name=model),
        steps=[_step(transcript, number, step) for number, step in enumerate(steps, 1)],
        final_metrics={**totals, "total_steps": len(steps)},
        subagent_trajectories=[_trajectory(each) for each in transcript.subagents] or None,
        extra=present(
            name=session.name,
            title=session.title,
            working_directory=session.working_directory,
            project=session.project,
            branch=session.branch,
            git_commit=session.git_commit,
            remote=session.remote,
            pull_requests=session.pull_requests or None,
            permission_mode=session.permission_mode,
            forked_from=session.forked_from,
            delegated_from=session.delegated_from,
        ),
    )


def _trajectory_id(transcript: Transcript) -> str:
    session = transcript.session
    return f"{session.runtime}:{session.native_id}:{session.session_id}"


def _step(transcript: Transcript, number: int, step: Step) -> Json:
    first, loop = next(iter(step.items), None), step.loop
    common = present(
        step_id=number,
        timestamp=_iso_time(step.occurred_at),
        source=step.source,
        is_copied_context=(first and first.inherited) or None,
        extra=present(
            role=first.role if first and step.source != AGENT else None,
            loop=loop and loop.position,
            record_ids=sorted({each for item in step.items for each in item.record_ids}),
            rewound=(first and not first.active) or None,
            has_images=any(item.has_images for item in step.items) or None,
        ),
    )
    if step.source != AGENT:
        return {**common, "message": step.text()}
    calls = [item for item in step.items if item.is_call]
    results = [result for call in calls for result in _results(transcript, call)]
    models = [call.model for call in step.model_calls]
    return common | present(
        model_name=models[-1] if models else loop and loop.model,
        message=step.text(*PROSE),
        reasoning_content=step.text(roles.REASONING) or None,
        tool_calls=[_tool_call(transcript, call) for call in calls] or None,
        observation={"results": results} if results else None,
        metrics=_step_metrics(step.model_calls) if models else None,
        llm_call_count=len(models) or None,
    )


def _tool_call(transcript: Transcript, call: Item) -> Json:
    arguments = transcript.arguments.get(call.item_id)
    if not isinstance(arguments, dict):  # The format takes only objects.
        arguments = present(input=call.text if arguments is None else arguments)
    return {"tool_call_id": call_id(call), "function_name": tool_name(call), "arguments": arguments}


def _results(transcript: Transcript, call: Item) -> list[Json]:
    outputs = transcript.outputs[call.item_id]
    results = [
        present(
            source_call_id=call_id(call),
            content=output.text,
            extra=present(
                record_ids=output.record_ids,
                failed=output.failed,
                refused=output.refused or None,
                exit_code=output.exit_code,
                duration_ms=transcript.durations.get(output.item_id),
            ),
        )
        for output in outputs
    ]
    if launched := transcript.launched_by(call):
        results = results or [{"source_call_id": call_id(call)}]
        results[0]["subagent_trajectory_ref"] = [
            {"trajectory_id": _trajectory_id(each), "session_id": each.session.native_id}
            for each in launched
        ]
    return results


def _metrics(calls: list[ModelCall]) -> Json:
    return present(
        prompt_tokens=_sum(calls, "input"),
        completion_tokens=_sum(calls, "output"),
        cached_tokens=_sum(calls, "cached"),
        cost_usd=_sum(calls, "cost_usd"),
    )


def _step_metrics(calls: list[ModelCall]) -> Json:
    extra = present(
        cache_creation_input_tokens=_sum(calls, "cache_write"),
        reasoning_tokens=_sum(calls, "reasoning"),
    )
    return _metrics(calls) | present(extra=extra or None)


def _sum(calls: list[ModelCall], field: str) -> float | None:
    """None unless every call has a value."""
    counts = [getattr(call, field) for call in calls]
    return sum(counts) if counts and None not in counts else None


def _iso_time(at: int | None) -> str | None:
    if at is None:
        return None
    return datetime.fromtimestamp(at / 1000, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"
