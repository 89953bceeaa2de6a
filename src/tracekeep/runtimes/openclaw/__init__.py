"""OpenClaw: where its databases are, and the files that earlier releases wrote."""

from pathlib import PurePath
from typing import Any, ClassVar

from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.base import (
    KEPT,
    TRACE,
    UUID,
    Claim,
    Entry,
    Runtime,
    members,
    on_first_use,
    words,
)


class OpenClaw(Runtime):
    name = "openclaw"
    home = ".openclaw"
    other_homes = (".clawdbot", ".moltbot")  # Its earlier names.
    home_variables: ClassVar = {"OPENCLAW_HOME": ".openclaw", "OPENCLAW_STATE_DIR": ""}
    folders = ("agents",)
    layout = words("""
        agents/*/agent/openclaw-agent.sqlite agents/*/sessions/*.jsonl
        agents/*/sessions/*.jsonl.reset.* agents/*/sessions/*.jsonl.deleted.*
        agents/*/sessions/cold/*.jsonl.zst
    """)
    not_history = words("""
        agents/*/agent/auth* agents/*/agent/models.json agents/*/agent/codex-home agents/*/qmd
        agents/*/sessions/sessions.json* openclaw.json* clawdbot.json* moltbot.json* workspace*
        identity devices state logs browser extensions skills sandboxes tools npm tmp completions
        exec-approvals.json update-check.json
    """)
    # Indexes that it derives from its transcripts and its workspace.
    not_history_tables = words("""
        schema_meta transcript_event_identities transcript_rewrite_watermarks
        session_transcript_index_state session_transcript_active_events session_transcript_fts_rows
        memory_index_meta memory_index_sources memory_index_chunks memory_index_state
        memory_index_chunk_recall_metadata memory_index_chunk_provenance
    """)
    login_files = (".openclaw/openclaw.json", "agent/auth-profiles.json")
    tables = on_first_use(f"{__name__}.tables:TABLES")
    rewrites_traces = True
    resume_command = ("openclaw", "tui", "--session")
    resume_name_query = "SELECT session_key FROM session_nodes WHERE current_session_id = ?1"
    reading_tools = ("read",)
    contents = "tracekeep.runtimes.pi.contents:PiContents"
    readers: ClassVar = {TRACE: f"{__name__}.reader:OpenClawReader"}

    def is_database(self, name: str) -> bool:
        return name.startswith("openclaw-") and name.endswith(".sqlite")

    def claim_line(self, line: dict[str, Any], path: PurePath) -> Claim | None:
        """Its lines are Pi's, so only their place tells them apart."""
        if path.parts[-3:-1] == ("sessions", "cold") and line.get("kind") == "header":
            return next((Claim(key) for _, key in members(line, "sessionId")), None)
        named = UUID.match(path.name)
        if not named or path.parts[-4:-1:2] != ("agents", "sessions"):
            return None
        if path.name.endswith(".trajectory.jsonl"):
            return Claim(named[0], KEPT)
        if line.get("type") not in ("session", "message") or "id" not in line:
            return None
        started_at = epoch_ms(line.get("timestamp"))
        return Claim(named[0], started_at=started_at, name=f"sessions/{path.name}")

    def entries(self, line: dict[str, Any]) -> list[Entry]:
        row = line.get("row")
        event = row.get("event_json") or row.get("event_zstd") if isinstance(row, dict) else line
        if isinstance(event, str):  # As in cold storage.
            from tracekeep.runtimes.decoding import objects_in

            return [members(each, "id") for each in objects_in(event.encode(errors="replace"))]
        return [members(event, "id")]

    def native_place(self, native_id: str, directory: str, created_at: int) -> str:
        return f"unplaced/openclaw-{native_id}.sqlite"
