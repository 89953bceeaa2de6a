"""The manual's reverse proxy, as a real Caddy with TLS on loopback: `make test-proxy`."""

import ssl
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest
from builders import Claude
from ledger.services.counterparts import eventually, free_port, running
from ledger.support import installed
from playwright.sync_api import expect
from web.agents import eventful_trader
from web.in_chromium import browser  # noqa: F401

from tracekeep.ledger import Ledger

# Browsers take any name under `localhost` for loopback, and the server does not.
NAME = "keep.localhost"
# What `caddy reverse-proxy` does, except that it listens on loopback alone, and that its
# certificate comes from an authority of its own which it adds to no trust store.
CADDYFILE = """
{{
    admin off
    skip_install_trust
    auto_https disable_redirects
    ocsp_stapling off
    storage file_system ./storage
    servers {{
        protocols h1 h2
    }}
}}
https://{name}:{port} {{
    bind 127.0.0.1
    tls internal
    reverse_proxy {server} {{
        {setting}
    }}
}}
"""
# Caddy passes the browser's Host on, and nginx by default puts the server's address there.
SETTINGS = {"keeping the Host": "", "replacing the Host": "header_up Host {upstream_hostport}"}


@pytest.fixture
def proxy(tmp_path):
    def start(served, setting=""):
        port, folder = free_port(), tmp_path / "caddy"
        folder.mkdir()
        server = served.url.removeprefix("http://")
        values = {"name": NAME, "port": port, "server": server, "setting": setting}
        (folder / "Caddyfile").write_text(CADDYFILE.format(**values))
        stack.enter_context(running([installed("caddy"), "run"], folder, "obtained successfully"))
        trust = ssl.create_default_context(cafile=folder / "storage/pki/authorities/local/root.crt")
        client = stack.enter_context(httpx.Client(verify=trust, trust_env=False, timeout=60))

        def request(method, path, **headers):
            return client.request(
                method,
                f"https://127.0.0.1:{port}{path}",
                headers={"host": f"{NAME}:{port}", **headers},
                extensions={"sni_hostname": NAME},
            )

        def answers():
            try:
                return request("GET", "/health")
            except httpx.ConnectError:
                return None

        eventually(answers)
        return SimpleNamespace(url=f"https://{NAME}:{port}", request=request)

    with ExitStack() as stack:
        yield start


@pytest.mark.parametrize("setting", SETTINGS.values(), ids=SETTINGS)
def test_a_reader_can_do_everything_through_it(synced, serve, proxy, browser, cli, setting):  # noqa: F811
    trace = Claude("one").turn("Count the apples", "Seven")
    synced(trace)
    with Ledger() as ledger:
        made = eventful_trader(ledger)
    served = serve("--allow-host", NAME)
    url = proxy(served, setting).url
    with browser.new_context(ignore_https_errors=True) as context:
        page, asked = context.new_page(), []
        context.on("request", lambda request: asked.append(request.url))
        page.goto(f"{url}/?token={served.token}")
        (cookie,) = [each for each in context.cookies() if each["httpOnly"]]
        assert cookie["secure"]
        page.get_by_label("Search", exact=True).fill("apples")
        expect(page.locator("mark.hit")).to_have_text("apples")

        # Redirects, also the one that drops a final slash, must keep the proxy's address.
        for path in (f"/s/{trace.id}", "/ledger/", f"/ledger/records/{made.failed.record_id}"):
            assert page.goto(url + path).status == 200
        with page.expect_download() as download:
            page.get_by_text("Download a proof of the cycle").click()
        cli("verify", download.value.path(), "--key", served.key)

        page.goto(f"{url}/status")
        page.get_by_role("button", name="Audit").click()
        expect(page.locator("#audit .badge").first).to_have_text("Passed")
    assert [each for each in asked if not each.startswith(url)] == []


def test_it_opens_nothing_by_itself(serve, proxy, cli):
    api_key = cli("ledger", "owner", "add", "acme").stdout.strip()
    served = serve("--allow-host", NAME)
    request, bearer = proxy(served).request, f"Bearer {served.token}"
    assert request("GET", "/ledger").status_code == 401
    assert request("GET", "/ledger", authorization=bearer).status_code == 200
    assert request("GET", "/v1/agents").status_code == 401
    assert request("GET", "/v1/agents", **{"x-api-key": api_key}).status_code == 200
    foreign = {"authorization": bearer, "origin": "https://other.localhost"}
    assert request("POST", "/status/audit", **foreign).status_code == 403


def test_a_name_that_was_not_allowed_is_told_the_option(serve, proxy):
    refused = proxy(serve()).request("GET", "/")
    assert refused.status_code == 403 and "--allow-host" in refused.text
