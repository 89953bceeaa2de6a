import pytest
from builders import Codex
from support.queries import column, outcomes, rows, timeline

TOTALS = """SELECT (SELECT count(*) FROM items), (SELECT count(*) FROM items WHERE inherited),
    (SELECT count(*) FROM loops), sum(input), sum(output) FROM model_calls WHERE NOT inherited"""


def family():
    parent = Codex(1).turn("Plan it", "Planned", command="ls")
    old = Codex(2).steer("One").say("1").count().steer("Two").say("2").count()
    return [
        parent,
        parent.subagent(3, inherits=True).turn("Audit it", "Audited"),
        parent.subagent(4).turn("Review it", "Reviewed"),
        parent.fork(5).turn("Try another way", "Tried"),
        old,
    ]


def rewound():
    trace = Codex(1).turn("One", "1")
    start = len(trace.lines)
    dropped = range(start, len(trace.turn("Wrong", "No", command="ls").lines))
    return trace.event("thread_rolled_back", num_turns=1).turn("Two", "2"), dropped


def compacted_subagent(inherits=False):
    """Codex keeps it from its compaction on, with its header's time on every line."""
    child = Codex(1).turn("Go", "Done").subagent(2, inherits)
    child.turn("Read it all", "Read", command="ls").ask("Go on")
    dropped = range(1, len(child.lines))
    child.add("compacted", message="Summary").add(
        "turn_context", model=child.model, turn_id=child.turn_id
    )
    migrated = child.count().answer("Done").migrated(without=dropped)
    for line in migrated.lines:
        line["timestamp"] = child.lines[0]["timestamp"]
    return child, migrated


def findings(history):
    report = history.audit()
    return [each.kind for each in (*report.failures, *report.notes)]


@pytest.mark.parametrize("synced_before", [False, True])
def test_totals_survive_a_migration(synced_before, synced):
    if synced_before:
        synced(*family())
    history = synced(*(trace.migrated() for trace in family()))
    assert rows(history, TOTALS) == [(24, 10, 8, 7 * 1110, 7 * 20)]
    assert column(history, "SELECT count(*) FROM items WHERE role = 'agent.delegation'") == [2]


def test_those_are_the_totals_without_a_migration(synced):
    assert rows(synced(*family()), TOTALS) == [(24, 10, 8, 7 * 1110, 7 * 20)]


def test_what_a_migration_drops_stays_and_later_work_is_read_once(synced):
    trace, dropped = rewound()
    synced(trace)
    migrated = trace.turn("Before", "b").migrated(without=dropped)
    synced(migrated)
    history = synced(migrated.turn("After", "a"))
    requests = "SELECT text FROM items WHERE role = 'human.request' ORDER BY item_id"
    assert column(history, requests) == ["One", "Wrong", "Two", "Before", "After"]
    assert column(history, "SELECT output FROM model_calls") == [20] * 6
    assert findings(history) == ["migrated"]


def test_the_running_total_gives_the_tokens_of_lines_that_were_never_seen(synced):
    trace, dropped = rewound()
    history = synced(trace.migrated(without=dropped))
    assert column(history, "SELECT output FROM model_calls ORDER BY 1") == [20, 20, 40]


@pytest.mark.parametrize("synced_before", [False, True])
def test_a_subagent_that_is_cut_down_keeps_its_tokens(synced_before, synced):
    child, migrated = compacted_subagent()
    if synced_before:
        synced(child)
    history = synced(migrated)
    assert column(history, "SELECT sum(output) FROM model_calls") == [80]
    assert findings(history) == ["migrated"] * synced_before


def test_a_cost_that_cannot_be_told_from_the_parents_is_a_lower_bound(synced):
    history = synced(compacted_subagent(inherits=True)[1])
    assert column(history, "SELECT sum(lower_bound) FROM model_calls") == [1]


def test_made_up_turns_state_no_outcome(synced):
    assert outcomes(synced(family()[-1].migrated())) == [None, None]


def test_a_migration_passes_the_audit_before_and_after_a_sync(synced, home):
    history = synced(*family())
    for trace in family():
        trace.migrated().write(home)
    assert findings(history) == ["migrated"] * 5
    assert findings(synced()) == ["migrated"] * 5


def _replace(old, new):
    return lambda lines: [line.replace(old, new) for line in lines]


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (_replace(b'"text","text":"One', b'"text","text":"Uno'), "edited"),
        (_replace(b'"input_text","text":"Two', b'"input_text","text":"Dos'), "edited"),
        (_replace(b'"output_tokens":20', b'"output_tokens":2'), "edited"),
        (_replace(b"gpt-5-codex", b"gpt-5-nano"), "edited"),
        (_replace(b"/work/shop", b"/work/other"), "edited"),
        (lambda lines: [line for line in lines if b'"One"' not in line], "edited"),
        (lambda lines: [*lines[:4], *lines[3:]], "edited"),
        (_replace(b'"thread_id":"', b'"thread_id":"0'), "edited"),
        (lambda lines: lines[:-1], "cut"),
    ],
    ids=["event", "message", "tokens", "model", "header", "dropped", "inserted", "disowned", "cut"],
)
def test_an_edit_in_a_migration_is_reported(change, kind, synced, home):
    trace, dropped = rewound()
    history, migrated = synced(trace), trace.migrated(without=dropped)
    migrated.write(home).write_bytes(b"".join(change(migrated.data().splitlines(True))))
    (before,) = history.audit().failures
    assert before.kind == kind
    assert synced().audit().failures == [before]


def test_a_forgotten_session_does_not_come_back_with_a_migration(synced):
    trace = Codex(1).turn("The old secret plan", "Done")
    synced(trace).forget(project=trace.cwd)
    history = synced(trace.migrated().turn("New work", "Done too"))
    assert timeline(history, columns="text") == [("New work",), ("Done too",)]


def test_a_forgotten_record_does_not_come_back_with_a_migration(synced):
    trace = Codex(1).turn("Look", "Done", command="ls", output="private-listing")
    history = synced(trace)
    (record_id,) = column(history, "SELECT record_ids ->> 0 FROM items WHERE role = 'tool.output'")
    history.forget(records=[record_id])
    history = synced(trace.migrated())
    assert history.audit().ok
    assert history.audit().forgotten_records == 2


def test_a_migration_is_known_when_the_header_was_forgotten(synced):
    trace = Codex(1, git={"repository_url": "https://hunter2hunter2@example.com"}).turn("Go", "Ok")
    synced(trace).forget(secret="hunter2hunter2")
    history = synced(trace.migrated())
    assert findings(history) == ["migrated"]
    assert timeline(history, columns="text") == [("Go",), ("Ok",)]
