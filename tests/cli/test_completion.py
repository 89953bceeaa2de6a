import shlex
import subprocess
import sys

import pytest
from builders import Claude
from cli.shells import CASES, completed, installed  # noqa: F401
from click.shell_completion import ShellComplete
from make_history import make_history

from tracekeep import Ledger
from tracekeep.cli.main import main


def offered(line):
    *before, typed = shlex.split(line) + [""] * line.endswith(" ")
    return [
        each.value
        for each in ShellComplete(main, {}, "tracekeep", "").get_completions(before, typed)
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="it needs bash 4.4")
@pytest.mark.usefixtures("installed")
def test_tab_completes_in_bash():
    assert completed("bash", CASES) == list(CASES.values())


def test_names_come_from_the_index(synced, home, tmp_path):
    parent, *_ = make_history(home)
    with Ledger() as ledger:
        ledger.cycle("deep_field").observing("The odds moved")
    history = synced()
    latest_first = [each.short_id for each in history.sessions().sessions]
    for command in (
        "show",
        "forget x",
        "restore",
        "export",
        "prove",
        "publish",
        "meta get",
        "stats --session",
    ):
        assert offered(f"{command} ") == latest_first, command
    assert offered(f"show {parent.id[:12]}") == [parent.id]
    assert offered("sessions --project ") == ["shop", "billing"]
    assert offered("forget --project /work/b") == ["/work/billing"]
    assert offered("usage --model claude") == ["claude-sonnet-4-5"]
    assert offered("search --tool E") == ["Edit"]
    assert offered("search --role agent.f") == ["agent.final_answer"]
    assert offered("schema model") == ["model_calls"]
    assert offered("score d") == offered("ledger records ") == ["deep_field"]
    assert (
        offered(f"--data {tmp_path}/none show ") == offered(f"show --data {tmp_path}/none ") == []
    )
    assert not (tmp_path / "none").exists()


def test_a_name_that_a_shell_would_act_on_is_not_offered(synced):
    folders = ["$(touch x)", "a;b", "a`b`", "*", "-rf", "a,b", "a\x1b[2J", "支付"]
    synced(*(Claude(n, f"/work/{name}").turn("Go", "Done") for n, name in enumerate(folders)))
    assert offered("usage --project ") == ["支付"]


def test_other_commands_do_not_load_it(synced, home):
    make_history(home)
    synced()
    command = [sys.executable, "-v", "-m", "tracekeep", "sessions"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "import 'tracekeep.cli.commands.sessions'" in loaded
    assert "completion" not in loaded.replace(str(home.parent), "")
