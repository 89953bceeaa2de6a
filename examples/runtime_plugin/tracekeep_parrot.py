"""Adds a made-up runtime. Its lines are `{"parrot": ID, "timestamp", "from", "text"}`."""

from msgspec import Struct, field

from tracekeep.runtimes.base import Claim, Runtime
from tracekeep.runtimes.reader import Reader


class Line(Struct):
    timestamp: str | None = None
    speaker: str = field(default="", name="from")
    text: str = ""


class ParrotReader(Reader):
    line_type = Line

    def read(self, line, side_files):
        timeline = self.timeline
        timeline.identify("parrot.id")
        timeline.own_line(timeline.at)
        if line.speaker == "user":
            timeline.open_loop("parrot.user")
            timeline.ask(line.text, "parrot.user")
        elif line.speaker == "bird":
            timeline.keep_running("parrot.reply")
            timeline.say(line.text, "parrot.reply", final=True)
            timeline.end_loop("completed")
        else:
            return line.speaker  # `status` counts the kinds that a reader does not know.
        return None


class Parrot(Runtime):
    name = "parrot"
    home = ".parrot"
    folders = ("chats",)

    def claim_line(self, line, path):
        key = line.get("parrot")
        return Claim(key) if isinstance(key, str) else None

    def reader(self):
        return ParrotReader

    def native_place(self, native_id, directory, created_at):
        return f"chats/{native_id}.jsonl"
