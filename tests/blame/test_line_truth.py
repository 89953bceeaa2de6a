"""Blame against exact truth: agents, a person, a formatter, renames, moves, a rebase, a squash."""

from collections import Counter

from support.line_truth import Project
from support.workshop import authors


def scored(history, project, root):
    counts = Counter()
    for path in project.files:
        for found, true in zip(
            authors(history.blame(root / path)), project.truth(path), strict=True
        ):
            counts.update(
                answered=bool(found), agents=bool(true), right=bool(true) and found == true
            )
    return counts


def test_lines_have_the_right_session(synced, tmp_path):
    at_home, elsewhere = Counter(), Counter()
    for seed in range(3):
        project = Project(tmp_path / f"shop-{seed}", seed)
        project.live(steps=10)
        shop, clone = project.shop, tmp_path / "far" / f"checkout-{seed}"
        shop.git("clone", "-q", shop.root, clone)
        # As on another machine, nothing is at the path that the traces name.
        away = shop.root.rename(tmp_path / "away")
        elsewhere += scored(synced(*shop.traces), project, clone)
        away.rename(shop.root)
        project.leave_uncommitted(steps=5)
        at_home += scored(synced(*shop.traces), project, shop.root)
    for counts in (at_home, elsewhere):
        assert counts["agents"] > 500
        assert counts["right"] / counts["answered"] >= 0.99
        assert counts["right"] / counts["agents"] >= 0.9
