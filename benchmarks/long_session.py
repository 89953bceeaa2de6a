"""One Claude Code Session of any size, with text from the public corpus."""

import json
import sys
from itertools import cycle
from pathlib import Path

import peers

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))

from builders import Claude


def real_outputs():
    for path in sorted((peers.PUBLIC / ".claude").rglob("*.jsonl")):
        for line in path.read_bytes().splitlines():
            if b'"tool_result"' in line and line.count(b'"parentUuid"') == 1:
                content = json.loads(line).get("message", {}).get("content", [""])[0]
                if isinstance(content, dict) and isinstance(content.get("content"), str):
                    yield content["content"]


class LongSession:
    def __init__(self, home, size):
        self.trace, self.outputs = Claude("long", "/work/long"), cycle(real_outputs())
        self.path = self.trace.write(home)
        while self.path.stat().st_size < size:
            self.add_turn()

    def add_turn(self):
        self.trace.ask(f"Carry on from {self.trace.leaf}.")
        for number in range(10):
            self.trace.run(f"git show HEAD~{number} | head -200", next(self.outputs))
        with self.path.open("ab") as file:
            file.write(self.trace.answer("Done.").data())
        self.trace.lines.clear()
