import json
import os
import subprocess
import sys
from pathlib import Path

from builders import Pi

EXAMPLE = Path(__file__).parents[2] / "examples" / "runtime_plugin"


def test_another_package_adds_a_runtime(home, tmp_path):
    def python(*arguments):
        environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
        command = [sys.executable, "-m", *map(str, arguments)]
        return subprocess.run(command, env=environment, check=True, capture_output=True).stdout

    offline = ("--no-deps", "--no-build-isolation", "--no-index")
    python("pip", "install", *offline, "--target", tmp_path / "site", EXAMPLE)
    chat = home / ".parrot" / "chats" / "a.jsonl"
    chat.parent.mkdir(parents=True)
    said = [{"parrot": "polly-1", "from": who, "text": "A cracker"} for who in ("user", "bird")]
    chat.write_text("".join(f"{json.dumps(line)}\n" for line in said))
    Pi(1).turn("One", "1").write(home)
    python("tracekeep", "sync")
    query = (
        "SELECT runtime, role FROM items JOIN sessions USING (session_id) WHERE text = 'A cracker'"
    )
    assert json.loads(python("tracekeep", "sql", "--json", query))["rows"] == [
        {"runtime": "parrot", "role": "human.request"},
        {"runtime": "parrot", "role": "agent.final_answer"},
    ]
