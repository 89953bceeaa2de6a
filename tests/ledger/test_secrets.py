"""Secrets are masked in what is captured unasked, and withheld from what leaves the ledger."""

import asyncio
import json
from base64 import b64decode, b64encode
from dataclasses import dataclass
from string import ascii_lowercase
from urllib.parse import quote

import pytest
from ledger.support import chain, files_holding, python, run, thought, whole
from support.credentials import aws_key_id, github_token, jwt, noise, private_key
from support.mutation import rounds

from tracekeep.ledger import Ledger, VerificationError, open_proof, tool, verify
from tracekeep.secrets import mask_record

TOKEN = github_token()
# No rule knows it, and it changes when it is quoted.
PHRASE = 'corr"ect hörse\\battery'


class Client:
    def __init__(self, api_key):
        self.model, self.api_key = "weather-model-7", api_key

    def __repr__(self):
        return f"Client(model={self.model!r}, api_key={self.api_key!r})"


@dataclass
class Context:
    deps: Client
    env: dict


def stored(ledger):
    """All bodies and content of the Trace."""
    opened = open_proof(ledger.proof(agent="ada", reveal_secrets=True), ledger.key())
    return b"\n".join(
        [*(one.body or b"" for one in opened.records), *opened.content.values()]
    ).decode()


@pytest.mark.parametrize("secret", [TOKEN, aws_key_id(), jwt(), noise(32)])
def test_a_context_object_is_masked_before_it_is_signed(local, data, secret):
    @tool
    def look_up(context, city):
        return context.deps

    @tool
    async def fail(city):
        raise PermissionError(f"401 for api_key={secret} in {city}")

    context = Context(Client(secret), {"API_TOKEN": secret})
    with pytest.raises(PermissionError, match=secret), local.cycle("ada"):
        assert look_up(context, "Oslo").api_key == secret
        asyncio.run(fail("Bergen"))
    text = stored(local)
    assert files_holding(data, secret) == [] and text.count("[masked:") >= 5
    assert "weather-model-7" in text and "Oslo" in text and "in Bergen" in text
    assert verify(local.proof(agent="ada"), local.key()).complete


@pytest.mark.parametrize(
    ("given", "secret"),
    [
        (PHRASE, PHRASE),
        (PHRASE.encode(), PHRASE),
        (48151623, "48151623"),
        ("tiger", "tiger"),
        ({"X-Signed": "Bearer abc-def-ghi"}, "abc-def-ghi"),
        (Client("abc-def-ghi"), "abc-def-ghi"),
    ],
)
def test_an_omitted_value_is_masked_wherever_it_is_quoted(local, given, secret):
    @tool(omit=["hidden"])
    def call(url, hidden=given):
        raise ValueError(f"{secret} or {secret!r} or {json.dumps(secret, ensure_ascii=False)}")

    @tool
    def later():
        return {secret: [secret, "tigers of weather-model-7"]}

    with pytest.raises(ValueError), local.cycle("ada"), local.cycle("ada"):
        try:
            call(f"/?q={quote(secret)}&r=1")
        finally:
            later()
    text = stored(local)
    assert text.count("[masked:omitted]") == 12 and "tigers of weather-model-7" in text
    assert not [word for word in ("battery", "48151623", "abc-def", "tiger ") if word in text]


@pytest.mark.parametrize(
    "spell", [lambda key: f"{key[:12]}...", lambda key: b64encode(f"u:{key}".encode()).decode()]
)
def test_an_omitted_key_is_masked_when_cut_short_or_encoded(local, spell):
    key = "Vq7mZt2Lx9Rb4Nw8Kd3Hs6Pf"

    @tool(omit=["hidden"])
    def call(hidden):
        raise ValueError(f"bad {spell(hidden)} for bob")

    with pytest.raises(ValueError), local.cycle("ada"):
        call(key)
    assert spell(key)[4:12] not in stored(local) and "for bob" in stored(local)


@pytest.mark.parametrize("omit", [[], ["api_key"]])
def test_a_secret_stays_masked_when_the_agent_records_the_error(local, omit):
    key = noise(14, 5)

    @tool(omit=omit)
    def call(api_key):
        raise ValueError(f"rejected {api_key}")

    with local.cycle("ada", "c1") as cycle:
        with pytest.raises(ValueError) as raised:
            call(key)
        cycle.reflecting(f"It failed: {raised.value}", confidence=0.5)
        cycle.acting("log.in", "Gives up", {"why": [str(raised.value)], "tries": 1})
    assert key not in stored(local) and "It failed: rejected [masked:from-error]" in stored(local)
    parameters = local.session("ada", "c1")[-1]["parameters"]
    assert parameters == {"why": ["rejected [masked:from-error]"], "tries": 1}


def test_revealed_arguments_and_fields_are_stored_as_they_are(local):
    coin, market = "EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v", "KXHIGHNY-26JUL19-B85.5"
    key = noise(24, 6)

    def price(token, api_key):
        return {"markets": [{"market_key": market}], "note": f"token={token} {api_key}"}

    with local.cycle("ada", "plain"):
        tool(price)(coin, key)
    assert coin not in stored(local) and market not in stored(local)
    with local.cycle("ada", "c1"):
        tool(reveal=["token", "market_key"])(price)(coin, key)
    (call,) = local.session("ada", "c1")
    assert local.value(call["input_payload"])["token"] == coin and key not in stored(local)
    result = local.value(call["output_payload"])
    assert result["markets"] == [{"market_key": market}]
    assert result["note"].startswith(f"token={coin} [masked:")


@pytest.mark.parametrize(
    ("encoding", "start"),
    [("utf-16", ""), ("utf-16-le", ""), ("utf-16-be", ""), ("latin-1", "caf\xe9\0")],
)
def test_bytes_that_are_really_text_are_masked(local, encoding, start):
    with local.cycle("ada", "c1"):
        tool(lambda: f"{start}GH={TOKEN}\n".encode(encoding))()
    (call,) = local.session("ada", "c1")
    assert local.value(call["output_payload"]).decode(encoding).startswith(f"{start}GH=[masked:")


def test_a_payload_that_cannot_be_masked_is_not_stored(local, monkeypatch):
    monkeypatch.setattr("tracekeep.ledger.records.screening.find", lambda text: 1 / 0)
    with local.cycle("ada"):
        assert tool(lambda: TOKEN)() == TOKEN
    assert "could not be masked" in stored(local) and TOKEN not in stored(local)


def test_a_password_is_masked_where_it_is_quoted_without_its_name(local):
    password, other = noise(14, 1), local.cycle("ada")

    @tool(cycle=other)
    def log_in(password):
        return f"Welcome, {password}"

    with pytest.raises(ValueError), local.cycle("ada"):
        log_in(password)
        tool(lambda: {"url": f"/?p={quote(password)}"})()
        raise ValueError(f"Refused {password} for bob")
    text = stored(local)
    assert password not in text and "Welcome, [masked:" in text and "] for bob" in text


@pytest.mark.parametrize("omit", [[], ["password"]])
def test_bytes_are_masked_inside_arguments_and_in_any_encoding(local, omit):
    password = noise(14, 2)

    @tool(omit=omit)
    def post(body, password):
        return f"caf\xe9 {TOKEN}".encode("latin-1")

    with local.cycle("ada", "c1"):
        post(f"user=bob&p={password}".encode(), password)
    (call,) = local.session("ada", "c1")
    assert b64decode(local.value(call["input_payload"])["body"]).startswith(b"user=bob&p=[masked:")
    assert local.value(call["output_payload"]).startswith(b"caf\xe9 [masked:")


@pytest.mark.parametrize("name", ["pw", "psk", "salt", "senha", "kennwort", "密码"])
def test_a_short_password_under_a_rare_name_is_masked(local, name):
    with local.cycle("ada"):
        tool(lambda: {name: "xK9vT2qLm8"})()
    assert "xK9vT2qLm8" not in stored(local)


def test_the_rules_load_before_they_are_needed_and_plain_calls_do_not_wait(data):
    code = """import sys, threading; from tracekeep.ledger import Ledger, tool
asked, allowed = threading.Event(), threading.Event()
import kingfisher_sdk; rules = kingfisher_sdk.Rules
def slow_rules(*arguments, **options):
    asked.set(); print(allowed.wait(60))
    return rules(*arguments, **options)
kingfisher_sdk.Rules = slow_rules
weather = tool(lambda city, days: {"rain": 0.25, "text": "Mostly dry"})
print(threading.active_count())
with Ledger(sys.argv[1]) as ledger, ledger.cycle("ada", "c1"):
    print(asked.wait(60))
    weather("Oslo", 3)
    print(len(ledger.session("ada", "c1")))
    allowed.set()"""
    with python(code, data) as process:
        assert process.stdout.read().split()[:4] == ["1", "True", "1", "True"]


@pytest.fixture
def leaky(ledger):
    """The ids of the records that hold a secret, among some that hold none."""
    password, cycle = noise(14, 3), ledger.cycle("ada", "c1")
    cycle.forecast("Rain?", 0.7)
    escaped = json.dumps(thought(prompt=TOKEN)).replace("ghp_", "\\u0067hp\\u005f")
    acks = [
        cycle.thinking(f"Try {password} again"),
        cycle.acting("log.in", "Logs in", {"password": password}),
        cycle.tool_calling("cat", "key.pem", private_key().split("\n")),
        cycle.tool_calling("env", "all", f"{'x ' * 40_000}{TOKEN}"),
        ledger.append(escaped),
    ]
    cycle.resolve("Rain?", True)
    cycle.close()
    return [ack.record_id for ack in acks], (password, TOKEN[4:], noise(64, 2))


def test_proofs_withhold_secrets_and_say_so(ledger, leaky, caplog):
    ids, secrets = leaky
    for scope in (
        {"agent": "ada"},
        {"agent": "ada", "session_id": "c1"},
        {"agent": "ada", "since": 1},
    ):
        proof = b"".join(ledger.proof(**scope))
        assert not [one for one in secrets if one.encode() in proof]
        assert "Withheld for likely secrets: 5 of the records" in caplog.messages.pop()
        with pytest.raises(VerificationError, match="said to hold a secret"):
            verify(proof, ledger.key())
        report = verify(proof, ledger.key(), partial=True)
        assert [gap.record_id for gap in report.missing] == ids
        assert verify(ledger.proof(**scope, reveal_secrets=True), ledger.key()).complete
    for options in ({}, {"upstream": True}, {"content": False}):
        told = []
        proof = b"".join(ledger.proof(ids[3], on_secrets=told.extend, **options))
        assert told == ids[3:4] and verify(proof, ledger.key(), partial=True).records == 1


def test_a_proof_withholds_just_the_records_that_masking_would_change(local):
    """The quick look at a whole batch must miss nothing that a close look at each payload finds."""
    forms = (
        "{}",
        "export DB_PASSWORD={}",
        'password: "{}"',
        "pg://u:{}@db/x",
        "curl -u a:{} x",
        "a\n{}\tb",
    )
    ids = set()
    for number, dice in enumerate(rounds(400)):
        word = noise(5, number, ascii_lowercase)
        secret = dice.choice([github_token(number), noise(dice.choice([10, 24]), number), word])
        value = dice.choice(forms).format(secret)
        for _ in range(dice.randrange(4)):
            name = dice.choice(["note", "password", "api_key"])
            value = dice.choice([{name: value}, ["--token", value], [value], json.dumps(value)])
        ack = local.cycle("ada").other("note", {"value": value})
        body = json.dumps(local.record(ack.record_id)["data"], separators=(",", ":")).encode()
        if mask_record(body) != body:
            ids.add(ack.record_id)
    told = []
    list(local.proof(agent="ada", on_secrets=told.extend))
    assert set(told) == ids and 100 < len(ids) < 350


def test_a_password_stays_withheld_when_the_record_that_names_it_is_left_out(ledger):
    password, cycle = noise(14, 4), ledger.cycle("ada")
    named = cycle.acting("log.in", "Logs in", {"password": password})
    quoted = cycle.thinking(f"Try {b64encode(password.encode()).decode()} again")
    innocent = cycle.thinking("It worked")
    for scope in ({"record_id": quoted.record_id}, {"agent": "ada", "withhold": [named.record_id]}):
        told = []
        list(ledger.proof(**scope, on_secrets=told.extend))
        assert told == [quoted.record_id]
    assert verify(ledger.proof(innocent.record_id), ledger.key()).complete


def test_the_reason_for_an_erasure_does_not_keep_the_secret(local, admin):
    (leak,) = chain(local, 1, prompt=TOKEN)
    admin.erase([leak], reason=f"It held {TOKEN}")
    assert TOKEN not in stored(local) and "It held [masked:" in stored(local)
    assert verify(local.proof(agent="ada"), local.key()).complete


def test_a_public_folder_withholds_secrets(ledger, leaky, tmp_path):
    ledger.export("ada", tmp_path / "public")
    assert [files_holding(tmp_path / "public", one) for one in leaky[1]] == [[], [], []]
    assert "5 withheld" in (tmp_path / "public/index.html").read_text()
    assert verify(tmp_path / "public", ledger.key(), partial=True).withheld == 5


def test_the_owner_still_scores_and_explains_all_of_it(ledger, leaky):
    assert ledger.score("ada").as_shown is None
    assert ledger.why(leaky[0][3]).missing == []


def test_the_commands_say_what_they_withhold(local, admin, data, tmp_path):
    (leak,), out = chain(local, 1, prompt=TOKEN), tmp_path / "out"
    chain(local, 1)
    for command in (["prove", leak, "-o", out], ["ledger", "export", "ada", tmp_path / "public"]):
        assert f"({leak[:8]})" in run(*command).stderr
        assert json.loads(run(*command, "--json").stdout)["withheld_for_secrets"] == [leak]
        run("verify", command[-1], "--key", local.key(), status=1)
        assert "Withheld" not in run(*command, "--reveal-secrets").stderr
        run("verify", command[-1], "--key", local.key())
    assert TOKEN not in run("prove", leak, "-o", "-").output
    run("sync", "--data", data)
    run("audit", "--data", data)
    assert TOKEN in run("record", leak, "--data", data).stdout
    admin.erase([leak])
    assert verify(local.proof(agent="ada"), local.key()).complete


def test_the_server_withholds_secrets_unless_asked(http):
    record_id = http.post("/v1/records", json=whole(http.agent, prompt=TOKEN)).json()["record_id"]
    for more, withheld in (({}, "1"), ({"reveal_secrets": True}, "0")):
        response = http.post("/v1/proofs", json={"record_id": record_id, **more})
        assert response.headers["x-withheld-for-secrets"] == withheld
        assert (TOKEN in response.text) == bool(more)


def test_the_notices_of_the_log_are_not_taken_for_secrets(data, tmp_path):
    with Ledger(data) as ledger:
        ledger.use_agent_key("ada", tmp_path / "ada.key")
        chain(ledger, 1)
        assert verify(ledger.proof(agent="ada"), ledger.key()).complete


def test_repeats_of_an_erased_secret_stay_out_of_proofs_and_folders(local, admin, tmp_path):
    password = noise(20)
    cycle = local.cycle("ada", "c1")
    giving = cycle.thinking(f"connect to postgres://ada:{password}@db.example.org/shop")
    quoting = cycle.thinking(f"try {password} first")
    citing = local.cycle("bob").thinking(f"she tried {password}", cites=quoting)
    admin.erase([giving.record_id], rewrite=False)
    for scope in (
        {"agent": "ada"},
        {"agent": "ada", "session_id": "c1"},
        {"record_id": quoting.record_id},
        {"record_id": citing.record_id, "upstream": True},
    ):
        assert password.encode() not in b"".join(local.proof(**scope))
        assert password.encode() in b"".join(local.proof(**scope, reveal_secrets=True))
    assert all(password not in path.read_text() for path in local.export("ada", tmp_path / "out"))
    admin.erase([quoting.record_id], rewrite=False)
    assert verify(local.proof(agent="ada"), local.key()).complete
