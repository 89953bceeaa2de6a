import json
from pathlib import Path

from builders.trace import Trace
from tracekeep.runtimes.base import APP_DATA


def write_workspace(folder, cwd):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "workspace.json").write_text(json.dumps({"folder": f"file://{cwd}"}))


class CopilotChat(Trace):
    """A log of changes. Every response uses 1,110 input tokens and 20 output tokens."""

    runtime = "copilot-chat"
    model = "claude-sonnet-4-5"

    def __init__(self, seed, cwd="/work/shop", start=None):
        super().__init__(seed, cwd, start)
        head = {"version": 3, "creationDate": self.tick(), "responderUsername": "GitHub Copilot"}
        self.lines.append({"kind": 0, "v": {**head, "sessionId": self.id, "requests": []}})
        self.count = 0

    def place(self):
        return f"{APP_DATA}/Code/User/workspaceStorage/0123abcd/chatSessions/{self.id}.jsonl"

    def tick(self):
        super().tick()
        return int(self.now.timestamp() * 1000)

    def change(self, kind, name, value):
        self.lines.append({"kind": kind, "k": ["requests", self.count - 1, name], "v": value})
        return self

    def ask(self, text):
        request = {"requestId": f"request_{self.new_id()}", "timestamp": self.tick()}
        request |= {"modelId": f"copilot/{self.model}", "message": {"text": text}, "response": []}
        self.lines.append({"kind": 2, "k": ["requests"], "v": [request]})
        self.count, self.rounds, self.results = self.count + 1, [], {}
        return self

    def use(self, name, arguments, result, **shown):
        call = {"id": self.new_id(), "name": name, "arguments": json.dumps(arguments)}
        self.rounds.append({"response": "", "toolCalls": [call]})
        self.results[call["id"]] = {"content": [{"value": result}]}
        part = {"kind": "toolInvocationSerialized", "toolId": name, "toolCallId": self.new_id()}
        return self.change(2, "response", [{**part, **shown}])

    def run(self, command, output="", exit_code=0):
        terminal = {"kind": "terminal", "commandLine": {"original": command}}
        terminal["terminalCommandState"] = {"exitCode": exit_code}
        return self.use("run_in_terminal", {"command": command}, output, toolSpecificData=terminal)

    def answer(self, text):
        self.rounds.append({"response": text, "toolCalls": []})
        self.change(2, "response", [{"value": text}])
        metadata = {"toolCallRounds": self.rounds, "toolCallResults": self.results}
        self.change(1, "result", {"metadata": metadata})
        calls = len(self.rounds)
        total = {"model": self.model, "inputTokens": 1110 * calls, "outputTokens": 20 * calls}
        self.change(1, "modelTotals", [{**total, "cachedTokens": 1000 * calls}])
        return self.change(1, "modelState", {"value": 1, "completedAt": self.tick()})

    def take_back(self, requests=1):
        self.count -= requests
        self.lines.append({"kind": 2, "k": ["requests"], "i": self.count})
        return self

    def write(self, home):
        write_workspace((Path(home) / self.place()).parents[1], self.cwd)
        return super().write(home)
