"""`ledger`, `prove`, `verify` and `serve` on the command line."""

import base64
import json
import re
import shutil
from pathlib import Path

import pytest
from ledger.support import chain, is_untouched, python, run, thought

from tracekeep.ledger.signing import merkle

TWO = [thought(output_payload="é {"), thought(output_payload='"]')]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in TWO)


def as_windows_saves(text):
    return b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode() + b"\r\n"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        LINES.strip(),
        as_windows_saves("\n" + LINES.replace("\n", "\n\n")),
        json.dumps(TWO),
        as_windows_saves(json.dumps(TWO, indent=2)),
        json.dumps({"records": TWO}),
        "\n".join(json.dumps(record, indent=2) for record in TWO),
    ],
)
def test_append_reads_json_as_people_save_it(local, content):
    ids = run("ledger", "append", stdin=content).stdout.split()
    assert [local.record(key)["output_payload"] for key in ids] == ["é {", '"]']


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no records"),
        (LINES.encode("utf-16"), "is UTF-16; save it as UTF-8"),
        (json.dumps(TWO, indent=1)[:-9], "line 1: the JSON that starts here is cut short"),
        (json.dumps(TWO)[:-1] + ",]", "trailing comma"),
        (b"agent_id,behavior\n", "line 1: not valid JSON"),
    ],
)
def test_append_names_what_is_wrong_with_a_file(data, content, message):
    assert message in run("ledger", "append", stdin=content, status=1).stderr
    assert is_untouched(data)


def test_append_reports_each_bad_line_and_keeps_the_rest(local, data):
    content = '{"cut": \n' + LINES + json.dumps(thought(tags=[1])) + "\n"
    dry = run("ledger", "append", "--dry-run", stdin=content, status=1)
    assert "Would append 2 records; 0 already stored, 2 refused." in dry.stderr
    assert dry.stdout == "" and is_untouched(data)
    result = json.loads(run("ledger", "append", "--json", stdin=content, status=1).stdout)
    assert (result["appended"], result["failed"]) == (2, 2)
    assert [result["results"][3][key] for key in ("place", "field")] == ["line 4", "tags[0]"]
    assert local.agent("ada").records == 2


def test_append_acks_each_line_of_a_pipe_as_it_comes(local):
    with python(
        "from tracekeep.cli.main import main; main()", "ledger", "append", stdin=-1
    ) as pipe:
        for position in range(2):
            print(json.dumps(thought()), file=pipe.stdin, flush=True)
            assert local.record(pipe.stdout.readline().strip())["sequence"] == position


def test_an_auditor_needs_only_the_file_and_the_key(local, data):
    with local.cycle("ada") as cycle:
        cycle.observing("rain \x1b[2J\nforecast")
        Path("kept").write_bytes(as_windows_saves(run("ledger", "checkpoint", "ada").stdout))
        act = cycle.acting("umbrella.take", "take it", confidence=0.9, alternatives=["hat"])
    Path("key").write_bytes(as_windows_saves(run("ledger", "key").stdout))
    run("prove", act.record_id[:8], "--upstream", "--checkpoint", "kept", "-o", "proof")
    answer = run("ledger", "why", act.record_id).stdout
    local.close()
    shutil.rmtree(data)
    Path("proof").write_bytes(as_windows_saves(Path("proof").read_text("utf-8")))

    shown = run("verify", "proof", "--key", "key", "--checkpoint", "kept").stdout
    for expected in ("Verified", "2 (0 erased, 0 withheld)", "since size 1", "Not checked"):
        assert expected in shown
    assert run("ledger", "why", act.record_id, "--proof", "proof", "--key", "key").stdout == answer
    assert "rain \\x1b[2J\\nforecast" in answer and "verdict.alternatives: hat" in answer
    assert "Not verified" in run("ledger", "why", act.record_id, "--proof", "proof").stderr

    Path("proof").write_bytes(Path("proof").read_bytes().replace(b"take it", b"drop it"))
    failure = run("verify", "proof", "--key", "key", status=1).stdout
    assert f"edited at position 1, record {act.record_id}" in failure
    report = json.loads(run("verify", "proof", "--key", "key", "--json", status=1).stdout)
    assert (report["ok"], report["faults"][0]["kind"]) == (False, "edited")
    run("ledger", "why", act.record_id, "--proof", "proof", status=1)
    assert is_untouched(data)


def test_prove_scopes_and_bad_usage(local, data):
    chain(local, 3)
    chain(local, 2, session="c2")
    for scope, count in [
        ((), 5),
        (("--cycle", "c2"), 2),
        (("--since", "2020-01-01", "--until", "2999-01-01T00:00+02:00"), 5),
        (("--until", "1781380"), 0),
    ]:
        proof = run("prove", "--agent", "ada", *scope, "-o", "-").stdout_bytes
        report = run("verify", "-", "--key", local.key(), "--json", stdin=proof).stdout
        assert json.loads(report)["records"] == count
    run("prove", "-o", "proof", status=2)
    run("prove", "--agent", "ada", "--since", "yesterday", "-o", "proof", status=2)
    run("prove", "--agent", "ada", "--upstream", "-o", "proof", status=2)
    assert "cannot write" in run("prove", "--agent", "ada", "-o", "no/proof", status=1).stderr
    run("prove", "--agent", "ada", "-o", "proof")
    run("verify", "proof", status=2)
    assert (
        "private key" in run("verify", "proof", "--key", next(data.glob("*.key")), status=1).stderr
    )
    assert "not a tracekeep proof" in run("verify", __file__, "--key", local.key(), status=1).stdout


def test_leaves_give_the_checkpoints_root(local):
    chain(local, 5)
    frontier = merkle.Frontier()
    for line in run("ledger", "leaves", "ada").stdout.splitlines():
        frontier.push(merkle.leaf_hash(base64.b64decode(line)))
    _, size, root, *_ = run("ledger", "checkpoint", "ada").stdout.split("\n")
    assert (size, base64.b64decode(root)) == ("5", frontier.root())
    assert "no agent has the name" in run("ledger", "leaves", "bob", status=1).stderr


def test_keys_and_listings(local):
    old, new = run("ledger", "key").stdout, run("ledger", "rotate-key").stdout
    assert run("ledger", "key", "--all").stdout == old + new
    agent_key = run("ledger", "agent-key", "ada", "ada.key").stdout.strip()
    assert "must be signed" in run("ledger", "append", stdin=LINES, status=1).stderr
    run("ledger", "append", "--agent-key", "ada.key", stdin=LINES)
    run("prove", "--agent", "ada", "-o", "proof")
    shown = run("verify", "proof", "--key", new.strip(), "--agent-key", agent_key).stdout
    assert "Agent signed 2 records" in shown
    assert re.search(r"ada +\S{36} +local +3 +yes", run("ledger", "agents").stdout)
    listed = json.loads(run("ledger", "records", "ada", "--limit", "2", "--json").stdout)
    assert ([one["sequence"] for one in listed["records"]], listed["complete"]) == ([2, 1], False)


def test_owners_and_a_server(server, monkeypatch):
    folder = ("--data", server.data)
    old = run("ledger", "owner", "add", "acme", *folder).stdout
    assert re.fullmatch("sl_[0-9a-f]{64}\n", old)
    assert "exists" in run("ledger", "owner", "add", "acme", *folder, status=1).stderr
    assert "acme" in run("ledger", "owner", "list", *folder).stdout
    monkeypatch.setenv("TRACEKEEP_API_KEY", old)
    ids = run("ledger", "append", "--url", server.url, stdin=LINES).stdout.split()
    assert ids[0] in run("ledger", "records", "ada", "--owner", "acme", *folder).stdout
    run("ledger", "owner", "rotate", "acme", *folder)
    assert "API key" in run("ledger", "agents", "--url", server.url, status=1).stderr
    port = server.url.rpartition(":")[2]
    assert "cannot listen on 127.0.0.1" in run("serve", "--port", port, status=1).stderr
