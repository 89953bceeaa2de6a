"""A credential whose name is in the call or the question, and whose value stands alone."""

import pytest
from builders import Claude, Codex, Pi
from support.credentials import noise

from tracekeep import History

PASSWORD = noise(9) + "$(#" + noise(6, 1)
COMMIT = noise(40, 2, "0123456789abcdef")


def shown(synced, trace, tmp_path):
    """All that an export, the raw Records and `secrets` say."""
    history = synced(trace.answer("Done."))
    with History(masked=True) as masked:
        masked.export(trace.id, to=tmp_path / "out.jsonl")
        ids = masked.sql("SELECT record_id FROM records", limit=0).rows
        raw = "".join(str(masked.record(row["record_id"]).content) for row in ids)
    listed = [each.value for each in history.secrets(reveal=True).secrets]
    return (tmp_path / "out.jsonl").read_text(encoding="utf-8") + raw, listed


@pytest.mark.parametrize("builder", [Claude, Codex, Pi])
@pytest.mark.parametrize(
    "command",
    ["cat /run/secrets/db_password", "printenv API_TOKEN", "vault kv get -field=password kv/db"],
)
def test_what_a_command_prints_by_name_is_masked(builder, command, synced, tmp_path):
    text, listed = shown(synced, builder(1).ask("Go").run(command, PASSWORD + "\n"), tmp_path)
    assert PASSWORD not in text and listed == [PASSWORD]


@pytest.mark.parametrize(
    "go_on",
    [
        lambda trace: trace.answer("What is the database password?").ask(PASSWORD),
        lambda trace: trace.use("Read", f"     1\t{PASSWORD}", file_path="/srv/.vault_password"),
        lambda trace: trace.use("Write", "ok", file_path="/db_pass.txt", content=PASSWORD + "\n"),
        lambda trace: trace.use("type", "ok", element="Password box", ref="e12", text=PASSWORD),
        lambda trace: trace.run("ssh db", "ann@db's password: ").use("stdin", "ok", chars=PASSWORD),
    ],
)
def test_what_is_typed_or_answered_is_masked(go_on, synced, tmp_path):
    text, listed = shown(synced, go_on(Claude(1).ask("Go")), tmp_path)
    assert PASSWORD not in text and listed == [PASSWORD]


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("git commit -qm 'Fix the password reset' && git rev-parse HEAD", COMMIT),
        ("echo $TOKEN_FILE", noise(12)),
        ("openssl rand -base64 12", noise(16)),
        ("grep -rl password src", "src/login/form.py"),
    ],
)
def test_other_lone_values_stay(command, output, synced, tmp_path):
    text, listed = shown(synced, Claude(1).ask("Go").run(command, output), tmp_path)
    assert output in text and listed == []
