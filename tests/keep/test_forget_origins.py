"""What an origin has forgotten goes at its next import, and takes nobody else's history along."""

import json
import random

import pytest
from builders import Claude, OpenCode, Pi
from support import credentials
from support.invariants import check_invariants
from support.queries import column, responses, timeline
from support.remains import files_holding

from tracekeep import History, InvalidInputError

TOKEN = credentials.github_token()


class Machine:
    """Another origin, with a home of its own."""

    def __init__(self, name, tmp_path, here):
        self.name, self.here, self.home = name, here, tmp_path / f"{name}.home"
        self.history, self.backups = History(tmp_path / name), []
        self.home.mkdir()

    def sync(self, *traces):
        for trace in traces:
            trace.write(self.home)
        assert self.history.sync(self.home).failed == []
        return self

    def forget(self, *sessions, **selection):
        assert not self.history.forget(*sessions, **selection).is_empty
        return self

    def send(self):
        self.backups.append(self.home.with_suffix(f".backup{len(self.backups)}"))
        self.history.backup(self.backups[-1])
        return self.send_again(-1)

    def send_again(self, number):
        report = self.here.import_archive(self.backups[number], origin=self.name)
        assert report.failed == []
        return report


@pytest.fixture
def ada(tmp_path, history):
    return Machine("ada", tmp_path, history)


@pytest.fixture
def bob(tmp_path, history):
    return Machine("bob", tmp_path, history)


def texts(history):
    return sorted(text for _, text in timeline(history))


def record_of(history, text):
    return history.search(text).hits[0].record_ids


def test_all_that_it_forgot_goes_and_no_older_backup_brings_it_back(ada, history, cli):
    named, aged = Claude(1).turn("gone1", "gone2"), OpenCode(2, "/work/old").turn("gone3", "gone4")
    kept, half = (
        Claude(3).turn("gone5", "One").turn(TOKEN, "Two"),
        Pi(4).turn("Three", TOKEN + " x"),
    )
    half.write(ada.home).write_bytes(half.data()[:-9])
    (ada.home / f"{TOKEN}.jsonl").write_bytes(Pi(5).turn("Four", "Five").data())
    ada.sync(named, aged, kept).history.set_metadata(kept.id, json.dumps(TOKEN))
    ada.send()
    for trace in (named, kept):
        history.publish(trace.id)
    ada.forget(named.id).forget(project="old").forget(secret=TOKEN)
    forgotten = ada.forget(records=record_of(ada.history, "gone5")).send().forgotten
    assert {each.native_id for each in forgotten.sessions} == {named.id, aged.id}
    assert (len(forgotten.records), forgotten.unfinished_lines) == (2, 1)
    assert (forgotten.metadata, len(forgotten.ledger_records)) == ([kept.id], 4)
    for number in (0, 1):
        report = ada.send_again(number)
        assert (report.records, report.forgotten) == (0, None)
        assert texts(history) == ["Five", "Four", "One", "Three", "Two"]
        for text in (TOKEN[4:], *(f"gone{n}" for n in range(1, 6))):
            assert files_holding(history.folder, text) == set()
    assert history.audit().ok
    check_invariants(history)
    ada.sync(aged.turn("New", "Work")).forget(kept.id)
    output = cli("import", ada.history.folder, "--origin", "ada").stdout
    assert "Forgot 1 Session" in output and kept.id in output
    assert texts(history) == ["Five", "Four", "New", "Three", "Work"]


def test_what_it_forgot_before_its_first_import_stays_out_of_its_older_backups(ada, history):
    trace = Pi(1).turn("gone", "too")
    ada.sync(trace, Pi(2).turn(TOKEN, "Stays")).history.backup(old := ada.home.with_suffix(".old"))
    ada.forget(trace.id, secret=TOKEN).send()
    assert history.import_archive(old, origin="ada").records == 0
    assert texts(history) == ["Stays"]


@pytest.mark.parametrize("forgets_first", [True, False])
def test_its_forgetting_takes_nothing_of_ours_or_anothers(forgets_first, ada, bob, synced, history):
    traces = [Claude(1).turn("One", "1"), Claude(2).turn(TOKEN, "2"), Claude(3).turn("Three", "3")]
    ada.sync(*traces).history.set_metadata(traces[1].id, json.dumps(TOKEN))
    if not forgets_first:
        ada.send()
        bob.sync(*traces[:2]).send()
        synced(*traces[1:]).set_metadata(traces[1].id, '"ours"')
    ada.forget(traces[0].id, secret=TOKEN).forget(traces[2].id).send()
    bob.sync(*traces[:2], Pi(4).turn(TOKEN, "4")).send()
    synced(*traces[1:], Pi(5).turn(TOKEN, "5"))
    assert texts(history) == sorted(["One", "Three", *"12345", TOKEN, TOKEN, TOKEN])
    assert [responses(history)[each.id] for each in traces] == [1, 1, 1]
    assert history.session(traces[0].id).origin == "bob"
    assert history.session(traces[2].id).origin == history.status().origin
    assert history.metadata(traces[1].id).metadata == (None if forgets_first else '"ours"')
    assert history.audit().ok


def test_it_goes_once_its_last_holder_has_forgotten_it(ada, bob, history):
    trace = Pi(1).turn(TOKEN, "Done")
    for machine in (ada, bob):
        machine.sync(trace).send()
    assert ada.forget(secret=TOKEN).send().forgotten is None
    assert len(bob.forget(trace.id).send().forgotten.records) == 1
    assert (texts(history), files_holding(history.folder, TOKEN)) == (["Done"], set())
    ada.forget(trace.id).send()
    assert texts(history) == []


@pytest.mark.parametrize("seed", range(3))
def test_we_hold_what_any_origin_still_does(seed, ada, bob, history):
    rng = random.Random(seed)
    traces = [Pi(n).turn(f"request{n}x", f"answer{n}x") for n in range(3)]
    sent = {}
    for machine in (ada, bob):
        machine.sync(*rng.sample(traces, 2)).send()
        sent[machine] = texts(machine.history)
    for _ in range(5):
        machine = rng.choice([ada, bob])
        if held := texts(machine.history):
            text = rng.choice(held)
            ways = [
                {"secret": text},
                {"records": record_of(machine.history, text)},
                {"sessions": [traces[int(text[-2])].id]},
            ]
            way = rng.choice(ways)
            machine.forget(*way.pop("sessions", ()), **way)
        machine.send()
        sent[machine] = texts(machine.history)
        machine.send_again(rng.randrange(len(machine.backups)))
        assert texts(history) == sorted({*sent[ada], *sent[bob]})
    assert history.audit().ok


def test_it_is_passed_on_through_an_origin_that_collects_others(ada, bob, history):
    gone, kept = Pi(1).turn("gone", "too"), Pi(2).turn(TOKEN, "Stays")
    ada.here = bob.sync(Pi(3).turn(TOKEN, "His own")).history
    ada.sync(gone, kept).send()
    bob.send()
    ada.forget(gone.id, secret=TOKEN).send()
    bob.send()
    bob.send_again(0)
    assert texts(history) == ["His own", "Stays", TOKEN]


def test_our_own_backups_remove_nothing_and_do_not_make_its_history_ours(ada, synced, tmp_path):
    ours, theirs = Pi(1).turn("Ours", "1"), Pi(2).turn("gone", "too")
    history = synced(ours)
    ada.sync(theirs).send()
    history.backup(tmp_path / "before")
    with History(tmp_path / "copy") as copy:
        copy.import_archive(tmp_path / "before", merge=True)
        copy.forget(ours.id)
    assert history.import_archive(tmp_path / "copy").forgotten is None
    ada.forget(theirs.id).send()
    history.import_archive(tmp_path / "before")
    assert texts(synced(ours.turn("More", "2"))) == ["1", "2", "More", "Ours"]


def test_forget_origin(ada, bob, synced, cli):
    shared, alone, old = (Pi(n, f"/work/{n}").turn(f"ask{n}", f"say{n}") for n in range(3))
    (ada.home / "session_index.jsonl").write_text('{"id":"1","thread_name":"a title"}\n')
    ada.sync(shared, alone, old).send()
    bob.sync(shared).send()
    history = synced(Pi(9).turn("Our", "own"))
    assert [s.native_id for s in history.forget(origin="ada", project="2").sessions] == [old.id]
    output = cli("forget", "--origin", "ADA", input="y\n").stdout
    assert "Forgot 1 Session" in output and "another origin has them" in output
    assert ada.send_again(0).sources == 0
    assert texts(history) == ["Our", "ask0", "own", "say0"]
    assert "ada" not in column(history, "SELECT origin FROM sources")
    assert not any(files_holding(history.folder, each) for each in ("a title", "ada.home", "ask1"))
    ada.sync(alone.turn("New", "Work")).send()
    assert texts(synced(old)) == ["New", "Our", "Work", "ask0", "ask2", "own", "say0", "say2"]
    assert history.audit().ok
    with pytest.raises(InvalidInputError, match="not one of"):
        history.forget(origin="eve")
