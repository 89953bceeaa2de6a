"""While an idle watcher vouches for old files, a question does not look at them."""

import os
import threading
import time

import pytest
from builders import Claude
from support.waiting import eventually

from tracekeep import History, lock
from tracekeep.sync import changes, freshness, voucher, watch


@pytest.fixture
def old(synced, home, monkeypatch):
    """The earliest of three traces, of which questions always look at the latest two."""
    for module in (freshness, watch):
        monkeypatch.setattr(module, "ALWAYS_LOOKED_AT", 2)
    traces = [Claude(seed).turn("Old", "Done") for seed in range(3)]
    for trace, at in zip(traces, (3000, 1000, 2000), strict=True):
        os.utime(trace.write(home), (at, at))
    synced()
    return traces[1]


def is_vouched_for(history):
    return voucher.is_vouched_for(history.folder, freshness.surroundings())


def test_only_a_recent_word_of_a_live_watcher_of_this_home_counts(old, history, home):
    word = voucher.Voucher(history.folder)
    old.turn("Fresh", "Done").write(home)
    with lock.hold(history.folder, lock.WATCHER):
        for age, surroundings in ((3, None), (-60, None), (0, b"another home")):
            word.renew(surroundings or freshness.surroundings(), time.time() - age)
            assert history.freshness().behind
            word.withdraw()
        word.renew(freshness.surroundings(), time.time())
        assert not history.freshness().behind
    assert history.freshness().behind


@pytest.mark.parametrize("seed", [0, 2, 9], ids=["latest", "recent", "new"])
def test_recent_and_new_files_are_looked_at_all_the_same(seed, old, history, home):
    Claude(seed).turn("Old", "Done").turn("Fresh", "Done").write(home)
    with lock.hold(history.folder, lock.WATCHER):
        voucher.Voucher(history.folder).renew(freshness.surroundings(), time.time())
        assert history.freshness().behind


@pytest.mark.parametrize("trouble", ["another writer", "it hangs"])
def test_a_watcher_vouches_only_while_it_keeps_up(trouble, old, history, home, monkeypatch):
    stop, hung = threading.Event(), threading.Event()

    def hang(_events):
        hung.set()
        stop.wait()
        return set()

    watcher = threading.Thread(target=History().watch, kwargs={"stop": stop})
    watcher.start()
    try:
        eventually(lambda: is_vouched_for(history))
        with lock.hold(history.folder):
            if trouble == "it hangs":
                monkeypatch.setattr(changes.Events, "wait", hang)
                assert hung.wait(30)
            old.turn("Fresh", "Done").write(home)
            eventually(lambda: history.freshness().behind)
            assert not is_vouched_for(history)
    finally:
        stop.set()
        watcher.join()
