"""A project is a repository, wherever its Sessions worked."""

import random

import pytest
from builders import Claude, Codex
from support.queries import column

from tracekeep import History

SHOP = "git@example.com:ann/shop.git"
# By project: the working folders of its Sessions, each with the remote that it states, if any.
PROJECTS = {
    "/home/ann/code/shop": [
        ("/home/ann/code/shop", SHOP),
        ("/home/ann/code/shop/", None),
        ("/home/ann/code/shop/web/src", None),
        ("/home/ann/code/shop/.claude/worktrees/113", None),
        ("/home/ann/code/shop/.worktrees/1/web", None),
        ("/home/ann/code/shop.worktrees/cart", None),
        ("/home/ann/code/shop-hotfix", "https://example.com/Ann/Shop"),
        ("/home/ann/.codex/worktrees/3f2a/shop", None),
        ("/home/ann/.codex/worktrees/77b0/shop/web", SHOP),
        ("/home/ann/.cursor/worktrees/shop/xkq", None),
        ("/home/ann/conductor/workspaces/shop/lisbon", None),
        ("/home/ann/code/wt/shop/trial", None),
        ("/srv/builds/second-clone", "ssh://git@example.com:2222/ann/shop.git"),
        ("D:\\Checkouts\\Customers\\Shop", "https://ann:hunter2@example.com/ann/shop.git/"),
    ],
    "/home/bob/shop": [
        ("/home/bob/shop", "git@example.com:bob/shop.git"),
        ("/home/bob/.codex/worktrees/0c1d/shop", None),
    ],
    "/home/ann/code/shop/vendor/pay": [("/home/ann/code/shop/vendor/pay", "git@example.com:x/pay")],
    "/home/ann": [("/home/ann", None)],
    "/home/ann/notes": [("/home/ann/notes", None), ("/home/ann/notes/2026", None)],
    "/home/ann/code": [("/home/ann/code", None)],
    "/home/ann/code/cli": [("/home/ann/code/cli/.claude/worktrees/1", None)],
    "/home/ann/code/gemini-cli": [("/home/ann/code/gemini-cli", None)],
    "/home/ann/code/site": [("/home/ann/code/site/pages", "git@example.com:ann/site.git")],
    "/home/ann/.codex/worktrees/1111/lost": [
        ("/home/ann/.codex/worktrees/1111/lost", None),
        ("/home/ann/.codex/worktrees/2222/lost", None),
    ],
    "/home/ann/code/till": [
        ("/home/ann/code/till", None),
        ("/home/ann/.codex/worktrees/9/till", "git@example.com:ann/till.git"),
    ],
    "/tmp": [("/tmp", None)],
    "/tmp/trial": [("/tmp/trial", None)],
    "C:\\Users\\Cy": [("C:\\Users\\Cy", None)],
    "C:\\Users\\Cy\\Game": [
        ("C:\\Users\\Cy\\Game", None),
        ("c:/users/cy/game/art", None),
        ("C:\\Users\\Cy\\Game\\.claude\\worktrees\\7", None),
    ],
    # One folder, in the containers of two repositories.
    "example.com/ann/alpha": [("/app", "git@example.com:ann/alpha.git")],
    "example.com/ann/beta": [("/app", "git@example.com:ann/beta.git")],
}
EXPECTED = {place: project for project, places in PROJECTS.items() for place in places}


def working_in(folder, remote=None):
    git = {"git": {"repository_url": remote, "branch": "main"}} if remote else {}
    return Codex(f"{folder} {remote}", cwd=folder, **git).turn("go", "gone")


def projects(history, **filters):
    return {each.native_id: each.project for each in history.sessions(limit=0, **filters).sessions}


@pytest.fixture
def everywhere(synced):
    return synced(*(working_in(*place) for place in EXPECTED))


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_indexing_does_not_matter(synced, seed):
    places = random.Random(seed).sample(list(EXPECTED), len(EXPECTED))
    for start in range(0, len(places), 4):
        history = synced(*(working_in(*place) for place in places[start : start + 4]))
    assert projects(history) == {working_in(*place).id: EXPECTED[place] for place in places}
    calls = {row.key: row.calls for row in history.usage("project").rows}
    assert calls == {project: len(each) for project, each in PROJECTS.items()}


def test_a_name_means_the_project_if_there_is_one(everywhere):
    for name, expected in {
        "cli": {"/home/ann/code/cli"},
        "CLI": {"/home/ann/code/cli"},
        "shop": {"/home/ann/code/shop", "/home/bob/shop"},
        "ann/shop": {"/home/ann/code/shop"},
        SHOP: {"/home/ann/code/shop"},
        "alpha": {"example.com/ann/alpha"},
        "gemini": {"/home/ann/code/gemini-cli"},
    }.items():
        found = list(projects(everywhere, project=name).values())
        assert sorted(found) == sorted(p for p in EXPECTED.values() if p in expected), name


def test_a_path_takes_a_whole_repository_or_only_a_part_of_one(everywhere):
    whole = len(PROJECTS["/home/ann/code/shop"])
    for path, sessions in {
        "/home/ann/code/shop": whole + 1,
        "/srv/builds/second-clone": whole,
        "/home/ann/code/shop/web/src": 1,
        "/home/ann/code/shop/.claude/worktrees/113": 1,
    }.items():
        assert everywhere.sessions(project=path).total == sessions, path


def test_a_project_keeps_nothing_of_a_forgotten_session(synced):
    first, second = working_in("/a/shop", SHOP), working_in("/b/other-shop", SHOP)
    history = synced(first, second)
    assert set(projects(history).values()) == {"/a/shop"}
    history.forget(first.id)
    assert projects(history) == {second.id: "/b/other-shop"}


def test_a_pull_request_joins_only_a_folder_of_its_repositorys_name(synced):
    link = {"prNumber": 7, "prUrl": "https://example.com/ann/shop/pull/7"}
    clone, other = (Claude(f, cwd=f).turn("a", "b") for f in ("/bb/shop", "/bb/tools"))
    history = synced(
        working_in("/a/shop", SHOP), clone.note("pr-link", **link), other.note("pr-link", **link)
    )
    assert (projects(history)[clone.id], projects(history)[other.id]) == ("/a/shop", "/bb/tools")
    assert history.show(clone.id).session.pull_requests == [link["prUrl"]]


@pytest.mark.parametrize(
    "credential", ["ann:hunter2-pw", "0f3c9a7be1d24c58", "ann:p@ss/w0rd", "oauth2:abc%2Fdef"]
)
def test_a_remote_is_shown_without_its_credential(synced, cli, credential):
    trace = working_in("/a/shop", f"https://{credential}@example.com/ann/shop.git")
    history, clean = synced(trace), "https://example.com/ann/shop.git"
    assert f"Remote: {clean}\n" in cli("show", trace.id).stdout
    assert column(history, "SELECT value FROM session_facts WHERE kind = 'remote'") == [clean]
    with History(masked=True) as masked:
        assert column(masked, "SELECT remote FROM sessions") == [clean]
        record = masked.record(column(masked, "SELECT record_id FROM session_facts")[0])
        assert credential not in repr(record)
