"""Notes and keys against the rules of C2SP's signed-note and tlog-checkpoint."""

from base64 import b64encode

import pytest

from tracekeep.errors import InvalidInputError
from tracekeep.ledger.signing.note import Checkpoint, Signer, Verifier

LOG = Signer("example.org/log", bytes(range(32)))
TEXT = f"example.org/log\n7\n{b64encode(bytes(32)).decode()}\n"
NOTE = f"{TEXT}\n{LOG.signature_line(TEXT)}"


def line(name, signature):
    return f"— {name} {b64encode(signature).decode()}\n"


def test_unknown_signatures_are_ignored_even_sixteen_long_ones_with_its_name_or_id():
    others = line(LOG.verifier.name, bytes(5000)) * 8 + line("b", LOG.verifier.key_id + b"x") * 8
    assert Checkpoint.parse(NOTE + others).signed_by([LOG.verifier]) == LOG.verifier


def test_one_bad_signature_of_a_known_key_spoils_the_note():
    assert not Checkpoint.parse(NOTE + LOG.signature_line("other\n")).signed_by([LOG.verifier])


def test_an_origin_may_be_any_line_and_extensions_are_signed():
    text = TEXT.replace("example.org/log", "a log + more") + "an extension\n"
    parsed = Checkpoint.parse(f"{text}\n{LOG.signature_line(text)}")
    assert (parsed.origin, parsed.text) == ("a log + more", text)
    assert parsed.signed_by([LOG.verifier])


@pytest.mark.parametrize(
    "note",
    [
        NOTE + line("a\x1bb", bytes(68)),
        NOTE + line("a\u2003b", bytes(68)),
        NOTE + line("a+b", bytes(68)),
        NOTE + line("a", bytes(4)),
        NOTE + "— a \n",
        NOTE + "— a AAAAAAB=\n",
        NOTE + "— a AAAAAAAAA\n",
        NOTE + line("a", bytes(2**20)),
        NOTE + "\n",
        NOTE[:-1],
        NOTE.replace("\n7\n", "\n07\n"),
        NOTE.replace("A=\n\n", "B=\n\n"),
        NOTE.replace("\n\n", "\n\nextension\n\n"),
        "\udc80" + NOTE,
    ],
    ids=range(14),
)
def test_what_the_format_forbids_is_refused(note):
    with pytest.raises(InvalidInputError, match="not a checkpoint"):
        Checkpoint.parse(note)


def test_a_key_that_is_not_utf8_is_refused():
    with pytest.raises(InvalidInputError, match="not a verifier key"):
        Verifier.parse(f"\udc80{LOG.verifier}")
