"""A seeded history of a project, in which the author of every line is known."""

import random
import re
from typing import NamedTuple

from builders import Claude, Codex

from support.workshop import Workshop

_WORDS = [
    "cart",
    "price",
    "item",
    "total",
    "user",
    "order",
    "tax",
    "rate",
    "stock",
    "code",
    "name",
    "limit",
    "page",
    "date",
    "sum",
    "key",
]
_COMMON = ("return None", "count += 1", "pass", "log.debug('done')", "result = []", "i = 0")


class Statement(NamedTuple):
    # A Session's id, or None for the person.
    author: str | None
    lines: list[str]


class Project:
    """Everyone draws on the same few words and stock lines, so that lines do repeat."""

    def __init__(self, root, seed):
        self.shop, self.random = Workshop(root), random.Random(seed)
        self.files = {}

    def truth(self, path):
        return [each.author for each in self.files[path] for _ in each.lines]

    def live(self, steps):
        """Work on a branch, rebase it, work on another, squash it, and leave some uncommitted."""
        shop = self.shop
        self.person_creates()
        self.person_creates()
        shop.commit()
        for branch, finish in (("one", self._rebase), ("two", self._squash)):
            shop.git("checkout", "-q", "-b", branch)
            self._work(steps, commits=True)
            for step in (self.format, self.rename, self.move):
                step()
                self._work(2, commits=True)
            shop.commit()
            shop.git("checkout", "-q", "main")
            shop.save(f"notes/{branch}.txt", "Meanwhile, on the main branch.\n")
            shop.commit()
            finish(branch)

    def leave_uncommitted(self, steps):
        self._work(steps, commits=False)
        self.random.choice((self.format, self.rename, self.move))()

    def _rebase(self, branch):
        self.shop.git("rebase", "-q", "main", branch)
        self.shop.git("checkout", "-q", "-B", "main")

    def _squash(self, branch):
        self.shop.git("merge", "-q", "--squash", branch)
        self.shop.commit()
        self.shop.git("branch", "-q", "-D", branch)

    def _work(self, steps, commits):
        for _ in range(steps):
            choices = (self.agent_works, self.person_edits, self.person_creates, self.decoy)
            self.random.choices(choices, (8, 6, 1, 2))[0]()
            if commits and self.random.random() < 0.5:
                self.shop.commit()

    def agent_works(self):
        shop = self.shop
        trace = shop.agent(kind=self.random.choice((Claude, Codex)))
        for _ in range(self.random.randint(1, 3)):
            chance = self.random.random()
            if chance < 0.2:
                path = self._new_path()
                self.files[path] = self._function(trace.id) + self._function(trace.id)
                shop.write(trace, path, self._text(path))
            elif chance < 0.35 and isinstance(trace, Claude):
                path = self._any_path()
                shown = (f"{n:6}\t{line}" for n, line in enumerate(shop.read(path).splitlines(), 1))
                shop.resumed(trace).use("Read", "\n".join(shown), file_path=f"{trace.cwd}/{path}")
                self._change(path, trace.id)
                shop.write(trace, path, self._text(path))
            else:
                path = self._any_path()
                shop.splice(trace, path, *self._change(path, trace.id))
        trace.answer("Done.")

    def decoy(self):
        """An agent proposes a function and is refused. The person then types the same."""
        path, function = self._any_path(), self._function(None)
        text = "\n".join(line for each in function for line in each.lines)
        trace = self.shop.agent()
        change = {"file_path": f"{trace.cwd}/{path}", "old_string": "import os", "new_string": text}
        trace.use("Edit", "String to replace not found in file.", failed=True, **change)
        self.files[path] += function
        self._save(path)
        self.shop.resumed(trace).run(f"cat {path}", self._text(path))

    def person_creates(self):
        path = self._new_path()
        header = [Statement(None, ["import os"]), Statement(None, [""])]
        self.files[path] = header + self._function(None) + self._function(None)
        self._save(path)

    def person_edits(self):
        self._change(path := self._any_path(), None)
        self._save(path)

    def format(self):
        """Other quotes and indents, and long calls wrapped with a comma at the end."""
        for path, statements in self.files.items():
            self.files[path] = [each._replace(lines=_formatted(each.lines)) for each in statements]
            self._save(path)

    def rename(self):
        old, new = self._any_path(), self._new_path()
        self.files[new] = self.files.pop(old)
        (self.shop.root / old).unlink()
        self._save(new)

    def move(self):
        source = self.random.choice([path for path in self.files if len(self._starts(path)) > 2])
        starts = self._starts(source)
        at = self.random.randrange(len(starts) - 1)
        function = self.files[source][starts[at] : starts[at + 1]]
        del self.files[source][starts[at] : starts[at + 1]]
        self.files[target := self._any_path()] += function
        self._save(source)
        self._save(target)

    def _change(self, path, author):
        """Return the lines that go, and those that come."""
        statements = self.files[path]
        if self.random.random() < 0.4:
            start = end = self.random.choice(self._starts(path))
            new = self._function(author)
        else:
            inner = [n for n, each in enumerate(statements) if each.lines[0].startswith(" ")]
            start = self.random.choice(inner)
            end = start + self.random.randint(0, 1)
            new = [self._statement(author, 0), self._statement(author)][: self.random.randint(1, 2)]
        first, last = (sum(len(each.lines) for each in statements[:n]) for n in (start, end))
        statements[start:end] = new
        return first, last, [line for each in new for line in each.lines]

    def _starts(self, path):
        """Of each function, and the end of the last."""
        statements = self.files[path]
        found = [n for n, each in enumerate(statements) if each.lines[0].startswith("def ")]
        return [*found, len(statements)]

    def _function(self, author):
        head = Statement(author, [f"def {self._name()}_{self._word()}({self._word()}):"])
        body = [self._statement(author, 0.3 * bool(n)) for n in range(self.random.randint(2, 7))]
        return [head, *body, Statement(author, [""])]

    def _statement(self, author, common=0.3):
        name, word = self._name, self._word
        forms = (
            f"{word()} = {name()}({name()}, '{word()}', {name()}, {self.random.randrange(99)})",
            f"{name()} = {name()}['{word()}']",
            f"check({name()}, {word()})",
            f"# Keep the {word()} of each {word()} below its {word()}.",
        )
        line = self.random.choice(_COMMON if self.random.random() < common else forms)
        return Statement(author, [f"  {line}"])

    def _word(self):
        return self.random.choice(_WORDS)

    def _name(self):
        return f"{self._word()}_{self._word()}"

    def _new_path(self):
        return f"{self.random.choice(('src', 'lib'))}/{self._name()}_{len(self.shop.traces)}.py"

    def _any_path(self):
        return self.random.choice([path for path in self.files if len(self._starts(path)) > 1])

    def _text(self, path):
        return "".join(f"{line}\n" for each in self.files[path] for line in each.lines)

    def _save(self, path):
        self.shop.save(path, self._text(path))


def _formatted(lines):
    if len(lines) > 1:
        return lines
    line = re.sub("^ +", "    ", lines[0].replace("'", '"'))
    if len(line) < 50 or not line.endswith(")"):
        return [line]
    head, _, arguments = line[:-1].partition("(")
    return [f"{head}(", *(f"        {each}," for each in arguments.split(", ")), "    )"]
