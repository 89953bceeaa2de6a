"""A writer that has appended before still sees all that happened since."""

import random

import pytest
from ledger.support import new_id, thought

from tracekeep.ledger import AuthError, Ledger, verify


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
