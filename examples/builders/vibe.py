import json
import uuid
from hashlib import sha256
from pathlib import Path

from builders.trace import Trace


class Vibe(Trace):
    runtime = "vibe"

    def __init__(self, seed, cwd="/work/shop", start=None, parent=None):
        super().__init__(seed, cwd, start)
        self.whole_id = str(uuid.UUID(int=self.random.getrandbits(128)))
        self.id = self.whole_id[:8]
        above = f"{parent.folder}/agents/explore" if parent else ".vibe/logs/session/session"
        self.folder = f"{above}_{self.now:%Y%m%d_%H%M%S}_{self.id}"
        self.stats = {"steps": 0, "session_prompt_tokens": 0, "session_completion_tokens": 0}
        model = {"name": "devstral-medium-latest", "provider": "mistral", "alias": "devstral"}
        self.config = {"active_model": "devstral", "models": [model]}
        self.about = {"parent_session_id": None, "git_branch": "main"}

    def place(self):
        return f"{self.folder}/messages.jsonl"

    def message(self, role, **fields):
        self.tick()
        named = {} if role == "tool" else {"message_id": self.new_id()}
        self.lines.append({"role": role, "injected": False} | fields | named)
        return self

    def ask(self, text):
        self.stats["steps"] += 1
        return self.message("user", content=text)

    def respond(self, **fields):
        self.stats["steps"] += 1
        self.stats["session_prompt_tokens"] += 1110
        self.stats["session_completion_tokens"] += 20
        self.stats |= {"last_turn_prompt_tokens": 1110, "last_turn_completion_tokens": 20}
        return self.message("assistant", **fields)

    def tool(self, name, arguments, output=""):
        call = {"id": self.new_id(), "function": {"name": name, "arguments": json.dumps(arguments)}}
        self.respond(tool_calls=[call])
        return self.message("tool", content=output, name=name, tool_call_id=call["id"])

    def run(self, command, output="", exit_code=0):
        text = f"command: {command}\nstdout: {output}\nstderr: \nreturncode: 0"
        if exit_code:
            failure = f"Command failed: {command!r}\nReturn code: {exit_code}\nStdout: {output}"
            text = f"<tool_error>bash failed: {failure}</tool_error>"
        return self.tool("bash", {"command": command}, text)

    def answer(self, text):
        return self.respond(content=text)

    def fork(self, seed):
        fork = self.later(seed)
        fork.lines, fork.about["parent_session_id"] = self.copied_lines(), self.whole_id
        return fork

    def metadata(self):
        times = {"start_time": self.started.isoformat(), "end_time": self.now.isoformat()}
        rest = {"environment": {"working_directory": self.cwd}, "stats": self.stats}
        return {"session_id": self.whole_id} | times | self.about | rest | {"config": self.config}

    def write(self, home):
        path = super().write(home)
        path.with_name("meta.json").write_bytes(_indented(self.metadata()))
        return path

    def write_older(self, home):
        """As Vibe 1 did."""
        path = Path(home) / f"{self.folder}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_indented({"metadata": self.metadata(), "messages": self.lines}))
        return path


class Vibe3(Trace):
    """The store of Vibe 3: a new snapshot at each write, whose history is in chunks."""

    runtime = "vibe"
    kind, parent, turn_id, status, responses = "root", None, None, "in_progress", 0

    def place(self):
        return f".vibe/logs/session/unified/{self.id}/CURRENT"

    def entry(self, kind, **fields):
        named = {"type": kind, "id": self.new_id(), "turnId": self.turn_id}
        self.lines.append(named | {"createdAt": self.tick_ms()} | fields)
        return self

    def message(self, role, text, **fields):
        return self.entry("message", role=role, content=[{"type": "text", "text": text}], **fields)

    def ask(self, text):
        self.turn_id, self.status = f"turn-{self.new_id()}", "in_progress"
        return self.message("user", text)

    def use(self, tool, arguments, result, status="completed", **detail):
        self.responses += 1
        state = {"status": status, "output": {"structured_content": result}}
        detail |= {"toolName": tool, "input": arguments}
        return self.entry("effect", detail=detail, state=state)

    def run(self, command, output="", exit_code=0):
        result = {"returncode": exit_code, "stdout": output, "stderr": ""}
        return self.use("file_system.bash", {"command": command}, result)

    def answer(self, text):
        self.responses, self.status = self.responses + 1, "completed"
        return self.message("assistant", text, outcome={"type": "committed"})

    def fork(self, seed):
        fork = self.later(seed)
        fork.kind, fork.parent = "fork", self.id
        for at, line in enumerate(self.copied_lines()):
            if line["type"] == "message":
                fork.lines.append(line | {"id": f"imported-{at}", "turnId": None})
        return fork

    def write(self, home):
        """Return the path of the chunk."""
        current, generation = Path(home) / self.place(), f"{len(self.lines):016}"
        digest = sha256(json.dumps(self.lines).encode()).hexdigest()
        tokens = {"inputTokens": 1110 * self.responses, "outputTokens": 20 * self.responses}
        session = {"createdAt": int(self.started.timestamp() * 1000), "tokenUsage": tokens}
        turn = {"id": self.turn_id, "status": self.status}
        files = {
            f"chunks/{digest}.json": self.lines,
            f"generations/{generation}/manifest.json": {"projection_state": {"chunks": [digest]}},
            f"generations/{generation}/projection-state.json": {
                "snapshot": {"session": session, "latestTurn": turn}
            },
            f"generations/{generation}/runtime-state.json": {
                "identity": {"kind": self.kind, "parent_session_id": self.parent},
                "session_metadata": {"cwd": self.cwd},
            },
            "meta.json": {"config": {"model_name": "devstral-medium-latest"}},
            "CURRENT": {"generation": generation, "session_id": self.id},
        }
        for name, value in files.items():
            (path := current.parent / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{json.dumps(value)}\n")
        return current.parent / f"chunks/{digest}.json"


def _indented(value):
    return json.dumps(value, indent=2, ensure_ascii=False).encode()
