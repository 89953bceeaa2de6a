from itertools import permutations

import pytest
from builders import Claude, Codex, Pi
from support.queries import contents, one, parents, responses, timeline

from tracekeep import History

every_runtime = pytest.mark.parametrize("runtime", [Claude, Codex, Pi])


def family(runtime):
    parent = runtime(1).turn("alpha", "a", "ls")
    fork = parent.fork(2).turn("beta", "b")
    grandchild = fork.fork(3).turn("gamma", "c")
    return parent, fork, grandchild


@every_runtime
def test_copied_history_is_inherited_and_counted_once(runtime, synced):
    parent, fork, grandchild = family(runtime)
    history = synced(parent, fork, grandchild)
    strength = "heuristic" if runtime is Claude else "structural"
    assert parents(history) == {fork.id: (parent.id, strength), grandchild.id: (fork.id, strength)}
    assert responses(history) == {parent.id: 2, fork.id: 1, grandchild.id: 1}
    assert timeline(history, grandchild, where="NOT inherited") == [
        ("human.request", "gamma"),
        ("agent.final_answer", "c"),
    ]
    assert [hit.session for hit in history.search("alpha").hits] == [parent.id]
    assert history.session(grandchild.id).created_at >= grandchild.started.timestamp() * 1000


@every_runtime
def test_no_result_depends_on_the_order_of_arrival(runtime, tmp_path):
    paths = [trace.write(tmp_path / "traces") for trace in family(runtime)]
    results = []
    for number, order in enumerate(permutations(paths)):
        with History(tmp_path / str(number)) as history:
            for path in order:
                history.sync(path)
            results.append(contents(history))
    assert all(result == results[0] for result in results)


@every_runtime
def test_an_unused_fork_costs_nothing(runtime, synced):
    parent = runtime(1).turn("alpha", "a")
    fork = parent.fork(2, named=True) if runtime is Claude else parent.fork(2)
    assert responses(synced(fork, parent)) == {parent.id: 1, fork.id: 0}


@every_runtime
def test_without_the_parent_its_history_is_still_found_and_counted_once(runtime, synced):
    parent = runtime(1).turn("alpha", "a")
    options = {"named": True} if runtime is Claude else {}
    first = parent.fork(2, **options).turn("beta", "b")
    parent.now = first.now
    second = parent.fork(3, **options).turn("gamma", "c")
    history = synced(second, first)
    assert parents(history) == {}
    assert one(history, "SELECT count(*), sum(inherited) FROM model_calls") == (3, 1)
    assert [hit.session for hit in history.search("alpha").hits] == [first.id]
    assert timeline(history, columns="inherited", where="text = 'alpha'") == [(1,), (1,)]
    assert responses(synced(parent)) == {parent.id: 1, first.id: 1, second.id: 1}


@every_runtime
def test_strangers_with_the_same_words_and_ids_are_not_related(runtime, synced):
    first, second = runtime(1).turn("hello", "hi"), runtime(2).turn("hello", "hi")
    for one_line, other in zip(first.lines[1:], second.lines[1:], strict=True):
        if runtime is Pi:
            other |= one_line
        elif runtime is Claude:
            other["message"] = one_line["message"]
    history = synced(first, second)
    assert parents(history) == {}
    assert responses(history) == {first.id: 1, second.id: 1}


def test_a_fork_that_names_no_parent_is_not_misled_by_its_parents_word(synced):
    root = Claude(1).turn("alpha", "a")
    branch = root.fork(2, named=True).turn("beta", "b")
    fork = branch.fork(3).turn("gamma", "c")
    assert parents(synced(root, branch, fork)) == {
        branch.id: (root.id, "structural"),
        fork.id: (branch.id, "heuristic"),
    }


@pytest.mark.parametrize("position", [0, 1], ids=["before its history", "amid it"])
def test_a_parent_that_goes_on_after_its_fork_is_told_by_its_bookkeeping(position, synced):
    parent = Claude(1).note("mode") if position == 0 else Claude(1).ask("first").note("mode")
    parent.answer("a").turn("alpha", "a")
    fork = parent.fork(2).turn("beta", "b")
    parent.now = fork.now
    assert parents(synced(fork, parent.turn("gamma", "c"))) == {fork.id: (parent.id, "heuristic")}


@every_runtime
def test_two_files_of_one_session_that_went_separate_ways_double_nothing(runtime, synced, tmp_path):
    one_way, other = runtime(1).turn("alpha", "a"), runtime(1).turn("alpha", "a")
    other.random.seed(9)
    other.responses = 5  # Codex's running total, which two real runs would not share.
    history = synced(one_way.turn("beta", "b"))
    path = other.turn("gamma", "c", "ls").write(tmp_path / "elsewhere")
    history.sync(path)
    requests = "role = 'human.request'"
    assert sorted(timeline(history, columns="text", where=requests)) == [
        ("alpha",),
        ("beta",),
        ("gamma",),
    ]
    path.write_bytes(other.data().replace(b"gamma", b"delta"))
    history.sync(path)
    assert sorted(timeline(history, columns="text", where=requests)) == [
        ("alpha",),
        ("beta",),
        ("delta",),
    ]
    assert responses(history) == {one_way.id: 4}


@every_runtime
def test_a_copy_with_other_line_ends_doubles_nothing(runtime, synced, tmp_path):
    trace = runtime(1).turn("alpha", "a", "ls")
    history = synced(trace)
    before = timeline(history)
    (tmp_path / "copy.jsonl").write_bytes(trace.data().replace(b"\n", b"\r\n"))
    history.sync(tmp_path / "copy.jsonl")
    assert (timeline(history), responses(history)) == (before, {trace.id: 2})
