"""A real PostgreSQL server on loopback, for tests and benchmarks. It needs no privileges."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

PROGRAMS = Path(__file__).parents[2] / ".tools" / "postgres"
PASSWORD = "pg-s3cret-for-tests"


class Cluster:
    def __init__(self, folder):
        self.folder, self.files = folder, folder / "files"
        # PostgreSQL refuses to run as root.
        self._user = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
        self._programs = PROGRAMS.resolve()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        (folder / "password").write_text(PASSWORD)
        if self._user:
            for path in (folder, folder / "password"):
                shutil.chown(path, "nobody")
        login = ("--username=owner", "--pwfile=password", "--auth=scram-sha-256")
        self._run("initdb", *login, "--encoding=UTF8", "--locale=C", "--no-sync")
        with (self.files / "postgresql.conf").open("a") as settings:
            settings.write(f"port = {self.port}\nlisten_addresses = '127.0.0.1'\n")
            settings.write("unix_socket_directories = ''\nmax_connections = 200\n")

    def _run(self, program, *arguments):
        done = subprocess.run(
            [self._programs / program, *arguments],
            cwd=self.folder,
            env={"PGDATA": str(self.files), "HOME": str(self.folder), "PATH": os.defpath},
            capture_output=True,
            text=True,
            **self._user,
        )
        assert done.returncode == 0, done.stdout + done.stderr

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log=server.log")

    def crash(self):
        """Stop with no checkpoint and no farewell, so that the next start has to recover."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def url(self, database, user="owner"):
        return f"postgresql://{user}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self, options=""):
        name = f"db{uuid.uuid4().hex}"
        execute(self.url("postgres"), f"CREATE DATABASE {name} {options}")
        return self.url(name)


def execute(url, sql):
    """Run SQL on a ledger's tables behind its back, and return the rows."""
    with psycopg.connect(url, autocommit=True, options="-csearch_path=tracekeep") as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else []


@contextmanager
def running_cluster():
    with tempfile.TemporaryDirectory(prefix="tracekeep-postgres-") as folder:
        cluster = Cluster(Path(folder))
        cluster.start()
        try:
            yield cluster
        finally:
            if (cluster.files / "postmaster.pid").exists():
                cluster.crash()
