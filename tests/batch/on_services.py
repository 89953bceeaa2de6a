"""`batch` on real Ray nodes and an S3 mock, all on loopback. `make test-batch` runs it."""

import ipaddress
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from builders import Pi
from pyarrow import fs
from support.parquet import Parquet, check_ids, facts
from support.queries import files_under

from tracekeep import InvalidInputError, StoreError
from tracekeep.batch import index_traces
from tracekeep.batch.loopback import NODE_OPTIONS, on_loopback

MOTO = Path(os.environ.get("MOTO", Path(__file__).parents[2] / ".tools/moto/bin/moto_server"))
TRACEKEEP = Path(sys.executable).with_name("tracekeep")


@pytest.fixture(autouse=True)
def ray_folders(scratch, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(scratch))
    with tempfile.TemporaryDirectory(dir="/tmp") as short:  # A socket's path has 107 bytes at most.
        monkeypatch.setenv("RAY_TMPDIR", short)
        yield


@pytest.fixture
def store(monkeypatch):
    """A filesystem with the bucket `fleet`, and a function from a path in it to its URI."""
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = {"endpoint_override": f"127.0.0.1:{port}", "scheme": "http", "region": "us-east-1"}
    query = "&".join(f"{name}={value}" for name, value in options.items())
    with subprocess.Popen(
        [MOTO, "-H", "127.0.0.1", "-p", str(port)], stderr=subprocess.DEVNULL
    ) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            s3 = fs.S3FileSystem(
                access_key="dummy", secret_key="dummy-secret", allow_bucket_creation=True, **options
            )
            s3.create_dir("fleet")
            yield s3, lambda path: f"s3://dummy:dummy-secret@{path}?{query}"
        finally:
            server.kill()


@contextmanager
def two_nodes():
    with on_loopback():
        from ray.cluster_utils import Cluster

        cluster = Cluster(shutdown_at_exit=False)
        try:
            for _ in range(2):
                cluster.add_node(num_cpus=1, **NODE_OPTIONS)
            yield cluster
        finally:
            cluster.shutdown()


def kill_a_busy_worker(node, done):
    """One of this node's own, in the middle of a part. Return whether there was one."""
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
    while not done.is_set():
        with suppress(psutil.Error):
            for worker in raylet.children(recursive=True):
                if any(file.path.endswith("evidence.db") for file in worker.open_files()):
                    worker.kill()
                    return True
    return False


def test_two_nodes_give_the_result_of_a_sync_though_a_worker_and_a_node_die(
    fleet, out, like_a_sync, scratch
):
    done, killed = threading.Event(), []
    with two_nodes() as cluster:
        (second,) = cluster.worker_nodes

        def kill():
            killed.extend(kill_a_busy_worker(node, done) for node in (cluster.head_node, second))
            second.kill_raylet()

        (killer := threading.Thread(target=kill)).start()
        try:
            report = index_traces(fleet, out, address=cluster.address, part_bytes=1, masked=False)
        finally:
            done.set()
            killer.join()
    assert (killed, report.failed) == ([True, True], [])
    assert report.regrouped > 0
    like_a_sync(fleet, out)
    assert list(scratch.glob("tracekeep-batch-*")) == list(out.glob("_tracekeep/staging/*")) == []


def test_from_and_to_an_object_store_on_a_ray_that_stays_on_loopback(
    fleet, store, history, tmp_path, home
):
    s3, uri = store
    Pi(30, cwd="/odd name #1 é%20").turn("a", "b").write(fleet / "odd name #1 é%20")
    for name, data in files_under(fleet).items():
        with s3.open_output_stream(f"fleet/in/{name.as_posix()}") as stream:
            stream.write(data)
    time.sleep(3)  # Until the objects' times can be trusted.
    command = [TRACEKEEP, "batch", uri("fleet/in"), uri("fleet/out"), "--json", "--no-mask"]
    addresses, programs = set(), set()
    with psutil.Popen([*command, "--cpus", "2"], stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                for each in (process, *process.children(recursive=True)):
                    programs.add(" ".join(each.cmdline()[:3]))
                    addresses |= {
                        a.ip for c in each.net_connections() for a in (c.laddr, c.raddr) if a
                    }
            time.sleep(0.1)
        assert (process.returncode, json.load(process.stdout)["failed"]) == (0, [])
    assert any("raylet" in each for each in programs) and addresses
    assert not any("dashboard.py" in each for each in programs)
    assert all(ipaddress.ip_address(each.removeprefix("::ffff:")).is_loopback for each in addresses)
    assert list(home.iterdir()) == []

    def check(path="fleet/out"):
        shutil.rmtree(copy := tmp_path / "copy", ignore_errors=True)
        for entry in s3.get_file_info(fs.FileSelector(path, recursive=True)):
            if entry.is_file:
                (local := copy / entry.path.removeprefix(f"{path}/")).parent.mkdir(
                    parents=True, exist_ok=True
                )
                local.write_bytes(s3.open_input_stream(entry.path).read())
        assert list(copy.glob("_tracekeep/staging/*")) == []
        check_ids(parquet := Parquet(copy))
        found, expected = facts(parquet), facts(history)
        for each in (found, expected):
            each["sources"] = sorted(
                repr(row).replace(str(fleet), "s3://fleet/in") for row in each["sources"]
            )
        assert found == expected

    history.sync(fleet)
    check()
    # A relative arrives, and is at once replaced by a file of the same size.
    for request in ("later", "other"):
        fork = Pi(1).turn("alpha", "a", "ls").fork(9).turn(request, "d")
        with s3.open_output_stream(f"fleet/in/z/{fork.place()}") as stream:
            stream.write(fork.data())
        report = index_traces(uri("fleet/in"), uri("fleet/out"), masked=False)
        assert 0 < report.files - report.reused <= 4
    history.sync(fork.write(fleet / "z"))
    check()
    for _ in range(2):
        report = history.export(to=uri("fleet/exported"), format="parquet", masked=False)
    assert "dummy" not in str(report)
    check("fleet/exported")
    with pytest.raises(StoreError, match="cannot use s3://absent/out") as refusal:
        index_traces(uri("fleet/in"), uri("absent/out"))
    assert "dummy" not in str(refusal.value)


def test_a_process_can_start_ray_twice_and_keeps_its_environment(tmp_path):
    for count in (1, 2):
        Pi(count).turn("a", "b").write(tmp_path / "in")
        assert (
            index_traces(tmp_path / "in", tmp_path / "out", cpus=1, text=False).rows["sessions"]
            == count
        )
    assert not {"RAY_AUTH_MODE", "RAY_AUTH_TOKEN", "RAY_USAGE_STATS_ENABLED"} & set(os.environ)


def test_a_cluster_has_no_number_of_cpus(fleet, out):
    with pytest.raises(InvalidInputError, match="cpus"):
        index_traces(fleet, out, address="127.0.0.1:1", cpus=2)
