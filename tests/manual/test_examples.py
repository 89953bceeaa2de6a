"""Every page's examples run, in order, on the example history. `make examples` lists them."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import click
import pytest
from builders import Pi
from make_history import make_history
from manual.examples import (
    LANGUAGES,
    NOT_RUN,
    PAGES,
    ROOT,
    blocks_of,
    commands_of,
    examples_of,
    output_of,
    script_of,
)
from support.credentials import github_token

from tracekeep import History, Ledger
from tracekeep.cli.main import main

# All that an example finds on its PATH, so none can start a real agent or reach a real service.
PROGRAMS = ("bash", "cat", "cp", "echo", "grep", "head", "ls", "mkdir", "sleep", "tail", "wc")
# These would change the machine, so they do nothing here.
STAND_INS = ("pip", "uv", "make", "systemctl", "launchctl", "browser")
OUTSIDE = re.compile(r"\w+://(?!127\.0\.0\.1:8410\b)\S+|(?<![^\s\"'=<>])/(?!dev/null)\w\S*")
# An answer for each command that asks, although each reads a whole buffer.
YES = "y\n" * 100_000

# On these pages, what an example shows as output must be printed.
WITH_TRUE_OUTPUT = ("README", "docs/guides")
RUNNABLE = [page for page in PAGES if any(not each.needs for each in examples_of(page))]
NEEDING = [each for page in PAGES for each in examples_of(page) if each.needs]


@pytest.fixture
def reader(home, tmp_path, monkeypatch):
    """What the manual takes its reader to have. Returns what each of its made-up names stands for."""
    _set_path(tmp_path / "bin", monkeypatch)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    make_history(home)
    Pi("leak").turn("Deploy it", "Done", "cat .env", f"TOKEN={github_token()}").write(home)
    payload = "The front passed to the north. " * 400
    with Ledger() as ledger:
        with ledger.cycle("deep_field") as cycle:
            cycle.observing("The odds moved")
            bet = cycle.acting("bet.place", "10 on home", {"stake": 10})
        with ledger.cycle("rain_forecaster") as cycle:
            cycle.forecast("Will it rain?", 0.4)
            aside = cycle.thinking(payload)
        Path("log.key").write_text(ledger.key())
        Path("trace.proof").write_bytes(b"".join(ledger.proof(agent="rain_forecaster")))
        monkeypatch.setenv("KEY", ledger.key())
    Path("leaked-key.txt").write_text(github_token())
    record = {
        "agent_id": "deep_field",
        "session_id": "1",
        "behavior": "Thinking",
        "prompt": "Who?",
        "output_payload": "Home",
    }
    Path("records.jsonl").write_text(json.dumps(record))
    with History() as history, socket.create_server(("127.0.0.1", 0)) as spare:
        history.sync()
        return {
            "6e984a36": bet.record_id,
            "RECORD_ID": aside.record_id,
            "SHA256": sha256(payload.encode()).hexdigest(),
            "3fa81c07d2": history.secrets().secrets[0].id,
            "4711": str(history.search("VACUUM FULL").hits[0].record_ids[0]),
            "copy-of-public": "public",
            "8410": str(spare.getsockname()[1]),
        }


def _set_path(folder, monkeypatch):
    folder.mkdir()
    for name in PROGRAMS:
        (folder / name).symlink_to(shutil.which(name))
    python = shlex.quote(sys.executable)
    scripts = {"tracekeep": f'exec {python} -m tracekeep "$@"', "python": f'exec {python} "$@"'}
    for name, line in (dict.fromkeys(STAND_INS, ":") | scripts).items():
        (folder / name).write_text(f"#!/bin/sh\n{line}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("BROWSER", "browser")


def run(examples, names):
    made_up = re.compile(rf"\b({'|'.join(names)})\b")
    with Ledger() as ledger, History() as history:
        variables = {"ledger": ledger, "history": history, "__name__": "example"}
        for example in examples:
            code = example.text if example.language == "python" else "\n".join(commands_of(example))
            assert not OUTSIDE.findall(code), (
                f"{example} reaches outside: use a relative path, or mark it <!-- needs: WHAT -->"
            )
            filled = example._replace(text=made_up.sub(lambda found: names[found[0]], example.text))
            if example.language == "python":
                exec(compile("\n" * example.line + filled.text, example.page, "exec"), variables)
                continue
            done = subprocess.run(
                ["bash", "-xc", script_of(filled, names["8410"])],
                input=YES,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=120,
            )
            assert done.returncode == 0, f"{example} failed:\n{done.stdout[-1500:]}"
            if example.page.startswith(WITH_TRUE_OUTPUT):
                for shown in output_of(example):
                    assert outline(shown) in outline(done.stdout), f"{example}:\n{done.stdout}"


def outline(text):
    """Without what depends on the machine, the time zone or the size of the history."""
    return re.sub(r"\s+|\d[\d.,]*\w*|\b[a-f]\w*\d\w*|(?<=[a-z])s\b", "", text)


@pytest.mark.skipif(os.name == "nt", reason="the examples are for a POSIX shell")
@pytest.mark.filterwarnings("ignore:tracekeep's index is behind")
@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_the_examples_run(page, reader, home):
    if page.parent.name == "guides":  # So that a `sync` has something to report.
        Pi("latest").turn("Tidy up", "Done", "ls", "a.py\n" * 200).write(home)
    run([each for each in examples_of(page) if not each.needs], reader)


@pytest.mark.parametrize("example", NEEDING, ids=str)
def test_one_that_needs_a_service_is_well_formed(example):
    if example.language == "python":
        imports = re.findall(r"^from tracekeep\S* import [\w, ]+$", example.text, re.MULTILINE)
        compile(example.text, str(example), "exec")
        exec("\n".join(imports), {})
        return
    for command in commands_of(example):
        for call in re.findall(r"(?:^|\| |\$\()tracekeep ([^|&<>#)\n]*)", command):
            assert unknown_words(call.split()) == [], command


def unknown_words(words):
    """The options, or the command, that tracekeep does not have."""
    command, context, known = main, click.Context(main), {"--help", "--data"}
    for word in words:
        if isinstance(command, click.Group) and (found := command.get_command(context, word)):
            command = found
            known.update(
                name for each in found.params for name in (*each.opts, *each.secondary_opts)
            )
    options = [word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)]
    return words[:1] if command is main else [option for option in options if option not in known]


def test_every_block_says_what_it_is():
    assert [
        str(b)
        for page in PAGES
        for b in blocks_of(page)
        if b.language not in (*LANGUAGES, *NOT_RUN)
    ] == []


@pytest.mark.skipif(os.name == "nt", reason="the examples are for a POSIX shell")
def test_a_wrong_example_is_caught(reader, tmp_path):
    page = tmp_path / "page.md"
    for block, problem in {
        "sh\ntracekeep sessions --newest | cat\necho": "No such option",
        "console\n$ tracekeep serve --prot 1\nServing": "No such option",
        "sh\ntracekeep restore --all --to /mnt/old": "reaches outside",
    }.items():
        page.write_text(f"```{block}\n```\n")
        with pytest.raises(AssertionError, match=problem):
            run(examples_of(page), reader)
    assert unknown_words(["anchor", "--tsa", "x", "--evry", "1h"]) == ["--evry"]
