"""What an origin has forgotten goes at its next import, and takes nobody else's history along."""

import json
import random

import pytest
from builders import Claude, OpenCode, Pi
from support import credentials, damage
from support.invariants import check_invariants
from support.queries import column, responses, timeline
from support.remains import files_holding

from tracekeep import History, InvalidInputError
from tracekeep.evidence.archive import Archive
from tracekeep.evidence.origins import import_tombstones
from tracekeep.evidence.store import Evidence
from tracekeep.sync.run import editing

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
    report = ada.forget(secret=TOKEN).send().forgotten
    assert (report.records, len(report.remaining_records)) == ([], 1)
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
        copy.import_archive(tmp_path / "before")
        copy.forget(ours.id)
    assert history.import_archive(tmp_path / "copy").forgotten is None
    ada.forget(theirs.id).send()
    history.import_archive(tmp_path / "before")
    assert texts(synced(ours.turn("More", "2"))) == ["1", "2", "More", "Ours"]


def test_our_own_backup_says_where_a_secret_that_it_forgot_still_is(synced, tmp_path, cli):
    history = synced(Pi(1).turn(TOKEN, "Done"))
    history.backup(tmp_path / "backup")
    with History(tmp_path / "copy") as copy:
        copy.import_archive(tmp_path / "backup")
        copy.forget(secret=TOKEN)
    assert "still hold the same text" in cli("import", tmp_path / "copy").stdout
    assert texts(synced(Pi(2).turn(TOKEN, "Later"))) == ["Done", "Later", TOKEN]


@pytest.mark.parametrize("first_holder", ["us", "bob", "us, joining later"])
@pytest.mark.parametrize("way", ["secret", "session", "origin"])
def test_what_it_alone_added_to_a_shared_file_goes(way, first_holder, ada, bob, synced, tmp_path):
    shorter, longer = (Pi(1).turn("Shared", "Work") for _ in range(2))
    history = synced(shorter) if first_holder == "us" else synced()
    if first_holder == "bob":
        bob.sync(shorter).send()
    ada.sync(longer.turn(TOKEN, "Hers")).send()
    if first_holder == "us, joining later":
        synced(shorter)
    history.backup(tmp_path / "ours")
    if way == "origin":
        history.forget(origin="ada")
    else:
        (ada.forget(secret=TOKEN) if way == "secret" else ada.forget(longer.id)).send()
    expected = ["Hers", "Shared", "Work"] if way == "secret" else ["Shared", "Work"]
    assert texts(history) == expected
    assert history.import_archive(tmp_path / "ours").records == ada.send_again(0).records == 0
    assert (texts(history), files_holding(history.folder, TOKEN)) == (expected, set())
    assert history.audit().ok


def test_its_older_backup_does_not_shorten_what_it_holds(ada, bob, history):
    trace = Pi(1).turn("One", "1")
    ada.sync(trace).send()
    for machine in (ada, bob):
        machine.sync(Pi(1).turn("One", "1").turn(TOKEN, "2")).send()
    ada.send_again(0)
    bob.forget(secret=TOKEN).send()
    assert TOKEN in texts(history)


def test_we_and_an_origin_may_go_on_from_one_file(ada, synced):
    ours, hers = (Pi(1).turn("Shared", "Work") for _ in range(2))
    history = synced(ours)
    ada.sync(hers.turn(TOKEN, "Hers")).send()
    ours.tick()
    ours.new_id()
    synced(ours.turn("Ours", "Too"))
    assert {TOKEN, "Hers", "Ours", "Too"} < set(texts(history)) and history.audit().ok
    history.forget(origin="ada")
    assert texts(history) == ["Ours", "Shared", "Too", "Work"] and history.audit().ok
    assert files_holding(history.folder, TOKEN) == set()


def test_forgetting_an_origin_that_came_through_another_spares_ours(ada, bob, synced, history):
    shared, alone = Pi(1).turn("Shared", "Work"), Pi(2).turn("gone", "too")
    ada.here = bob.sync(Pi(3).turn("His", "own")).history
    ada.sync(shared, alone).send()
    bob.send()
    synced(shared.turn("Only", "Ours"))
    assert [each.native_id for each in history.forget(origin="ada").sessions] == [alone.id]
    bob.send()
    assert texts(synced()) == ["His", "Only", "Ours", "Shared", "Work", "own"]


@pytest.mark.parametrize("we_hold_it", [True, False])
@pytest.mark.parametrize("mended_from", ["hers", "ours"])
def test_mending_follows_who_holds_a_record(mended_from, we_hold_it, ada, synced, home, tmp_path):
    trace = Pi(1).turn(TOKEN, "Done")
    history = synced(trace) if we_hold_it else synced()
    ada.sync(trace).send()
    history.backup(tmp_path / "ours")
    (home / trace.place()).unlink(missing_ok=True)
    history.close()
    damage.flip_frame(history.folder, trace.id)
    ada.forget(secret=TOKEN)
    with Evidence(ada.history.folder) as hers, editing(history.folder) as ours:
        import_tombstones(Archive(ours, "ada"), hers)  # As an import leaves it that cannot mend.
    if mended_from == "hers":
        assert ada.send_again(0).mended
    else:
        assert history.import_archive(tmp_path / "ours").mended
    assert texts(history) == (["Done", TOKEN] if we_hold_it else ["Done"])
    assert len(column(history, "SELECT source_id FROM sources")) == 1 and history.audit().ok


@pytest.mark.parametrize("we_hold_it", [True, False])
def test_its_secret_in_a_sessions_id_doubles_nothing(we_hold_it, ada, synced):
    trace = Pi(1).turn("One", "1")
    history = synced(trace) if we_hold_it else synced()
    ada.sync(trace).send()
    ada.forget(secret=trace.id).sync(trace.turn("Two", "2")).send()
    ada.send_again(0)
    assert (history.sessions().total, texts(history)) == (1, ["1", "2", "One", "Two"])
    assert bool(files_holding(history.folder, trace.id)) == we_hold_it
    assert history.audit().ok


def test_archives_with_one_host_name_are_told_apart(ada, bob, synced):
    history = synced(Pi(1).turn(TOKEN, "Ours"))
    ada.sync(Pi(2).turn(TOKEN, "Hers"))
    bob.sync(Pi(3).turn(TOKEN, "His"))
    names = [history.import_archive(each.history.folder).origin for each in (ada, bob)]
    assert len({*names, history.status().origin}) == 3
    ada.forget(secret=TOKEN).history.backup(backup := ada.home.with_suffix(".backup"))
    with History(ada.home.with_suffix(".restored")) as restored:
        restored.import_archive(backup)
    assert history.import_archive(restored.folder).origin == names[0]
    assert texts(synced(Pi(4).turn(TOKEN, "New"))) == ["Hers", "His", "New", "Ours", *[TOKEN] * 3]


def test_an_archive_keeps_the_origin_that_it_was_given(ada, history):
    ada.sync(Pi(1).turn("gone", "too")).send()
    assert history.import_archive(ada.history.folder).origin == "ada"
    history.forget(origin="ada")
    assert texts(history) == []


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
