import copy
import json
import random
import uuid
import zlib
from datetime import UTC, datetime, timedelta
from pathlib import Path

START = datetime(2026, 3, 2, 9, 0, tzinfo=UTC)


class Trace:
    """Lines of one Session. A `seed` fixes the ids, and each line is a second after the last."""

    # What the runtime does not give, so that the tests of all runtimes do not look for it:
    # "tokens", "failures", a working "folder", a "home" of its own, a whole "history", or
    # "lines" or rows that can be damaged one by one.
    lacks = ()

    def __init__(self, seed, cwd="/work/shop", start=None):
        self.random = random.Random(f"{type(self).__name__} {seed}")
        self.now = start or START + timedelta(minutes=zlib.crc32(str(seed).encode()) % 600)
        self.started = self.now
        self.cwd = cwd
        self.id = self.new_id()
        self.lines = []

    def new_id(self):
        """A UUID of version 7, which begins with the time."""
        bits = int(self.now.timestamp() * 1000) << 80 | self.random.getrandbits(80)
        return str(uuid.UUID(int=bits & ~(0xF << 76) | 7 << 76))

    def tick(self):
        self.now += timedelta(seconds=1)
        return self.now.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def tick_ms(self):
        self.tick()
        return int(self.now.timestamp() * 1000)

    def later(self, seed, **options):
        """A new Session that starts a minute after this one's last line."""
        return type(self)(seed, self.cwd, self.now + timedelta(minutes=1), **options)

    def copied_lines(self):
        return copy.deepcopy(self.lines)

    def turn(self, request, answer, command=None, output="", exit_code=0):
        self.ask(request)
        if command:
            self.run(command, output, exit_code)
        return self.answer(answer)

    def data(self):
        lines = (json.dumps(line, ensure_ascii=False, separators=(",", ":")) for line in self.lines)
        return "".join(f"{line}\n" for line in lines).encode()

    def write(self, home):
        path = Path(home) / self.place()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.data())
        return path
