"""The tools that tracekeep is measured against, and how each is run. `make peers` installs them."""

import os
import shutil
import sys
from pathlib import Path

TOOLS = Path(os.environ.get("PEERS", Path(__file__).parents[1] / ".tools"))
SHARED = Path(__file__).parents[2] / "shared"
PUBLIC = SHARED / "corpus" / "public" / "home"
FOLDERS = (".claude", ".codex", ".pi")

AGENTSVIEW = TOOLS / "agentsview" / "bin" / "agentsview"
TRACE_INDEX = TOOLS / "trace-index" / "bin" / "trace-index"
CCUSAGE = TOOLS / "ccusage" / "node_modules" / ".bin" / "ccusage"
TRACEKEEP = Path(sys.executable).with_name("tracekeep")


def environment(home, data):
    """Nothing of the caller's: no real home folder, no daemon and no telemetry."""
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "TRACEKEEP_DATA": str(data),
        "AGENTSVIEW_DATA_DIR": str(data),
        "AGENTSVIEW_NO_DAEMON": "1",
        "AGENTSVIEW_TELEMETRY_ENABLED": "0",
        "DO_NOT_TRACK": "1",
        "TRACE_INDEX_DB": str(Path(data) / "index.sqlite"),
        "TRACE_INDEX_METADATA_DB": str(Path(data) / "metadata.sqlite"),
    }


def offline(command):
    """The command without a network, where this user may take that away."""
    can = shutil.which("unshare") and os.geteuid() == 0
    return [*(["unshare", "--net"] if can else []), *map(str, command)]


def sync_commands(home):
    """Each installed tool's command to bring its index up to date."""
    folders = [home / name for name in FOLDERS if (home / name).exists()]
    commands = {
        "tracekeep": [TRACEKEEP, "sync"],
        "agentsview": [AGENTSVIEW, "sync"],
        "Trace Index": [TRACE_INDEX, "index", "sync", "--progress", "off", *folders],
    }
    for name, command in commands.items():
        if not command[0].exists():
            print(f"{name} is not installed, and is left out. See `make peers`.")
    return {name: offline(command) for name, command in commands.items() if command[0].exists()}
