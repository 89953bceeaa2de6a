"""Damaged traces of every runtime, through `sync`. `FUZZ_ROUNDS=100` searches for longer."""

import json
import os
from copy import deepcopy
from functools import cache
from hashlib import sha256
from pathlib import Path
from random import Random

import pytest
import zstandard
from builders import (
    Antigravity,
    Claude,
    ClaudeStream,
    Codex,
    CodexExec,
    Copilot,
    Cursor,
    Gemini,
    OpenCode,
    OpenCode2,
    Pi,
)
from ledger.test_records import MINIMAL, minimal
from support.corpora import PUBLIC, RECORDED, made_up_and_real
from support.invariants import check_invariants
from support.queries import column, contents, timeline

from tracekeep import History
from tracekeep.index.lines import PARTIAL, READER_FAULT, Feeder, finish, read_line
from tracekeep.runtimes.ledger_reader import CycleReader
from tracekeep.runtimes.registry import runtimes
from tracekeep.runtimes.timeline import Timeline

ROUNDS = range(int(os.environ.get("FUZZ_ROUNDS", "1")))
OF_LINES = [Antigravity, Claude, ClaudeStream, Codex, CodexExec, Copilot, Cursor, Gemini, Pi]
REAL = {
    Antigravity: ".gemini/antigravity-cli/**/*.jsonl",
    Claude: ".claude/**/*.jsonl",
    Codex: ".codex/sessions/**/*.jsonl",
    Copilot: ".copilot/**/*.jsonl",
    Cursor: ".cursor/**/*.jsonl",
    Gemini: ".gemini/tmp/**/*.jsonl",
    OpenCode: "opencode-export/**/*.json",
    Pi: ".pi/**/*.jsonl",
}
ODD = [
    None,
    True,
    False,
    0,
    -1,
    1.5,
    2**31,
    2**63,
    2**70,
    1e308,
    float("nan"),
    "",
    " ",
    "7",
    "\0",
    "\ud800",
    "x" * 3000,
    "<system-reminder>",
    [],
    [None],
    [[1]],
    {},
    {"text": 1},
    {"type": []},
    float("inf"),
    10**400,
    "9" * 400,
    '{"a": "\\ud800"}',
    ["x"],
    [{}],
    [{"type": {}, "text": []}],
]
JUNK = [b"\0\0", b"\xff\xfe", b"\r", b"\xef\xbb\xbf", b'{"', b'"', b"\\", b"}", b"[" * 3000]


def built(builder, seed):
    trace = builder(seed).turn("One", "1", "ls | wc", "3").turn("Two", "2", "make", "no", 2)
    if hasattr(trace, "steer"):
        trace.ask("Three").run("x").steer("Also")
    if hasattr(trace, "interrupt"):
        trace.interrupt()
    return trace.shut_down() if builder is Copilot else trace


@cache
def real_files(builder):
    homes = [PUBLIC, *RECORDED.glob("*/*/home")]
    paths = [path for home in homes for path in home.glob(REAL.get(builder, "none"))]
    return sorted(path for path in paths if path.stat().st_size < 300_000)


def objects_in(path):
    data = path.read_bytes()
    if path.suffix == ".json":
        return json.loads(data)["messages"]
    decode = json.JSONDecoder().raw_decode
    return [decode(line.decode())[0] for line in data.splitlines() if line.startswith(b"{")]


def slots(value):
    """Each (container, key) in the value."""
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield value, key
        yield from slots(value[key])


def mutated(lines, random):
    """Members are dropped, retyped or given a value from elsewhere; lines move, go and recur."""
    lines = json.loads(json.dumps(lines))
    everything = [slot for line in lines for slot in slots(line)]
    by_name = {}
    for holder, key in everything:
        by_name.setdefault(key, []).append(json.dumps(holder[key]))
    rate = random.choice([0.01, 0.03, 0.1])
    for holder, key in everything:
        if random.random() < rate:
            way = random.random()
            if way < 0.2 and isinstance(holder, dict):
                del holder[key]
            else:
                alike = json.loads(random.choice(by_name[key]))
                holder[key] = alike if way < 0.6 else random.choice(ODD)
    for _ in range(random.randrange(len(lines) // 4 + 1)):
        line = lines.pop(random.randrange(len(lines)))
        for _ in range(random.randrange(3)):
            lines.insert(random.randint(0, len(lines)), line)
    return lines


def torn(line, random):
    at = random.randint(0, len(line))
    return random.choice(
        [line[:at], line[at:], line[:at] + random.choice(JUNK) + line[at:], line * 2]
    )


def damaged_trace(builder, seed, random, real=False):
    """A Session with a sound start, a damaged middle, and a sound last turn."""
    trace = built(builder, seed)
    start = 0 if builder is OpenCode else 1
    if real and real_files(builder):
        trace.lines[start:] = objects_in(random.choice(real_files(builder)))[start:][:150]
        for holder, key in [slot for line in trace.lines[start:] for slot in slots(line)]:
            if key == "sessionId":  # Else the file would hold two Sessions, and be reported.
                holder[key] = trace.id
    trace.lines[start:] = mutated(trace.lines[start:], random)
    damaged = len(trace.lines)
    trace.turn("Still there?", f"Survivor {seed}")
    if builder is OpenCode:
        return trace, trace.data()
    lines = [json.dumps(line).encode() for line in trace.lines]
    for position in range(start, damaged):
        if random.random() < 0.04:
            lines[position] = torn(lines[position], random)
    return trace, b"\n".join([*lines, b""])


def place(home, trace):
    path = home / (f"{trace.id}.json" if isinstance(trace, OpenCode) else trace.place())
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


@pytest.mark.parametrize("builder", [*OF_LINES, OpenCode])
@pytest.mark.parametrize("round_", ROUNDS)
@made_up_and_real
def test_damage_costs_no_record_no_neighbour_and_no_rule(real, builder, round_, history, tmp_path):
    random, folder, files = Random(f"{builder.__name__} {round_}"), tmp_path / "in", {}
    for seed in range(12):
        trace, data = damaged_trace(builder, seed, random, real)
        files[place(folder, trace)] = data
    for path, data in files.items():
        path.write_bytes(data)
    report = history.sync(folder)
    assert (report.failed, report.skipped) == ([], [])
    check_invariants(history)
    records = [
        r for d in files.values() for r in ([d] if builder is OpenCode else d.split(b"\n")[:-1])
    ]
    assert sorted(column(history, "SELECT fingerprint FROM records")) == sorted(
        sha256(record).hexdigest() for record in records
    )
    texts = {text for _, text in timeline(history)}
    assert {f"Survivor {seed}" for seed in range(12)} - texts == set()
    assert history.audit().ok


def retyped(lines, random, times):
    """Yield the lines with each value in turn left out, and replaced by odd ones."""
    for holder, key in [slot for line in lines for slot in slots(line)]:
        before = holder.copy()
        for odd in random.sample(ODD, times):
            holder[key] = odd
            yield lines
        del holder[key]
        yield lines
        holder.clear()
        (holder.update if isinstance(holder, dict) else holder.extend)(before)


def no_side_files(_name):
    return None


def faults_among(oddities):
    return {cause for status, cause in filter(None, oddities) if status == READER_FAULT}


@pytest.mark.parametrize("builder", [*OF_LINES, OpenCode, OpenCode2])
@pytest.mark.parametrize("round_", ROUNDS)
def test_no_value_in_any_place_is_a_readers_fault(builder, round_):
    random, trace = Random(f"{builder.__name__} {round_}"), built(builder, round_)
    runtime = runtimes()[trace.runtime]
    printed = builder in (ClaudeStream, CodexExec)
    reader_type = runtime.output_reader() if printed else runtime.reader()
    sound = [json.loads(trace.data())] if issubclass(builder, OpenCode) else trace.lines
    oddities = []
    for lines in retyped(sound, random, times=3):
        reader = reader_type(Timeline(1, trace.id))
        feeder = Feeder(reader, no_side_files, in_history=True)
        for record_id, line in enumerate(lines, 1):
            oddities.append(feeder.feed(record_id, memoryview(json.dumps(line).encode())))
        oddities += finish(reader)
    assert faults_among(oddities) == set()
    assert (PARTIAL, None) in oddities


@pytest.mark.parametrize("round_", ROUNDS)
def test_no_value_in_a_trace_record_is_a_readers_fault(round_):
    call = {"model_name": "m", "internal_reasoning": "r", "tokens_in": 2, "tokens_out": 1}
    extras = {"model_invocation": call, "duration_ms": 1, "child_session_id": "c", "result": "r"}
    oddities = []
    for version, behaviors in MINIMAL.items():
        for behavior in behaviors:
            sound = deepcopy(minimal("ada", version, behavior, **extras))
            for (record,) in retyped([sound], Random(f"{behavior} {round_}"), times=8):
                # A lone surrogate never gets this far: the ledger's JSON cannot hold one.
                fields = json.loads(json.dumps(record).replace('"\\ud800"', '"?"'))
                oddities.append(read_line(CycleReader(Timeline(1, "k")), fields, no_side_files))
    assert faults_among(oddities) == set()
    assert (PARTIAL, None) in oddities


@pytest.mark.parametrize("builder", OF_LINES)
@pytest.mark.parametrize("round_", ROUNDS)
@made_up_and_real
def test_damaged_files_read_the_same_in_pieces_and_come_back(
    real, builder, round_, history, tmp_path
):
    random, folder, files = Random(f"{builder.__name__} cut {round_}"), tmp_path / "in", {}
    for seed in range(4):
        trace, data = damaged_trace(builder, seed, random, real)
        files[place(folder, trace)] = data
    for share in [*sorted(random.random() for _ in range(3)), 1]:
        for path, data in files.items():
            with path.open("ab") as file:
                file.write(data[file.tell() : int(len(data) * share)])
        assert history.sync(folder).failed == []
    with History(tmp_path / "fresh") as fresh:
        fresh.sync(folder)
        assert contents(history) == contents(fresh)
    written = history.restore(all=True, to=tmp_path / "out").written
    assert sorted(Path(file.path).read_bytes() for file in written) == sorted(files.values())


@pytest.mark.parametrize("round_", ROUNDS)
def test_odd_rows_in_a_database_cost_no_neighbour(round_, history, home, tmp_path):
    random = Random(round_)
    traces = [built(OpenCode, seed).turn("Still there?", f"Survivor {seed}") for seed in range(12)]
    for trace in traces:
        trace.write(home)
    db = traces[0].connect(home)
    for table in ("session", "message", "part"):
        cursor = db.execute(f"SELECT rowid, * FROM {table}")
        names = [name for name, *_ in cursor.description][2:]
        for rowid, _, *values in cursor.fetchall():
            if "Survivor" not in str(values) and random.random() < 0.3:
                name = random.choice(names)
                value = random.choice([None, -1, 1e308, 2**62, "", "{", b"\xff", '"\\ud800"', "[]"])
                if random.random() < 0.6 and table != "session":
                    (data,) = mutated([json.loads(values[-1])], random)
                    name, value = "data", json.dumps(data)
                db.execute(f"UPDATE {table} SET {name} = ? WHERE rowid = ?", (value, rowid))
    db.commit()
    db.close()
    assert history.sync().failed == []
    check_invariants(history)
    assert {f"Survivor {seed}" for seed in range(12)} <= {text for _, text in timeline(history)}
    assert history.restore(all=True, to=tmp_path / "out").failed == []


@pytest.mark.parametrize("round_", ROUNDS)
def test_bytes_may_be_damaged_anywhere_in_any_framing(round_, history, tmp_path):
    random, folder, plain = Random(round_), tmp_path / "in", []
    Pi("sound").turn("Still there?", "Survivor").write(folder)
    for seed, builder in enumerate([*OF_LINES, OpenCode, Gemini] * 3):
        trace = built(builder, seed)
        path, data = place(folder, trace), trace.data()
        if builder is Gemini and seed % 2:
            path, data = path.with_suffix(".json"), trace.document()
        if compressed := path.suffix == ".jsonl" and random.random() < 0.3:
            path, data = path.with_suffix(".jsonl.zst"), zstandard.compress(data)
        for _ in range(random.randint(1, 3)):
            data = torn(data, random)
        path.write_bytes(data)
        plain += [] if compressed else [(str(path), data)]
    history.sync(folder)
    check_invariants(history)
    assert ("agent.final_answer", "Survivor") in timeline(history) and history.audit().ok
    written = history.restore(all=True, to=tmp_path / "out").written
    kept = column(history, "SELECT locator FROM sources")
    restored = {Path(file.path).read_bytes() for file in written}
    assert [path for path, data in plain if path in kept and data not in restored] == []
