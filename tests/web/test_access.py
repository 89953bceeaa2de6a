import os
import sys
import time

import pytest
from make_history import make_history
from support.credentials import github_token
from web.support import checked, crawl, plant, text_of

from tracekeep import Ledger
from tracekeep.ledger import open_proof

PAGES = [
    "/",
    "/?q=timeout",
    "/sessions/1",
    "/sessions/1/export",
    "/sessions/1/proof",
    "/items/100000000",
    "/items/100000000/text",
    "/items/100000000/images/0",
    "/records/1",
    "/s/b",
    "/usage",
    "/stats",
    "/sql?q=SELECT+1",
    "/status",
    "/ledger",
    "/sessions/absent",
]


def test_only_the_token_opens_pages(home, history, serve, cli):
    make_history(home)
    history.sync()
    api_key = cli("ledger", "owner", "add", "acme").stdout.strip()
    served = serve()
    name = next(iter(served.client.cookies))
    wrong = [
        {},
        {"x-api-key": api_key},
        {"authorization": f"Bearer {api_key}"},
        {"cookie": f"{name}={api_key}"},
        {"cookie": f"{name}="},
        {"authorization": b"Bearer \xff"},
    ]
    for path in [*PAGES, "/?token=", f"/?token={api_key}", "/?token=%ff%00"]:
        for headers in wrong:
            response = served.stranger.get(path, headers=headers)
            assert (response.status_code, "checkout" in response.text) == (401, False)
    assert served.stranger.post("/status/audit").status_code == 401
    assert served.stranger.get("/health").json() == {"status": "ok"}
    assert served.stranger.get("/v1/agents", headers={"x-api-key": api_key}).status_code == 200
    served.get("/v1/agents", 401)
    assert (
        served.stranger.get("/", headers={"authorization": f"Bearer {served.token}"}).status_code
        == 200
    )

    first = served.stranger.get(f"{served.link}&offset=1")
    assert "HttpOnly" in first.headers["set-cookie"]
    assert served.token not in first.headers["set-cookie"] + first.text
    assert "default-src 'none'" in first.headers["content-security-policy"]
    assert "unsafe" not in first.headers["content-security-policy"]
    assert first.headers["cache-control"] == "no-store"
    assert (
        "Secure"
        in served.stranger.get(served.link, headers={"x-forwarded-proto": "https"}).headers[
            "set-cookie"
        ]
    )


def test_foreign_hosts_and_origins_are_refused(serve):
    served = serve("--allow-host", "https://Keep.example:8443/")
    port = served.url.rpartition(":")[2]
    cases = [
        ({"host": "evil.example"}, 403),
        ({"host": f"localhost.evil.example:{port}"}, 403),
        ({"host": "evil.example@localhost"}, 403),
        ({"host": "192.0.2.1"}, 403),
        ({"host": "["}, 403),
        ({"origin": "http://evil.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"host": "keep.example", "origin": "https://keep.example:1"}, 403),
        ({"origin": served.url}, 200),
        ({"host": "LOCALHOST:9000"}, 200),
        ({"host": "[::1]:9000"}, 200),
        ({"host": "keep.example", "origin": "https://keep.example"}, 200),
        ({"origin": "https://keep.example"}, 200),
    ]
    for path in ("/ledger", "/health", "/openapi.json"):
        for headers, status in cases:
            response = served.stranger.get(
                path, headers={"authorization": f"Bearer {served.token}", **headers}
            )
            assert response.status_code == status, (path, headers)
    embedded = {"sec-fetch-site": "same-site", "sec-fetch-dest": "image"}
    assert served.client.get("/ledger", headers=embedded).status_code == 401


def test_bad_settings_are_named(cli, monkeypatch):
    assert "not a host's name" in cli("serve", "--allow-host", "*", code=1).stderr
    monkeypatch.setenv("TRACEKEEP_WEB_TOKEN", "short")
    assert "24 characters" in cli("serve", code=1).stderr


@pytest.mark.skipif(os.name == "nt", reason="the stand-in browser is a script")
def test_the_browser_is_given_a_token_that_works_once(serve, tmp_path, monkeypatch):
    browser, opened = tmp_path / "browser", tmp_path / "opened"
    browser.write_text(
        f"#!{sys.executable}\nimport sys\nopen({str(opened)!r}, 'w').write(sys.argv[1])\n"
    )
    browser.chmod(0o700)
    monkeypatch.setenv("BROWSER", str(browser))
    served = serve("--open")
    for _ in range(600):
        if opened.exists() and opened.read_text():
            break
        time.sleep(0.05)
    assert served.token not in opened.read_text()
    assert served.stranger.get(opened.read_text()).status_code == 200
    served.stranger.cookies.clear()
    assert served.stranger.get(opened.read_text()).status_code == 401


def test_no_page_or_download_has_a_secret(home, history, serve):
    secret = github_token()
    plant(home, history, f"use {secret} now")
    with Ledger() as ledger, ledger.cycle("planter", "two") as cycle:
        cycle.tool_calling("env", "", f"{'x ' * 5000}{secret}")
        cycle.forecast("Will it hold?", 0.9)
    history.sync()
    served = serve()
    assert "1 likely secret" in text_of(checked(served, "secrets"))
    checked(served, "audit")
    relations = ("items", "sessions", "records", "blobs", "trace_records")
    pages = crawl(served, "/?q=needle", *(f"/sql?q=SELECT+*+FROM+{name}" for name in relations))
    assert [url for url, page in pages.items() if secret[8:24] in page.text] == []
    assert sum("[masked:" in page.text for page in pages.values()) > 30
    assert "Nothing matches" in served.get("/", q=secret[4:20], mode="substring").text

    proofs = [page for url, page in pages.items() if "/ledger/" in url and "/proof" in url]
    assert len(proofs) > 5
    for proof in proofs:
        opened = open_proof(iter(proof.content.splitlines(True)), served.key, partial=True)
        assert not any(secret.encode() in data for data in opened.content.values())
        assert opened.report.partial == ("secrets-withheld" in proof.headers["content-disposition"])


def test_the_token_may_be_pasted_in_any_way_and_a_wrong_one_is_told(serve):
    served = serve()
    token, link = served.token, served.link
    pasted = (f"  {token}\t", f'"{token}"', link, f"Open the web view: {link} ", f"{link}&q=a#b")
    for given in (*pasted, f"{link[:-5]} {link[-5:]}"):
        served.stranger.cookies.clear()
        assert served.stranger.get("/ledger", params={"token": given}).status_code == 200, given
    served.stranger.cookies.clear()
    assert "not this server's token" not in text_of(served.stranger.get("/"))
    for given in (token[:-1], f"{link}x", "?token=", " "):
        refused = served.stranger.get("/", params={"token": given, "q": '"><b>'})
        assert refused.status_code == 401 and "not this server's token" in text_of(refused)
        assert 'name="q" value="&#34;&gt;&lt;b&gt;"' in refused.text
        assert token[:-1] not in refused.text
