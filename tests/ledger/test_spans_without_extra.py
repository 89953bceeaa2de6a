"""Without the extra `otlp`, JSON is still taken, and protobuf gets an error that names it."""

import os

import httpx
import pytest
from builders.otlp import as_json, as_protobuf, forecast
from ledger.support import serving


@pytest.fixture(autouse=True)
def without_extra(tmp_path, monkeypatch):
    """For the processes that a test starts."""
    (tmp_path / "hiding").mkdir()
    for package in ("google", "opentelemetry"):
        (tmp_path / "hiding" / f"{package}.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "hiding"), prepend=os.pathsep)


def test_a_server_takes_json_and_says_what_protobuf_needs(data, admin):
    key, spans = admin.owners.add("ops")[1], forecast().spans
    with serving(data) as (_, url):

        def post(body, media_type):
            headers = {"x-api-key": key, "content-type": media_type}
            return httpx.post(f"{url}/v1/traces", content=body, headers=headers, timeout=60)

        assert post(as_json(spans), "application/json").status_code == 200
        assert post(b"{", "application/json").status_code == 400
        refusal = post(as_protobuf(spans), "application/x-protobuf")
    assert refusal.status_code == 415 and b"the extra `otlp`" in refusal.content
