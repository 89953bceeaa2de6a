import copy
import json

from builders.trace import Trace


class Codex(Trace):
    """Every response uses 1,110 input tokens (1,000 cached) and 20 output tokens (5 reasoning)."""

    runtime = "codex"
    model = "gpt-5-codex"

    def __init__(self, seed, cwd="/work/shop", start=None, **header):
        super().__init__(seed, cwd, start)
        self.turn_id, self.responses = None, 0
        self.add("session_meta", id=self.id, timestamp=self.tick(), cwd=cwd, **header)

    def place(self):
        return f".codex/sessions/{self.started:%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S}-{self.id}.jsonl"

    def add(self, kind, /, **payload):
        self.lines.append({"timestamp": self.tick(), "type": kind, "payload": payload})
        return self

    def event(self, kind, /, **fields):
        return self.add("event_msg", type=kind, **fields)

    def item(self, kind, /, **fields):
        return self.add("response_item", type=kind, **fields)

    def message(self, role, text, **fields):
        return self.item(
            "message", role=role, content=[{"type": "input_text", "text": text}], **fields
        )

    def start(self):
        self.turn_id = self.new_id()
        self.event("task_started", turn_id=self.turn_id, model_context_window=258400)
        return self.add("turn_context", turn_id=self.turn_id, model=self.model, effort="high")

    def steer(self, text):
        return self.message("user", text).event("user_message", message=text)

    def ask(self, text):
        return self.start().steer(text)

    @staticmethod
    def tokens(responses=1):
        return {
            "input_tokens": 1110 * responses,
            "cached_input_tokens": 1000 * responses,
            "output_tokens": 20 * responses,
            "reasoning_output_tokens": 5 * responses,
        }

    def count(self, new=True):
        self.responses += new
        info = {"total_token_usage": self.tokens(self.responses), "last_token_usage": self.tokens()}
        return self.event("token_count", info=info)

    def call(self, name, **arguments):
        call_id = f"call_{self.random.getrandbits(96):x}"
        self.item("function_call", name=name, arguments=json.dumps(arguments), call_id=call_id)
        self.count()
        return call_id

    def run(self, command, output="", exit_code=0):
        call_id = self.call("exec_command", cmd=command, workdir=self.cwd)
        header = f"Chunk ID: 1a\nWall time: 0.25 seconds\nProcess exited with code {exit_code}"
        return self.item(
            "function_call_output", call_id=call_id, output=f"{header}\nOutput:\n{output}"
        )

    def say(self, text, **fields):
        return self.event("agent_message", message=text, **fields).message(
            "assistant", text, **fields
        )

    def answer(self, text):
        self.say(text, phase="final_answer").count()
        return self.event("task_complete", turn_id=self.turn_id, last_agent_message=text)

    def interrupt(self):
        return self.event("turn_aborted", turn_id=self.turn_id, reason="interrupted")

    def fork(self, seed):
        """A fork of the older kind, which replays its parent's lines with new times."""
        fork = self.later(seed, forked_from_id=self.id)
        fork.lines += [{**line, "timestamp": fork.tick()} for line in self.copied_lines()]
        fork.responses = self.responses
        return fork

    def subagent(self, seed, inherits=False):
        """A subagent of the older kind, which may replay its parent's lines."""
        source = {"subagent": {"thread_spawn": {"parent_thread_id": self.id}}}
        child = self.fork(seed) if inherits else self.later(seed)
        child.lines[0]["payload"]["source"] = source
        return child

    def migrated(self, without=range(0)):
        """As `codex migrate-rollouts` leaves it, less the lines that Codex would drop."""
        new = copy.deepcopy(self)
        head, *rest = (line for n, line in enumerate(new.lines) if n not in without)
        new.lines, turn = [head], None
        for number, line in enumerate(rest):
            event = line["payload"] if line["type"] == "event_msg" else {}
            kind = event.get("type")
            if kind == "task_started":
                turn = event["turn_id"]
            elif kind == "user_message" and (turn or "rollout-").startswith("rollout-"):
                bounds = [("task_complete", turn), ("task_started", f"rollout-{number}")]
                new.lines += [
                    {**line, "payload": {"type": k, "turn_id": t}} for k, t in bounds if t
                ]
                turn = bounds[1][1]
            if kind in ("user_message", "agent_message"):
                item = {
                    "type": kind.title().replace("_", ""),
                    "id": f"item-{number}",
                    "content": [{"type": "text", "text": event["message"]}],
                    "phase": event.get("phase"),
                }
                names = {"thread_id": self.id, "turn_id": turn}
                line["payload"] = {"type": "item_completed", **names, "item": item}
            if line["type"] != "session_meta" and kind != "thread_rolled_back":
                new.lines.append(line)
        head["payload"]["history_mode"] = "paginated"
        if "source" in head["payload"]:
            head["payload"]["subagent_history_start_ordinal"] = len(new.lines)
        new.lines = [
            {"timestamp": line["timestamp"], "ordinal": ordinal, **line}
            for ordinal, line in enumerate(new.lines)
        ]
        return new
