"""The commands that other programs are given to start tracekeep with."""

import json
import os
import plistlib
import shlex
import subprocess
import sys

import anyio
import pytest
from builders import Claude
from mcp import Client, StdioServerParameters

from tracekeep.runtimes.registry import runtimes
from tracekeep.sync.service import describe_service


@pytest.fixture
def project(tmp_path):
    """A working folder whose modules end the program that imports them."""
    folder = tmp_path / "project"
    folder.mkdir()
    for name in ("random", "click", "json", "shlex"):
        (folder / f"{name}.py").write_text("import os; os._exit(99)")
    return folder


def test_the_service_imports_nothing_from_its_working_folder(history, home, project):
    (project / "tracekeep.py").write_text("import os; os._exit(99)")
    Claude(1).turn("a zebra", "ok").write(home)
    agent = plistlib.loads(describe_service(history.folder, "darwin").definition.encode())
    environment = {"HOME": str(home), **agent["EnvironmentVariables"]}
    with subprocess.Popen(
        agent["ProgramArguments"], cwd=project, env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        said = process.stdout.readline() + process.stdout.readline()
        process.kill()
    assert "Watching" in said and history.search("zebra").hits


def test_nor_does_a_service_that_an_earlier_release_installed(history, home, project):
    Claude(1).turn("a zebra", "ok").write(home)
    subprocess.run([sys.executable, "-m", "tracekeep", "sync"], cwd=project, check=True)
    assert history.search("zebra").hits


def server_in(text, client):
    """What the client makes of its set-up: a command, its arguments and its variables."""
    if client == "json":
        return json.loads(text)["mcpServers"]["tracekeep"]
    words = shlex.split(text)
    options, (program, *arguments) = words[: words.index("--")], words[words.index("--") + 1 :]
    name = options.index("tracekeep")
    assert options[:3] == [client, "mcp", "add"] and set(options[name + 1 :: 2]) == {"--env"}
    variables = dict(pair.split("=", 1) for pair in options[name + 2 :: 2])
    return {"command": program, "args": arguments, "env": variables}


@pytest.mark.parametrize("client", ["claude", "codex", "json"])
def test_the_set_up_line_needs_no_environment(cli, home, tmp_path, project, client, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRACEKEEP_DATA", "it's my $data")
    monkeypatch.setenv("TRACEKEEP_LEDGER_KEY", "keys/log.key")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", "moved here/.claude")
    cli("sync")
    Claude(1).turn("the moved zebra", "ok").write(tmp_path / "moved here")
    server = server_in(cli("mcp", "--setup", client).stdout, client)

    async def converse():
        # Like Codex, the SDK passes on only a few variables, such as HOME and PATH.
        async with Client(StdioServerParameters(**server, cwd=project)) as session:
            with anyio.fail_after(120):
                while True:
                    reply = await session.call_tool("search", {"query": "zebra"})
                    if "the moved zebra" in reply.content[0].text:
                        return
                    await anyio.sleep(0.2)

    anyio.run(converse)
    assert list(tmp_path.rglob("evidence.db")) == [tmp_path / "it's my $data" / "evidence.db"]
    assert list(tmp_path.rglob("*.key")) == [tmp_path / "keys" / "log.key"]


def test_the_set_up_line_names_a_database_and_never_its_password(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PGSERVICE", "ledger")
    monkeypatch.setenv("PGPASSWORD", "hunter2")
    assert "PG" not in cli("mcp", "--setup", "codex").stdout
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "ledger.url").write_text("postgresql:///ledger")
    line = cli("mcp", "--setup", "codex", "--no-sync").stdout
    assert "--env PGSERVICE=ledger" in line and "hunter2" not in line
    assert line.endswith(" mcp --no-sync\n")


def test_a_path_that_no_configuration_can_hold_is_refused(cli, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", os.fsdecode(b"/caf\xe9"))
    for command in (("mcp", "--setup", "json"), ("watch", "--install", "--dry-run")):
        assert "is not UTF-8" in cli(*command, code=1).stderr


def test_no_variable_of_a_runtime_reaches_a_test(pytestconfig):
    names = [name for runtime in runtimes().values() for name in runtime.variables()]
    if not os.environ.get("INSIDE_A_TEST"):
        environment = {**os.environ, **dict.fromkeys(names, "/elsewhere"), "INSIDE_A_TEST": "1"}
        command = [sys.executable, "-m", "pytest", __file__, "-k", "reaches_a_test"]
        subprocess.run(command, cwd=pytestconfig.rootpath, env=environment, check=True)
    assert "CURSOR_DATA_DIR" in names and os.environ.keys().isdisjoint(names)
