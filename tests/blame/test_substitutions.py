import pytest
from support.credentials import github_token
from support.workshop import authors

from tracekeep import History

PYTHON = """python3 - <<'EOF'
file = Path('cart.py')
file.write_text(file.read_text().replace("discount_for", 'rebate_on'))
EOF"""


def renamed(shop, new="rebate_on"):
    shop.save("cart.py", shop.read("cart.py").replace("discount_for", new))


@pytest.mark.parametrize(
    "command",
    [
        "sed -i 's/discount_for/rebate_on/' cart.py",
        r"sed -E -i '' -e 's/absent/other/' -e 's|\bdiscount_for\b|rebate_on|g' cart.py",
        "sed -i 's/discount/rebate/; s/_for/_on/' cart.py # rebate_on",
        "find . -name '*.py' -exec sed -i 's/discount_for/rebate_on/g' {} +",
        "git ls-files | xargs perl -pi -e 's/discount_for/rebate_on/g'",
        PYTHON,
    ],
)
def test_a_search_and_replace_has_the_lines_that_it_makes(command, shop, synced):
    trace = shop.agent().run(command)
    renamed(shop)
    history = synced(trace)
    assert authors(history.blame("cart.py")) == [None, trace.id]
    shop.commit()
    (found,) = history.blame_commit("HEAD").sessions
    assert (found.session, found.lines, found.rule) == (trace.id, 1, "script")


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("sed 's/discount_for/rebate_on/' cart.py", {}),
        ("sed -i 's/discount_for/rebate_on/' other.py", {}),
        ("sed -i 's/coupon_for/rebate_on/' cart.py", {}),
        ("sed -i 's/discount_for/rebate_on_all/' cart.py", {}),
        ("sed -i 's/discount_for/rebate_on/' cart.py", {"exit_code": 1}),
    ],
)
def test_one_that_did_not_make_them_is_no_evidence(command, options, shop, synced):
    trace = shop.agent().run(command, **options)
    renamed(shop)
    assert synced(trace).blame("cart.py").traced == 0


def test_one_after_the_commit_or_in_another_project_is_no_evidence(shop, synced):
    command = "sed -i 's/discount_for/rebate_on/' cart.py"
    elsewhere = shop.agent(cwd="/work/other").run(command)
    renamed(shop)
    shop.commit()
    assert synced(elsewhere, shop.agent().run(command)).blame("cart.py").traced == 0


def test_a_masked_answer_confirms_no_secret_that_was_put_in(shop, synced):
    token = github_token()
    trace = shop.agent().run(f"sed -i 's/discount_for/{token}/' cart.py")
    renamed(shop, token)
    assert synced(trace).blame("cart.py").traced == 1
    with History(masked=True) as masked:
        assert masked.blame("cart.py").traced == 0
