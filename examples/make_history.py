"""Write a small, made-up history of three coding agents: `make_history.py HOME`."""

import sys
from datetime import UTC, datetime

from builders import Claude, Codex, Pi


def day(number, hour):
    return datetime(2026, 3, number, hour, tzinfo=UTC)


def checkout_timeout():
    session = Claude("checkout", "/work/shop", day(2, 9))
    session.ask("The checkout test fails now and then. Find out why.")
    session.note("last-prompt")
    thought = {"type": "thinking", "thinking": "A failure that comes and goes suggests timing."}
    call = session.tool_use("Bash", command="pytest tests/test_checkout.py -x 2>&1 | tail -20")
    session.reply(thought, "I will run it until it fails.", call, stop="tool_use")
    session.result(
        call, "Exit code 1\nE  TimeoutError: payment gateway gave no answer in 2.0 s", True
    )
    session.steer("Do not just raise the timeout.")
    helper = session.delegate(
        "List every caller of charge().", "checkout.py and refunds.py call it."
    )
    helper.run("grep -rn 'charge(' src", "src/checkout.py:41\nsrc/refunds.py:17")
    helper.answer("checkout.py and refunds.py call it.")
    session.use(
        "Edit",
        "The file was updated.",
        file_path="/work/shop/src/gateway.py",
        old_string="client = Client()",
        new_string="client = shared_client()",
    )
    session.run("pytest -q", "48 passed in 3.1s")
    session.answer(
        "Every charge opened a new connection, and the handshake sometimes outlasted the "
        "**timeout**. The gateway now shares one client, and all 48 tests pass."
    )
    fork = session.fork("retry")
    fork.ask("Try a retry with backoff instead, so that I can compare.")
    fork.run("pytest -q", "48 passed in 9.8s")
    fork.answer("Retrying passes too, but hides the timeout and triples the test time.")
    session.now = fork.now
    session.turn(
        "Commit that.", "Committed.", "git commit -am 'Share one gateway client'", "1 file changed"
    )
    return [session, helper, fork]


def slow_migration():
    session = Codex("migration", "/work/billing", day(3, 14))
    session.ask("Add an index on invoices.customer_id.")
    session.run("alembic upgrade head", "ERROR: canceling statement due to lock timeout", 1)
    session.say("The plain form locks the table. I will build it concurrently.", phase="commentary")
    session.run("alembic upgrade head && psql -c '\\di invoices*'", "invoices_customer_id_idx")
    session.answer("The index is built with CREATE INDEX CONCURRENTLY, which takes no long lock.")
    session.ask("Now vacuum the whole database.").run("psql -c 'VACUUM FULL'").interrupt()
    return [session]


def translated_errors():
    session = Pi("errors", "/work/shop", day(4, 11))
    session.turn(
        "把支付超时的错误信息翻译成中文",
        "已完成。TimeoutError 现在显示为“支付超时”。",
        "grep -c timeout locales/en.json",
        "3",
    )
    return [session]


def make_history(home):
    traces = [*checkout_timeout(), *slow_migration(), *translated_errors()]
    for trace in traces:
        trace.write(home)
    return traces


if __name__ == "__main__":
    make_history(sys.argv[1])
