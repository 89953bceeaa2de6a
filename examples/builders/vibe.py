import json
import uuid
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


def _indented(value):
    return json.dumps(value, indent=2, ensure_ascii=False).encode()
