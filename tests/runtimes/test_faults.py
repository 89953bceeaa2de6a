"""A fault in a runtime's code is reported as that, with its cause. Each is made in the example."""

import json
import sys
from pathlib import Path

import pytest
from builders import Claude, Pi
from support.queries import column, timeline

from tracekeep.index.lines import READER_FAULT
from tracekeep.runtimes import registry

EXAMPLE = Path(__file__).parents[2] / "examples" / "runtime_plugin" / "tracekeep_parrot.py"
ASKING = 'timeline.ask(line.text, "parrot.user")'
READING = "    def read(self"
SECRET = "hunter2"


@pytest.fixture
def parrot(tmp_path, monkeypatch):
    """Install the example with some code replaced, and return the place of that."""
    site = tmp_path / "site"
    (site / "parrot-1.dist-info").mkdir(parents=True)
    (site / "parrot-1.dist-info" / "METADATA").write_text("Name: parrot\n")
    points = "[tracekeep.runtimes]\nparrot = tracekeep_parrot:Parrot\n"
    (site / "parrot-1.dist-info" / "entry_points.txt").write_text(points)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def unload():
        sys.modules.pop(EXAMPLE.stem, None)
        registry._installed.cache_clear()

    def install(old, new):
        before, found, after = EXAMPLE.read_text().partition(old)
        assert found
        (site / EXAMPLE.name).write_text(before + new + after)
        monkeypatch.syspath_prepend(site)
        unload()
        return f"({EXAMPLE.name}:{len(f'{before}.'.splitlines())})"

    yield install
    unload()


@pytest.fixture
def chat(home):
    path = home / ".parrot" / "chats" / "a.jsonl"
    path.parent.mkdir(parents=True)
    said = [("user", SECRET), ("bird", "A cracker")]
    lines = [{"parrot": "polly", "from": who, "text": text} for who, text in said]
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return path


def oddities(history):
    history.sync()
    return [(each.status, each.kind, each.line) for each in history.status().odd_records]


@pytest.mark.parametrize(
    ("typo", "what"),
    [
        ("line.txet", "AttributeError: 'Line' object has no attribute 'txet'"),
        ("timeline.loop.modle = 1", "AttributeError: 'Loop' object has no attribute 'modle'"),
        ("lien.text", "NameError: name 'lien' is not defined"),
        ("{}['txet']", "KeyError: 'txet'"),
        ("import jsno", "ModuleNotFoundError: No module named 'jsno'"),
        ("line.text()", "TypeError: 'str' object is not callable"),
        ("1 + line.text", "TypeError: unsupported operand type(s) for +: 'int' and 'str'"),
        (
            "timeline.ask(line.text)",
            "TypeError: Timeline.ask() missing 1 required positional argument: 'rule'",
        ),
        (
            "timeline.end_loop(None, how=1)",
            "TypeError: Timeline.end_loop() got an unexpected keyword argument 'how'",
        ),
        # It is raised in tracekeep's code or in Python's, and the place is still the plug-in's.
        ("timeline.leave_loop(); timeline.say('', '', True)", "AssertionError"),
        ("import json; json.loads(line.text)", "JSONDecodeError"),
        ("(loop := lambda: loop())()", "RecursionError"),
        # These messages would quote the trace.
        ("{}[line.text]", "KeyError"),
        ("int(line.text)", "ValueError"),
        ("getattr(line, line.text)", "AttributeError"),
        ("timeline.end_loop(**{line.text: 1})", "TypeError"),
        ("raise TypeError(line.text)", "TypeError"),
        ("raise OSError(line.text)", "OSError"),
    ],
)
def test_a_typo_in_a_reader_is_its_fault_and_costs_one_line(typo, what, parrot, chat, history, cli):
    place = parrot(ASKING, typo)
    assert oddities(history) == [(READER_FAULT, f"{what} {place}", 1)]
    assert timeline(history) == [("agent.final_answer", "A cracker")]
    assert place in cli("status", "--json").stdout


def test_a_part_of_another_shape_is_no_fault(parrot, chat, history):
    parrot(ASKING, "import msgspec; msgspec.convert(line.text, int)")
    assert oddities(history) == [("partial", None, 1)]


def test_damage_in_a_line_does_not_hide_a_fault(parrot, chat, history):
    place = parrot(ASKING, "int(line.text)")
    first, second = chat.read_bytes().splitlines()
    chat.write_bytes(b'{"from": "cat"}' + first + b"\n" + second + b"\n")
    assert oddities(history) == [(READER_FAULT, f"ValueError {place}", 1)]


@pytest.mark.parametrize(
    ("method", "line"),
    [
        ("begin_source(self, name, kind): 1 / 0", 1),
        ("finish(self): yield lambda: 1 / 0", 2),
        ("finish(self): yield 1 / 0", 2),
    ],
)
def test_a_typo_around_the_lines_is_a_fault_too(method, line, parrot, chat, history):
    place = parrot(READING, f"    def {method}\n{READING}")
    chat.write_text(chat.read_text().replace('"text"', '"timestamp": 1, "text"'))  # Both partial.
    assert (READER_FAULT, f"ZeroDivisionError {place}", line) in oddities(history)
    assert len(timeline(history)) == 2


def test_a_fault_of_our_own_names_its_module(history, home, monkeypatch):
    monkeypatch.delattr("tracekeep.runtimes.claude.replies.TOOLS")
    Claude(1).turn("One", "1", "ls").write(home)
    ((status, cause, _),) = oddities(history)
    assert status == READER_FAULT
    assert cause.startswith("NameError: name 'TOOLS' is not defined (claude/replies.py:")


def test_a_lack_of_memory_is_no_fault_of_the_reader(parrot, chat, history):
    parrot(ASKING, "raise MemoryError")
    (failure,) = history.sync().failed
    assert "MemoryError" in failure.problem and history.status().odd_records == []


def test_a_typo_in_a_claim_costs_only_that_runtimes_files_until_mended(parrot, chat, history, home):
    place = parrot('line.get("parrot")', 'line.gte("parrot")')
    Pi(1).turn("One", "1").write(home)
    (failure,) = history.sync().failed
    assert failure.path == str(chat)
    assert failure.problem.endswith(
        f"the runtime parrot: AttributeError: 'dict' object has no attribute 'gte' {place}"
    )
    assert column(history, "SELECT runtime FROM sessions") == ["pi"]
    parrot(ASKING, ASKING)
    assert history.sync().failed == []
    assert column(history, "SELECT runtime FROM sessions ORDER BY 1") == ["parrot", "pi"]


def test_a_typo_in_another_method_is_an_error_with_its_cause(parrot, chat, cli, tmp_path):
    place = parrot('{native_id}.jsonl"', '{nativeid}.jsonl"')
    cli("sync", chat.rename(tmp_path / "elsewhere.jsonl"))
    said = cli("restore", "--all", "--to", tmp_path / "out", code=1).stderr
    assert f"the runtime parrot: NameError: name 'nativeid' is not defined {place}" in said


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("import Reader", "import Raeder", "cannot import name 'Raeder'"),
        ('name = "parrot"', 'nmae = "parrot"', "does not set name"),
        ("Parrot(Runtime)", "Parrot", "not a subclass of Runtime"),
    ],
)
def test_a_runtime_that_cannot_be_loaded_stops_no_other(old, new, cause, parrot, history, home):
    parrot(old, new)
    Pi(1).turn("One", "1").write(home)
    (failure,) = history.sync().failed
    assert (failure.path, cause in failure.problem, len(timeline(history))) == ("parrot", True, 2)


def test_a_readers_fault_fails_the_sync_and_marks_the_answers(parrot, chat, history, cli):
    place = parrot(ASKING, "line.txet")
    said = cli("sync", code=1).stderr
    assert f"{chat}: a fault in the reader of parrot" in said and place in said
    assert "not fully understood" not in said
    assert "Answers lack some of 1 file" in cli("sessions").stderr
    parrot(ASKING, ASKING)
    cli("rebuild")
    assert (len(timeline(history)), history.status().failed) == (2, [])
