"""Running `watch` as a user service, under systemd or launchd."""

import os
import plistlib
import subprocess
import sys
from pathlib import Path

from msgspec import Struct

from tracekeep.errors import TracekeepError
from tracekeep.sync.launch import describe_launch

_LABEL = "tracekeep.watch"
_UNIT = "tracekeep.service"


class Service(Struct):
    path: str
    definition: str
    # The commands that start it, and those that stop it.
    start: list[list[str]]
    stop: list[list[str]]


def describe_service(folder: Path, platform: str = sys.platform) -> Service:
    command, variables = describe_launch(folder, "watch")
    if platform == "darwin":
        return _launchd(command, variables, folder)
    if platform == "linux":
        return _systemd(command, variables)
    raise TracekeepError(
        "a service can be installed under systemd and launchd only. Have Task Scheduler run this "
        f"when you log on: {subprocess.list2cmdline(command)}"
    )


def _launchd(command: list[str], variables: dict[str, str], folder: Path) -> Service:
    path = str(Path.home() / "Library" / "LaunchAgents" / f"{_LABEL}.plist")
    definition = {
        "Label": _LABEL,
        "ProgramArguments": command,
        "EnvironmentVariables": variables,
        "RunAtLoad": True,
        "KeepAlive": True,
        "ProcessType": "Background",
        "StandardErrorPath": str(folder / "watch.log"),
    }
    domain = f"gui/{os.getuid()}"
    start, stop = ["launchctl", "bootstrap", domain, path], ["launchctl", "bootout", domain, path]
    return Service(path, plistlib.dumps(definition).decode(), [start], [stop])


def _systemd(command: list[str], variables: dict[str, str]) -> Service:
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    lines = [
        "[Unit]",
        "Description=tracekeep: keep AI agents' traces",
        "",
        "[Service]",
        "ExecStart=" + " ".join(_quoted(word).replace("$", "$$") for word in command),
        *(f"Environment={_quoted(f'{name}={value}')}" for name, value in variables.items()),
        "Restart=on-failure",
        "RestartSec=30",
        "Nice=10",
        "",
        "[Install]",
        "WantedBy=default.target",
        "",
    ]
    systemctl = ["systemctl", "--user"]
    start = [[*systemctl, "daemon-reload"], [*systemctl, "enable", "--now", _UNIT]]
    stop = [[*systemctl, "disable", "--now", _UNIT]]
    return Service(str(config / "systemd" / "user" / _UNIT), "\n".join(lines), start, stop)


def _quoted(word: str) -> str:
    escapes = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "%": "%%"}
    return f'"{word.translate(str.maketrans(escapes))}"'


def install(service: Service) -> None:
    path = Path(service.path)
    if path.exists():
        uninstall(service)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(service.definition, encoding="utf-8")
    except OSError as error:
        raise TracekeepError(f"cannot write {path}: {error.strerror}") from error
    for command in service.start:
        if problem := _run(command):
            uninstall(service)
            raise TracekeepError(
                f"no service was installed, since `{' '.join(command)}` failed: {problem}\n"
                "Without one, keep `tracekeep watch` running, or have cron run `tracekeep sync`."
            )


def uninstall(service: Service) -> None:
    if not os.path.exists(service.path):
        raise TracekeepError(f"no service is installed at {service.path}")
    for command in service.stop:
        _run(command)  # It fails if the service is not running, which is as wanted.
    os.remove(service.path)


def _run(command: list[str]) -> str | None:
    """Return what went wrong, if anything did."""
    try:
        done = subprocess.run(command, capture_output=True, errors="replace", check=False)
    except OSError as error:
        return error.strerror
    return (done.stderr.strip() or f"status {done.returncode}") if done.returncode else None
