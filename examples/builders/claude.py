import re

from builders.trace import Trace


class Claude(Trace):
    """Every response uses 1,110 input tokens (1,000 cached, 100 written) and 20 output tokens."""

    runtime = "claude"
    model = "claude-sonnet-4-5"

    def __init__(self, seed, cwd="/work/shop", start=None, parent=None, agent_id=None):
        super().__init__(seed, cwd, start)
        self.id = self.new_id()[::-1].replace("-", "")
        self.id = "-".join(self.id[a:b] for a, b in ((0, 8), (8, 12), (12, 16), (16, 20), (20, 32)))
        self.parent, self.leaf = parent, None
        if parent:
            self.id = agent_id or f"a{self.random.getrandbits(64):016x}"

    def folder(self):
        return f".claude/projects/{re.sub('[^A-Za-z0-9]', '-', self.cwd)}"

    def place(self):
        if self.parent:
            return f"{self.folder()}/{self.parent.id}/subagents/agent-{self.id}.jsonl"
        return f"{self.folder()}/{self.id}.jsonl"

    def note(self, kind, **fields):
        """A line that is no part of the conversation's tree."""
        session = (self.parent or self).id
        self.lines.append({"type": kind, "timestamp": self.tick(), "sessionId": session, **fields})
        return self

    def entry(self, kind, **fields):
        uuid = self.new_id()
        tree = {"parentUuid": self.leaf, "uuid": uuid, "isSidechain": bool(self.parent)}
        if self.parent:
            tree["agentId"] = self.id
        self.leaf = uuid
        return self.note(kind, **{**tree, "cwd": self.cwd, **fields})

    def user(self, content, **fields):
        return self.entry("user", message={"role": "user", "content": content}, **fields)

    def ask(self, text):
        return self.user(text, promptId=self.new_id(), promptSource="typed")

    def reply(self, *blocks, stop=None, message_id=None, tokens=None, **fields):
        """One response, a line for each block, with the output count rising."""
        message_id = message_id or f"msg_{self.random.getrandbits(96):x}"
        for position, block in enumerate(blocks, 1):
            usage = {
                "input_tokens": 10,
                "cache_read_input_tokens": 1000,
                "cache_creation_input_tokens": 100,
                "output_tokens": 20 * position // len(blocks),
                **(tokens or {}),
            }
            block = {"type": "text", "text": block} if isinstance(block, str) else block
            message = {"id": message_id, "model": self.model, "content": [block]}
            self.entry(
                "assistant", message={**message, "stop_reason": stop, "usage": usage}, **fields
            )
        return self

    def tool_use(self, name, **arguments):
        call_id = f"toolu_{self.random.getrandbits(96):x}"
        return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}

    def result(self, call, content, failed=False, **fields):
        block = {"type": "tool_result", "tool_use_id": call["id"], "content": content}
        return self.user([{**block, "is_error": failed}], **fields)

    def use(self, name, output, failed=False, notes=None, **arguments):
        call = self.tool_use(name, **arguments)
        return self.reply(call, stop="tool_use").result(call, output, failed, toolUseResult=notes)

    def run(self, command, output="", exit_code=0):
        header = f"Exit code {exit_code}\n" if exit_code else ""
        return self.use("Bash", header + output, bool(exit_code), command=command)

    def answer(self, text):
        return self.reply(text, stop="end_turn")

    def command(self, name, arguments="", local=False, **fields):
        """A slash command. One that the runtime carries out itself is `local`."""
        tags = [
            f"<command-message>{name}</command-message>",
            f"<command-name>/{name}</command-name>",
        ]
        tags = tags[::-1] if local else tags
        return self.user("\n".join([*tags, f"<command-args>{arguments}</command-args>"]), **fields)

    def compact(self, summary):
        self.entry("system", subtype="compact_boundary", parentUuid=None)
        return self.user(summary, isCompactSummary=True)

    def steer(self, text):
        attachment = {"type": "queued_command", "prompt": text, "commandMode": "prompt"}
        return self.entry("attachment", attachment=attachment)

    def interrupt(self):
        return self.user("[Request interrupted by user]", interruptedByCancel=True)

    def delegate(self, task, report, agent_id=None):
        """Return the subagent, which has been given its task."""
        child = self.later(f"{self.id} {task}", parent=self, agent_id=agent_id).user(task)
        self.use("Agent", report, notes={"agentId": child.id}, prompt=task)
        return child

    def fork(self, seed, named=False):
        """A copy of the history, which names its parent only if `named`."""
        fork = self.later(seed)
        for line in self.copied_lines():
            if "uuid" in line:
                line["sessionId"] = fork.id
                if named:
                    line["forkedFrom"] = {"sessionId": self.id, "messageUuid": line["uuid"]}
                fork.lines.append(line)
        fork.leaf = self.leaf
        return fork
