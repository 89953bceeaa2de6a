"""Whole histories: made-up ones always, and real ones if the corpora lie beside the project."""

import json
import shutil
from hashlib import sha256
from pathlib import Path

import pytest
from make_history import make_history
from support.corpora import MORE, PUBLIC, RECORDED, needs_public, needs_recorded
from support.expected import check_scenario
from support.invariants import check_invariants
from support.queries import contents, files_under, rows

from tracekeep import History
from tracekeep.runtimes.registry import runtimes


def runtime_of(scenario):
    """A folder of recordings is named for its runtime, as `qwen-code` is for `qwen`."""
    folder = scenario.parent.name
    return max(
        (each for each in runtimes() if f"{folder}-".startswith(f"{each}-")), key=len, default=None
    )


SCENARIOS = [
    path.parent
    for corpus in (RECORDED, MORE / "recorded")
    for path in sorted(corpus.glob("*/*/expected.json"))
    if runtime_of(path.parent)
]


def test_made_up_history_syncs_alike_in_any_order(history, home, tmp_path):
    make_history(home)
    check_syncs_in_any_order(history, home, tmp_path)


@needs_recorded
@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_recorded_scenario_agrees_with_its_script(scenario, history, home, tmp_path):
    shutil.copytree(scenario / "home", home, dirs_exist_ok=True)
    check_syncs_in_any_order(history, home, tmp_path)
    assert rows(history, "SELECT DISTINCT runtime FROM sources") == [(runtime_of(scenario),)]
    check_scenario(history, json.loads((scenario / "expected.json").read_text(encoding="utf-8")))


@needs_recorded
@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_each_recorded_file_goes_to_its_runtime_from_anywhere(scenario, history, tmp_path):
    runtime = runtimes()[runtime_of(scenario)]
    report = history.sync(shutil.copytree(scenario / "home" / runtime.home, tmp_path / "copy"))
    assert report.failed == []
    assert rows(history, "SELECT DISTINCT runtime FROM sources") == [(runtime.name,)]
    expected = json.loads((scenario / "expected.json").read_text(encoding="utf-8"))
    assert len(rows(history, "SELECT 1 FROM sessions")) == expected["session_count"]


def test_every_made_up_file_is_a_source_and_every_line_a_record(history, home, tmp_path):
    make_history(home)
    check_is_kept_whole(history, home, tmp_path)


@needs_public
def test_every_published_file_is_a_source_and_every_line_a_record(history, tmp_path):
    check_is_kept_whole(history, PUBLIC, tmp_path)


def check_syncs_in_any_order(history, home, tmp_path):
    before = files_under(home)
    report = history.sync()
    assert files_under(home) == before
    assert (report.failed, report.skipped, report.odd_records) == ([], [], {})
    check_invariants(history)

    traces = sorted(home.rglob("*.jsonl*"))
    for number, order in enumerate([traces, traces[::-1]] if len(traces) > 1 else []):
        with History(tmp_path / f"order{number}") as one_by_one:
            for trace in order:
                one_by_one.sync(trace)
            one_by_one.sync()
            assert contents(one_by_one) == contents(history)


def check_is_kept_whole(history, origin, tmp_path):
    report = history.sync(origin)
    assert (report.failed, report.skipped) == ([], [])
    assert set(report.odd_records) <= {"recovered"}
    check_invariants(history)

    files = {str(path.resolve()): path.read_bytes() for path in origin.rglob("*.json*")}
    indexed = {path: [] for path in files}
    for path, start, end, fingerprint in rows(
        history,
        "SELECT locator, content_range ->> 'start', content_range ->> 'end', fingerprint"
        " FROM sources JOIN records USING (source_id) ORDER BY source_position",
    ):
        indexed[path].append(files[path][start:end])
        assert sha256(indexed[path][-1]).hexdigest() == fingerprint
    assert indexed == {
        path: [data] if path.endswith(".json") else data.removesuffix(b"\n").split(b"\n")
        for path, data in files.items()
    }
    assert rows(history, "SELECT locator FROM sources WHERE session_id IS NULL") == []

    assert history.restore(all=True, to=tmp_path / "restored").failed == []
    exports = Path(".local/share/opencode/exports")
    assert files_under(tmp_path / "restored") == {
        exports / name.name if name.name.startswith("ses_") else name: data
        for name, data in files_under(origin).items()
    }
