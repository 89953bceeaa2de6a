"""A real git repository in which scripted agents and a person work, on one clock."""

import os
import subprocess
from datetime import timedelta

from builders import Claude, Codex
from builders.trace import START


class Workshop:
    def __init__(self, root):
        self.root, self.now, self.traces = root, START, []
        root.mkdir(parents=True)
        self.git("init", "-q", "-b", "main")

    def tick(self):
        self.now = max([self.now, *(trace.now for trace in self.traces)]) + timedelta(seconds=5)
        return self.now

    def git(self, *arguments):
        environment = {name: value for name, value in os.environ.items() if name[:4] != "GIT_"}
        environment |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_EDITOR": "true"}
        for who in ("AUTHOR", "COMMITTER"):
            facts = {"NAME": "Test", "EMAIL": "test@example.com", "DATE": self.tick().isoformat()}
            environment |= {f"GIT_{who}_{name}": value for name, value in facts.items()}
        done = subprocess.run(
            ["git", *map(str, arguments)], cwd=self.root, env=environment, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.decode().strip()

    def commit(self, subject="Go on", *options):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", subject, *options)
        return self.git("rev-parse", "HEAD")

    def read(self, path):
        return (self.root / path).read_bytes().decode()

    def save(self, path, text):
        """What a person's editor does."""
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(text.encode())
        return self.root / path

    def agent(self, request="Do the work", kind=Claude, cwd=None, **options):
        trace = kind(
            f"{self.root.name} {len(self.traces)}",
            cwd or self.root.as_posix(),
            self.tick(),
            **options,
        )
        self.traces.append(trace)
        return trace.ask(request)

    def resumed(self, trace):
        trace.now = self.tick()
        return trace

    def write(self, trace, path, text):
        self.save(path, text)
        if isinstance(trace, Codex):
            return self._patch(
                trace, f"*** Add File: {path}", *(f"+{n}" for n in text.splitlines())
            )
        return self.resumed(trace).use(
            "Write", "Done", file_path=f"{trace.cwd}/{path}", content=text
        )

    def replace(self, trace, path, old, new):
        """With Claude Code, whose edits may begin and end inside a line."""
        self.save(path, self.read(path).replace(old, new, 1))
        change = {"file_path": f"{trace.cwd}/{path}", "old_string": old, "new_string": new}
        return self.resumed(trace).use("Edit", "Done", **change)

    def splice(self, trace, path, start, end, new):
        """Replace lines, naming two others on each side."""
        lines = self.read(path).splitlines()
        above, old, below = lines[max(start - 2, 0) : start], lines[start:end], lines[end : end + 2]
        self.save(path, "".join(f"{line}\n" for line in (*lines[:start], *new, *lines[end:])))
        if isinstance(trace, Codex):
            signed = zip(" -+ ", (above, old, new, below), strict=True)
            hunk = [sign + line for sign, part in signed for line in part]
            return self._patch(trace, f"*** Update File: {path}", "@@", *hunk)
        before, after = ("\n".join([*above, *middle, *below, ""]) for middle in (old, new))
        change = {"file_path": f"{trace.cwd}/{path}", "old_string": before, "new_string": after}
        return self.resumed(trace).use("Edit", "Done", **change)

    def _patch(self, trace, *lines):
        patch, call_id = "\n".join(["*** Begin Patch", *lines, "*** End Patch"]), trace.new_id()
        self.resumed(trace).item(
            "custom_tool_call", name="apply_patch", input=patch, call_id=call_id
        )
        output = (
            "Exit code: 0\nWall time: 0 seconds\nOutput:\nSuccess. Updated the following files:"
        )
        return trace.count().item("custom_tool_call_output", call_id=call_id, output=output)


def authors(blame):
    """For each line, its Session or None."""
    return [run.session for run in blame.runs for _ in range(run.lines)]


TAX = (
    "def tax_for(order):\n    rate = RATES[order.country]\n    return round(order.net * rate, 2)\n"
)
STOCK = "def in_stock(item):\n    shelf = warehouse.find(item.code)\n    return shelf.count > item.held\n"
