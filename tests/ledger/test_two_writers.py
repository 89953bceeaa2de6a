"""A writer that has appended before still sees all that happened since."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from ledger.support import behind_its_back, new_id, thought

from tracekeep.errors import StoreError
from tracekeep.ledger import AuthError, InvalidRecordError, Ledger, verify


def test_writers_that_take_turns_keep_one_history(data, local, admin):
    chance, steps = random.Random(1), {"first": [], "second": []}
    with Ledger(data) as other:
        for turn in range(60):
            if turn == 30:
                admin.rotate_key()
            writer, cycle = chance.choice([local, local, other]), chance.choice(list(steps))
            record = thought("ada", cycle, upstream_record_id=steps[cycle][-1:])
            steps[cycle].append(writer.append(record).record_id)
    for cycle, ids in steps.items():
        assert [step["record_id"] for step in local.session("ada", cycle)] == ids
        assert verify(local.proof(agent="ada", session_id=cycle), local.key()).records == len(ids)


@pytest.mark.parametrize("by_itself", [True, False])
def test_an_agents_new_key_binds_the_very_next_append(by_itself, data, local, tmp_path):
    local.append(thought())
    with Ledger(tmp_path / "elsewhere") as elsewhere, Ledger(data) as other:
        key = elsewhere.use_agent_key("ada", tmp_path / "ada.key")
        (local if by_itself else other).update_agent("ada", public_key=key)
    with pytest.raises(AuthError, match="must be signed"):
        local.append(thought())


def test_a_commit_that_fails_leaves_no_gap(local):
    agent_id, log = local.append(thought()).agent_id, local._direct.log
    with pytest.raises(KeyboardInterrupt), log.committing() as commit:
        commit.notice(commit.transaction.agent_with_id(agent_id), "never.kept", {"id": new_id()})
        raise KeyboardInterrupt
    assert local.append(thought()).sequence == 1
    assert verify(local.proof(agent="ada"), local.key()).records == 2


@pytest.mark.embedded_only
def test_threads_that_append_at_once_each_get_their_own_answer(data, local):
    local.append_many([thought("ada"), thought("broken")])
    broken = (
        "DELETE FROM checkpoints WHERE agent = (SELECT number FROM agents WHERE name = 'broken')"
    )
    behind_its_back(data, broken)

    def work(number):
        record = thought("broken" if number % 100 == 50 else "ada", record_id=new_id())
        if number % 100 == 50:
            with pytest.raises(StoreError, match="damaged"):
                local.append(record)
        elif number % 10 == 1:
            with pytest.raises(InvalidRecordError, match="not a stored record"):
                local.append(record | {"upstream_record_id": [new_id()]})
        else:
            ack = local.append(record)
            assert (ack.record_id, ack.is_duplicate) == (record["record_id"], False)
            assert local.record(ack.record_id)["sequence"] == ack.sequence

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(200)))
    assert verify(local.proof(agent="ada"), local.key()).records == 179
