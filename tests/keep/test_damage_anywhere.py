"""Any page or byte of any store is damaged, and every command runs. Set DAMAGES=500 for a long run.

Each result is right or a clear error, and the backup is never worse.
"""

import base64
import json
import os
import random
import shutil
import sys

import pytest
from builders import Claude, OpenCode, Pi
from click.testing import CliRunner
from make_history import make_history
from support import credentials, damage
from support.queries import files_under

from tracekeep import History, Ledger
from tracekeep.cli.main import main

DAMAGES = int(os.environ.get("DAMAGES", 6))
# These tell of the data folder itself, or of the run.
UNSTEADY = ("stores", "seconds", "last_backup", "repaired", "behind", "next")


class World:
    """A data folder with one of everything, its backup, and the answers that it gives."""

    def __init__(self, root):
        self.root, self.data, self.traces = root, root / "data", root / "traces"
        self.session, *_ = make_history(self.traces)
        noise = random.Random(1)
        image = base64.b64encode(noise.randbytes(30_000)).decode()
        source = {"type": "base64", "media_type": "image/png", "data": image}
        Claude("image").user([{"type": "image", "source": source}]).write(self.traces)
        Pi("long").turn(
            "Go", noise.randbytes(30_000).hex(" ", 3), credentials.github_token()
        ).write(self.traces)
        OpenCode("rows").turn("One", "1").write(self.traces)
        with Pi("unfinished").turn("One", "1").write(self.traces).open("ab") as file:
            file.write(b'{"half": "writ')
        with History(self.data) as history:
            with Ledger(self.data) as ledger, ledger.cycle("ada", "c1") as cycle:
                cycle.observing("The gauge", "humid " * 2000)
                self.forecast = cycle.forecast("Rain?", 0.8).record_id
                cycle.resolve("Rain?", True)
            history.sync(self.traces)
            history.set_metadata(self.session.id, json.dumps(["note"] * 5000))
            history.backup(root / "backup")
        for name in ("data", "backup", "traces"):
            shutil.copytree(root / name, root / "sound" / name)
        self.answers = {command: self.run(*command) for command in self.questions()}
        assert {code for code, _ in self.answers.values()} == {0}
        self.files = self.restored(self.data)

    def questions(self):
        session = self.session.id
        return [
            ("sessions", "--json"),
            ("search", "timeout OR humid", "--json"),
            ("search", "--substring", "imeou", "--json"),
            ("show", session, "--json"),
            ("usage", "--by", "session", "--json"),
            ("stats", "--json"),
            ("sql", "SELECT * FROM records", "--json", "-n", "0"),
            ("sql", "SELECT * FROM session_metadata, trace_records", "--json"),
            ("export", "--all", "-f", "jsonl"),
            ("record", "1"),
            ("record", self.forecast),
            ("meta", "get", session),
            ("secrets", "--json"),
            ("status", "--json"),
            ("audit", "--json"),
            ("prove", session, "-o", self.root / "proof"),
            ("prove", self.forecast, "-o", self.root / "proof"),
            ("ledger", "records", "ada", "--json"),
            ("ledger", "why", self.forecast, "--json"),
            ("ledger", "leaves", "ada"),
            ("ledger", "key"),
            ("score", "ada", "--json"),
        ]

    def run(self, *command, data=None):
        arguments = ["--data", data or self.data, *command]
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        if result.exit_code:
            assert result.exit_code == 1 and result.output.strip(), command
            return 1, result.output
        if command[0] == "prove":
            return 0, command[-1].read_bytes()
        if "--json" not in command:
            return 0, result.stdout_bytes
        return 0, {k: v for k, v in json.loads(result.stdout).items() if k not in UNSTEADY}

    def restored(self, data):
        shutil.rmtree(self.root / "out", ignore_errors=True)
        code, _ = self.run("restore", "--all", "--to", self.root / "out", data=data)
        return code, files_under(self.root / "out")

    def reset(self):
        for name in ("data", "backup", "traces", "new"):
            shutil.rmtree(self.root / name, ignore_errors=True)
        for name in ("data", "backup"):
            shutil.copytree(self.root / "sound" / name, self.root / name)

    def check_answers(self, commands):
        for command in commands:
            code, answer = self.run(*command)
            assert code or answer == self.answers[command][1], command

    def check_restore(self, data):
        code, files = self.restored(data)
        assert files.items() <= self.files[1].items() if code else files == self.files[1]
        return code


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    root = tmp_path_factory.mktemp("world")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(root))
        patch.setenv("KF_RULE_CACHE_DIR", os.path.join(sys.prefix, "rule-cache"))
        return World(root)


def harm(path, seed):
    """A whole page, or one bit where the file holds something."""
    chance, size, stored = random.Random(seed), damage.page_size(path), path.read_bytes()
    if seed % 2:
        offset = chance.choice([at for at, byte in enumerate(stored) if byte])
        damage.flip(path, offset, chance.randrange(8))
    else:
        page = chance.choice([bytes(size), chance.randbytes(size)])
        damage.overwrite(path, chance.randrange(len(stored) // size) * size, page)


@pytest.mark.parametrize("seed", range(DAMAGES))
@pytest.mark.parametrize("store", ["evidence.db", "ledger.db", "index.db"])
def test_each_result_is_right_or_a_clear_error(store, seed, world):
    world.reset()
    shutil.copytree(world.root / "sound" / "traces", world.traces)
    harm(world.data / store, seed)
    world.check_answers(world.answers)
    shutil.rmtree(world.traces)  # The archive has the only copy now.

    world.run("backup", world.root / "backup")
    assert world.run("import", world.root / "backup", data=world.root / "new")[0] == 0
    assert world.check_restore(world.root / "new") == 0
    assert world.run("audit", data=world.root / "new")[0] == 0

    world.check_restore(world.data)
    for command in (["sync"], ["rebuild"], ["forget", "--project", "none", "--yes"]):
        world.run(*command)
    world.check_restore(world.data)
    world.check_answers(each for each in world.answers if each[0] in ("sql", "record", "stats"))

    if store == "ledger.db":
        (world.data / store).unlink()
    assert world.run("import", world.root / "backup")[0] == 0
    assert (world.check_restore(world.data), world.run("audit")[0]) == (0, 0)
