import os
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest


class Served:
    """A running `tracekeep serve`. `get` has the token's cookie, and `stranger` has nothing."""

    def __init__(self, stack, options):
        command = [sys.executable, "-m", "tracekeep", "serve", "--port=0", *options]
        process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        self.stop = process.terminate
        stack.callback(self.stop)
        self.url, self.key, self.link = (process.stdout.readline().split()[-1] for _ in range(3))
        self.token = self.link.partition("token=")[2]
        settings = {"base_url": self.url, "trust_env": False, "timeout": 60}
        self.stranger = stack.enter_context(httpx.Client(**settings))
        self.client = stack.enter_context(httpx.Client(follow_redirects=True, **settings))
        self.client.get(self.link)

    def get(self, path, status=200, **parameters):
        response = self.client.get(path, params=parameters or None)
        assert response.status_code == status, (path, response.text[-1500:])
        return response


@pytest.fixture
def serve(home):
    assert os.environ["HOME"] == str(home)
    with ExitStack() as stack:
        yield lambda *options, sync=False: Served(stack, [*options, *["--no-sync"] * (not sync)])
