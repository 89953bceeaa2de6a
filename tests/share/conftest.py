import pytest
from builders import Claude, Codex, Pi
from support import credentials

from tracekeep import History

TOKEN = credentials.github_token()
PASSWORD = credentials.noise(14, "password")
KEY = credentials.private_key()
KEY_ID = credentials.aws_key_id()


@pytest.fixture
def leaks():
    """Which pieces of the planted secrets a value shows, in any case or as hex."""
    secrets = [TOKEN[4:], KEY_ID, PASSWORD, *KEY.splitlines()[1:-1]]
    pieces = {each[start : start + 7] for each in secrets for start in range(len(each) - 6)}
    pieces = {form.lower() for piece in pieces for form in (piece, piece.encode().hex())}
    return lambda value: [
        piece for shown in [str(value).lower()] for piece in pieces if piece in shown
    ]


@pytest.fixture
def leaky(synced):
    """A Session with secrets on every route by which text leaves, and their values."""
    trace = Claude("leaky", cwd=f"/work/{KEY_ID}")
    # The Session's opening words are cut in the middle of the token.
    trace.ask(f"deploy the shop {'now ' * 42}{TOKEN} please")
    trace.run(
        f"deploy --password {PASSWORD} | sh -c 'login --token \"{TOKEN}\"'", f"ok\n{KEY}\ndone"
    )
    trace.run(f"mysql -u root -p{PASSWORD} shop", "denied", 1)
    trace.run(f"{TOKEN}\n{KEY}", "command not found", 127)
    trace.use(
        "Edit",
        "edited",
        notes={"structuredPatch": [{"lines": [f"+{line}" for line in KEY.splitlines()]}]},
        file_path=f"/work/{TOKEN}.txt",
        old_string="a",
        new_string=KEY,
    )
    trace.use("Login", "welcome", user="ann", password=PASSWORD)
    child = trace.delegate(f"check {TOKEN}", "checked").answer(f"{TOKEN} works")
    trace.answer(f"Deployed with `{TOKEN}`.").note("custom-title", customTitle=f"about {TOKEN}")
    others = [
        kind(1).turn("log in", "in", f"login --password {PASSWORD}", TOKEN) for kind in (Codex, Pi)
    ]
    history = synced(trace, child, *others)
    history.set_metadata(trace.id, f'{{"password": "{PASSWORD}", "label": "shop"}}')
    trace.token, trace.password, trace.key = TOKEN, PASSWORD, KEY
    return trace


@pytest.fixture
def masked():
    with History(masked=True) as opened:
        yield opened
