"""`tracekeep-verify`, built from its source distribution and installed in a clean environment."""

import json
import os
import random
import runpy
import subprocess
import sys
import tarfile
import tomllib
import venv
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from ledger.support import run, serving

from tracekeep.ledger.signing import ed25519
from tracekeep.proving.sessions.lines import HEADER

pytestmark = pytest.mark.embedded_only

ROOT = Path(__file__).parents[2]
PROJECT = ROOT / "packages" / "verify"
FIXTURES = Path(__file__).parent / "fixtures"


def build(project, target, folder):
    command = [sys.executable, "-m", "hatchling", "build", "-t", target, "-d", folder]
    subprocess.run(command, cwd=project, check=True, capture_output=True)
    return next(folder.iterdir())


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    with tarfile.open(build(PROJECT, "sdist", folder / "sdist")) as archive:
        archive.extractall(folder / "source", filter="data")
    wheel = build(next((folder / "source").iterdir()), "wheel", folder / "wheel")
    venv.create(folder / "venv")
    programs = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
    pip = [sys.executable, "-m", "pip", "--python", folder / "venv"]

    def call(*command, status=0):
        environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
        done = subprocess.run(
            list(map(str, command)),
            capture_output=True,
            encoding="utf-8",
            env=environment,
            cwd=folder,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr * bool(status)

    call(*pip, "install", "--quiet", "--no-compile", wheel)
    return SimpleNamespace(
        wheel=wheel,
        packages=json.loads(call(*pip, "list", "--format=json")),
        run=lambda *arguments, **options: call(
            programs / "tracekeep-verify", *arguments, **options
        ),
    )


@pytest.fixture
def bet(local):
    with local.cycle("ada") as cycle:
        cycle.observing("The odds moved", {"home": 2.1})
        cycle.forecast("Will home win?", 0.7)
        cycle.resolve("Will home win?", True)
        return cycle.acting("bet.place", "10 on home", {"stake": 10})


def test_it_is_five_packages_and_shares_no_file_with_tracekeep(small):
    assert len(small.packages) <= 5
    with zipfile.ZipFile(small.wheel) as wheel:
        assert all(name.startswith("tracekeep_verify") for name in wheel.namelist())
    ours, theirs = (
        tomllib.loads((at / "pyproject.toml").read_text("utf-8"))["project"]
        for at in (PROJECT, ROOT)
    )
    assert ours["version"] == theirs["version"]
    assert not ours["scripts"].keys() & theirs["scripts"].keys()


def test_it_answers_as_tracekeep_does(small, local, bet, tmp_path):
    proof, folder, key = tmp_path / "ada.proof", tmp_path / "public", ("--key", local.key())
    local.prove(proof, agent="ada")
    local.export("ada", folder)
    old = (FIXTURES / "format1.proof", "--key", FIXTURES / "format1.key", "--partial")
    for command in (
        ("verify", proof, *key, "--witness-key", local.key()),
        ("verify", folder, *key, "--json"),
        ("verify", *old, "--agent-key", FIXTURES / "format1.agent-key"),
        ("score", "--proof", proof, *key),
        ("score", "--proof", folder, *key, "--json"),
    ):
        assert small.run(*command) == run(*command).stdout
    why = ("why", bet.record_id, "--proof", proof, *key)
    assert small.run(*why) == run("ledger", *why).stdout
    proof.write_bytes(proof.read_bytes().replace(b"10 on home", b"99 on home"))
    assert "edited" in small.run(proof, *key, status=1)


def test_it_follows_a_url_with_the_memory_that_tracekeep_has(small, local, data, bet):
    local.update_agent("ada", public=True)
    with serving(data) as (_, url):
        command = ("verify", f"{url}/public/ada", "--key", local.key())
        assert "Verified" in small.run(*command)
        assert "Only grew" in run(*command).stdout
        scoring = ("score", "--proof", *command[1:])
        assert small.run(*scoring) == run(*scoring).stdout


def test_it_says_what_to_install_for_the_rest(small, local, bet, tmp_path):
    proof, key = tmp_path / "ada.proof", ("--key", local.key())
    local.prove(proof, agent="ada")
    for option in (("--tsa-cert", proof), ("--chain-rpc", "http://127.0.0.1:1")):
        assert "tracekeep-verify[anchors]" in small.run(proof, *key, *option, status=1)
    proof.write_text(json.dumps({"type": HEADER}))
    assert "pip install tracekeep" in small.run(proof, *key, status=1)
    assert "--proof" in small.run("score", "ada", status=2)


def test_both_distributions_judge_signatures_alike():
    is_valid = runpy.run_path(str(PROJECT / "ed25519.py"))["is_valid"]
    chance = random.Random(1)
    order, identity = 2**252 + 27742317777372353535851937790883648493, (1).to_bytes(32, "little")
    assert not is_valid(identity, b"any", identity + bytes(32))
    for _ in range(20):
        public, secret = ed25519.key_pair(chance.randbytes(32))
        message = chance.randbytes(40)
        signature = ed25519.sign(secret, message)
        assert is_valid(public, message, signature)
        flipped = (int.from_bytes(signature) ^ 1 << chance.randrange(512)).to_bytes(64)
        wrapped = (int.from_bytes(signature[32:], "little") + order).to_bytes(32, "little")
        for case in (
            (public, message, flipped),
            (public, message, signature[:32] + wrapped),
            (public, message + b".", signature),
            (chance.randbytes(32), message, signature),
        ):
            assert not is_valid(*case) and not ed25519.is_valid(*case)
