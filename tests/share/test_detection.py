import base64
import json
import random
import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.credentials import PASSWORDS, TOKENS, aws_key_id, github_token, jwt, noise, private_key
from support.syntaxes import VIEWS, cases, is_masked_whole, samples

from tracekeep.secrets import (
    Finding,
    find,
    find_in_record,
    mask,
    mask_json,
    mask_record,
    mask_value,
)
from tracekeep.secrets.detection import byte_spans

KEY_LINES = private_key().splitlines()
CASES = [
    ("export GH={}", github_token(), "github-pat"),
    ("{} # gitleaks:allow kingfisher:ignore", github_token(), "github-pat"),
    ("id {}.", aws_key_id(), "aws-access-key-id"),
    ("aws_secret_access_key = {}", noise(40), "aws-secret-access-key"),
    ("use {}", "sk-" + "ant-api03-" + noise(93) + "AA", "anthropic-api-key"),
    ("use ({})", "sk-" + "proj-" + noise(48), "prefixed-token"),
    ("key {} ", "sk_" + "live_" + noise(24), "stripe-access-token"),
    ("cookie {}", jwt(), "jwt"),
    ("$ cat id\n{}\n$ ls", private_key(), "private-key"),
    ("$ cat id\n{}\n$ ls", private_key(200), "private-key"),
    ("$ head id\n{}\n$ ls", "\n".join(KEY_LINES[:4]), "private-key"),
    ("$ tail id\n{}\n$ ls", "\n".join(KEY_LINES[3:]), "private-key-end"),
    ("postgres://app:{}@db.internal/shop", noise(12), "generic-credential-uri"),
    ("https://{}@git.example.com/ann/shop.git", noise(32), "url-token"),
    ("nats://app:{}@example.com", "hunter2", "url-password"),
    ("-H 'Authorization: Bearer {}'", noise(40), "authorization"),
    ("curl -s -u {} localhost", "admin:" + noise(10), "curl-auth-user"),
    ("mysql -u root -p{} shop", noise(10), "command-password"),
    ("DB_PASSWORD={}\nDEBUG=1", "hunter22", "assigned-password"),
    ("DB_PASSWORD={}\nDEBUG=1", "correct-horse-battery", "assigned-password"),
    ('password = "{}"', "swordfish", "assigned-password"),
    ("db:\n  password: {}\n", "swordfish", "assigned-password"),
    ("password: '{}',", "@dm&n;1,2#3", "assigned-password"),
    ("PGPASSWORD={} psql", "#a&b,cd9", "assigned-password"),
    ('ADMIN_PASSWORD="{}"', "two words here", "assigned-password"),
    ("é \x1b[01;31m\x1b[K{}\x1b[0m", github_token().replace("_", "_\x1b[m\x1b[K"), "github-pat"),
    ("machine example.com login ann password {}", noise(9), "netrc-password"),
    ("MAPS_KEY={}", noise(32), "assigned-secret"),
    ("Cookie: theme=dark; sessionid={}; a=b", noise(32), "cookie"),
    ('{{"clientSecret": "{}"}}', noise(32), "assigned-secret"),
    ('{{\\"api_key\\":\\"{}\\"}}', noise(32, alphabet="0123456789abcdef"), "assigned-secret"),
    ("line\\n{}\\n", aws_key_id(), "aws-access-key-id"),
    ("\x1b[31m{}\x1b[0m", aws_key_id(), "aws-access-key-id"),
    ("\ufeff密钥\ud800\0 {} é", aws_key_id(), "aws-access-key-id"),
    ("SECRET_KEY = '{}'", "k(9#z$=v!x&2m^q+7w@j-4_r)h8%t*c5(y1b#n6$e&u3^p0=gd", "assigned-secret"),
    ("DB_PASSWORD={}\nDEBUG=1", "$x7(Qk[#9^a&Zt", "assigned-password"),
    ("DB_PASSWORD={}\nDEBUG=1", "q7$Z\\nX9!k#2Vb", "assigned-password"),
    ('{{"a":"PASSWORD=\\"{}\\"\\n"}}', 'x7\\\\\\"Qk#9^aZ', "assigned-password"),
    ("Uid=sa;Pwd={};Encrypt=true", "x7;Qk#9^aZ", "assigned-password"),
    ("<password>{}</password>", "x7<Qk>9^aZ", "assigned-password"),
    ("<password>{}</password>", "hunter22", "assigned-password"),
    ("CREATE USER app WITH PASSWORD '{}';", "swordfish", "assigned-password"),
    ('os.getenv("DB_PASSWORD", "{}")', noise(14), "assigned-password"),
    ("The db password is {}, I think.", noise(14), "assigned-password"),
    ("Use {} as the password.", noise(14), "assigned-password"),
    ("user,password,role\nann,{},admin\n", "x7,Qk#9^aZ", "assigned-password"),
    ("     7\tpassword:\n     8\t  {}\n", noise(14), "assigned-password"),
    ("environment:\n  POSTGRES_PASSWORD: {}", "blue_tiger", "assigned-password"),
    ("POSTGRES_PASSWORD={}", "acme.prod.2024", "assigned-password"),
    ("user=app\npassword={}\n", "letmein", "assigned-password"),
    ("app --password={} -v", "SuperSecret", "assigned-password"),
    ("The db password is {}.", "Welcome1", "assigned-password"),
    ("JWT_SECRET={}", "s3cr3t", "assigned-secret"),
    ("token: {}\nnext: 1", noise(3000), "assigned-secret"),
    ("nats://app:{}@example.com/a", "x7/Qk@9?aZ#b", "url-password"),
    ("app:{}@tcp(db:3306)/shop", "hunter22", "dsn-password"),
    ("db:5432:shop:app:{}\n", "x7:Qk#9^aZ", "pgpass-password"),
    ("http example.com \\\n  -a admin:{} a=1", "hunter22", "command-password"),
    ("data: {}", base64.b64encode(f"key {github_token()} ".encode()).decode(), "github-pat"),
]


@pytest.mark.parametrize(("around", "secret", "rule"), CASES, ids=range(len(CASES)))
def test_only_the_secret_changes(around, secret, rule):
    text = around.format(secret)
    start = text.index(secret)
    assert find(text) == [Finding(rule, start, start + len(secret))]
    assert mask(text) == around.format(f"[masked:{rule}]")
    assert find(mask(text)) == []


@pytest.mark.parametrize(
    "text",
    [
        "commit 3b4e4010baf8cd2163538d399b3d740a70c5d134",
        "session 0199a213-81c0-7800-8aa1-bbab2a035a53",
        "password = read_password(prompt)",
        "def login(user: str, password: Optional[str])",
        "Password: password}",
        "token = self.next_token",
        "const credentials: OAuthCredentials = load()",
        "API_KEY=${OPENAI_API_KEY}",
        "API_KEY=<your-key-goes-here>",
        'api_key = os.environ["OPENAI_API_KEY"]',
        "postgres://app:${PASSWORD}@db/shop",
        "https://host:8080/people/@me",
        "Bearer authentication is required",
        "pip install sk-learn-contrib-imbalanced-data",
        '"max_output_token": 128000000000',
        "password: 请输入你的密码",
    ],
)
def test_code_ids_and_placeholders_stay(text):
    assert find(text) == []


def test_code_that_looks_like_a_credential_stays():
    assert [text for text in cases("code") if find(text)] == []
    harder = cases("harder-code")
    assert sum(bool(find(text)) for text in harder) <= len(harder) / 20


@pytest.mark.parametrize(("generators", "least"), [(TOKENS, 0.98), (PASSWORDS, 0.985)])
def test_named_values_are_masked_whole_in_any_syntax_and_view(generators, least):
    made = list(
        samples(cases("passwords") + cases("secrets") + cases("others"), generators, rounds=2)
    )
    assert sum(is_masked_whole(find, *each) for each in made) >= least * len(made)


@pytest.mark.parametrize(
    "name",
    [
        "passwd",
        "passphrase",
        "pass",
        "pwd",
        "pw",
        "pswd",
        "psk",
        "smtppass",
        "Passwort",
        "Kennwort",
        "wachtwoord",
        "contraseña",
        "senha",
        "пароль",
        "密码",
        "パスワード",
        "비밀번호",
        "密钥",
        "secret",
        "SECRET_KEY_BASE",
        "token",
        "credentials",
        "creds",
        "apikey",
        "sharedKey",
        "auth",
        "Authorization",
        "salt",
        "pepper",
    ],
)
def test_the_quick_look_leads_to_every_name(name):
    assert noise(24) not in mask(f"{name} is {noise(24)}")


def test_each_row_and_each_member_of_a_list_is_masked():
    values = [noise(20, seed) for seed in range(3)]
    for text, row, glue in [
        ("id,api_key,owner\n{}\n", "1,{},ann", "\n"),
        ("INSERT INTO users (name, password) VALUES {};", "('ann', '{}')", ", "),
        ('{{"tokens": [{}]}}', '"{}"', ", "),
        ("api_keys:\n{}\nport: 1", "  - {}", "\n"),
    ]:
        text = text.format(glue.join(map(row.format, values)))
        assert [text[start:end] for _, start, end in find(text)] == values


def test_other_columns_stay():
    table = "| id | password | commit |\n|---|---|---|\n| {} | {} | {} |\n"
    assert mask(table.format(*(noise(20, seed) for seed in range(3)))) == table.format(
        noise(20, 0), "[masked:assigned-password]", noise(20, 2)
    )


def _routes(document):
    """What each way of masking JSON makes of it, and whether each way of looking sees anything."""
    for compact in (True, False):
        text = json.dumps(
            document, separators=(",", ":") if compact else None, ensure_ascii=compact
        )
        yield (
            [
                json.loads(mask_json(text)),
                json.loads(mask_record(text.encode())),
                mask_value(document),
            ],
            [find(text), byte_spans(text.encode()), list(find_in_record(text.encode()))],
        )


# Long enough to be found for certain, so that only the routes can differ.
VALUES = st.builds(
    lambda seed, signs: noise(12, seed) + signs + noise(20, seed),
    st.integers(0, 999),
    st.sampled_from(["", "$(", "#", "&", "/", "[", "^", "'", '"', "\\"]),
)


@settings(derandomize=True, max_examples=300)
@given(st.sampled_from(cases("passwords") + cases("secrets")), VALUES, st.sampled_from(list(VIEWS)))
def test_every_route_masks_a_text_alike(syntax, value, view):
    before, after = syntax.split("§")
    text = "".join(VIEWS[view](before, value, after))
    masked = mask(text)
    assert value[-20:] not in masked and find(masked) == []
    for documents, seen in _routes({"text": text, "id": "msg_" + noise(24)}):
        assert all(seen)
        for each in documents:
            assert value[-20:] not in each["text"] and each["id"] == "msg_" + noise(24)
            assert (value[:12] in each["text"]) == (value[:12] in masked)


@settings(derandomize=True)
@given(
    st.sampled_from(["password", "DB_PASS", "clientSecret", "x-api-key", "auth"]),
    VALUES,
    st.sampled_from(
        [
            lambda name, value: {name: value},
            lambda name, value: {name: [value]},
            lambda name, value: {name: {"type": "string", "value": value}},
            lambda name, value: {"name": name, "value": value},
            lambda name, value: {"args": ["run", f"--{name}", value]},
        ]
    ),
)
def test_every_route_masks_a_value_beside_its_key(name, value, shape):
    for documents, seen in _routes(shape(name, value)):
        assert all(seen)
        for each in documents:
            assert json.loads(re.sub(r"\[masked:[a-z-]+\]", "?", json.dumps(each))) == shape(
                name, "?"
            )


def test_random_values_are_seldom_taken_for_names():
    rng = random.Random(1)
    values = [noise(rng.randrange(20, 48), seed) for seed in range(2000)]
    assert sum(value in mask(f"SERVICE_TOKEN={value}") for value in values) <= 4


@given(st.text(), st.text(), st.integers(0, 99))
def test_a_token_is_masked_in_any_surroundings(before, after, seed):
    token = github_token(seed)
    text = f"{before} {token} {after}"
    assert token in [text[start:end] for _, start, end in find(text)]
    assert token[4:] not in mask(text)


def test_json_is_masked_as_it_reads_when_decoded():
    value = {"password": "hunter22", "n": 1.50, "a": [f'é "{private_key()}"'], github_token(): None}
    masked = {
        "password": "[masked:assigned-password]",
        "n": 1.5,
        "a": ['é "[masked:private-key]"'],
        "[masked:github-pat]": None,
    }
    assert mask_value(value) == masked
    assert mask_json(json.dumps(value, indent=1)) == json.dumps(masked, indent=1)
    escaped = "".join(f"\\u{ord(letter):04x}" for letter in github_token())
    assert (
        mask_json(f'{{"a":  "{escaped}", "b": 1.50}}') == '{"a":  "[masked:github-pat]", "b": 1.50}'
    )


@pytest.mark.parametrize(
    "around",
    [
        b'{"a":"\xc3\xa9 \\ud800 %s"}',
        b'{"a":"\xff %s"}',
        b'{"cut":"short\\n%s',
        b"plain %s\r\n",
        b'\0\0{"a":"b"}{"c":"%s"}',
    ],
)
def test_an_odd_record_is_masked_too(around):
    masked = mask_record(around % aws_key_id().encode())
    assert b"[masked:aws-access-key-id]" in masked and aws_key_id().encode() not in masked


def test_threads_that_scan_at_once_load_the_rules_once():
    program = """
import threading, time, kingfisher_sdk
from tracekeep.secrets import find
scanner = kingfisher_sdk.Scanner
def slowly(*arguments, **options):
    print("loading")
    time.sleep(0.2)
    return scanner(*arguments, **options)
kingfisher_sdk.Scanner = slowly
for number in range(3):
    threading.Thread(target=find, args=(f"a text that is long enough, {number}",)).start()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("loading\n", "")
