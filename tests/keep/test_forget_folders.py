"""`--project` takes one folder however it is spelled, and no other."""

import random
from unicodedata import normalize

import pytest
from builders import Codex

COMPOSED, DECOMPOSED = (normalize(form, "café") for form in ("NFC", "NFD"))

# Each list is one folder.
FOLDERS = [
    [
        "C:\\Work\\Shop",
        "c:\\work\\shop\\",
        "C:/Work/Shop/",
        "\\\\?\\C:\\Work\\SHOP",
        "C:\\Work\\\\Shop",
    ],
    ["D:\\Work\\Shop"],
    ["C:\\Work\\Shopping"],
    ["\\\\nas\\share\\Shop", "//NAS/share/shop", "\\\\?\\UNC\\nas\\share\\shop"],
    ["/tmp/none/shop", "/private/tmp/none/shop", "/tmp/none/./shop//"],
    ["/var/folders/none/shop", "/private/var/folders/none/shop"],
    ["/private/none/shop"],
    ["/none/shop", "/none/x/../shop"],
    ["/none/Shop"],
    [f"/none/{COMPOSED}", f"/none/{DECOMPOSED}"],
    ["C:\\Ärger", "c:\\ärger", normalize("NFD", "C:\\Ärger")],
]


def chosen(history, project):
    """The working folders, on which `forget` and the questions must agree."""
    found = {
        each.working_directory for each in history.forget(project=project, dry_run=True).sessions
    }
    assert {each.working_directory for each in history.sessions(project=project).sessions} == found
    assert history.usage(project=project).total.calls == len(found)
    return found


@pytest.fixture
def worked_in(synced):
    return lambda folders: synced(
        *(Codex(n, str(f)).turn("Go", "Done") for n, f in enumerate(folders))
    )


def test_every_spelling_finds_all_of_its_folder_and_no_other(worked_in):
    history = worked_in([each for spellings in FOLDERS for each in spellings])
    for spellings in FOLDERS:
        for each in spellings:
            assert chosen(history, each) == set(spellings), each


@pytest.mark.parametrize("project", ["//none/shop", "none//shop", "none/./shop/", "x/../shop"])
def test_slashes_and_dots_in_what_is_given_do_not_matter(project, worked_in):
    assert chosen(worked_in(["/none/shop", "/none/other"]), project) == {"/none/shop"}


def test_a_folder_holds_those_below_it_however_they_are_spelled(worked_in):
    rng = random.Random(1)
    below = {
        rng.choice(spellings) + rng.choice("/\\") + name: spellings
        for spellings in FOLDERS
        for name in ("api", "Web/ui")
    }
    history = worked_in(below)
    for spellings in FOLDERS:
        expected = {folder for folder, parent in below.items() if parent is spellings}
        assert chosen(history, rng.choice(spellings)) == expected


def test_a_whole_name_follows_the_case_of_its_system(worked_in):
    history = worked_in(["C:\\Shop", "/none/Shop", "/none/shop", f"/none/{DECOMPOSED}"])
    found = history.forget(project="shop", dry_run=True).sessions
    assert {each.working_directory for each in found} == {"C:\\Shop", "/none/shop"}
    assert chosen(history, COMPOSED) == {f"/none/{DECOMPOSED}"}


def test_links_are_followed(worked_in, tmp_path):
    real, link, inner = tmp_path / "real", tmp_path / "link", tmp_path / "inner"
    (real / "api").mkdir(parents=True)
    link.symlink_to(real)
    inner.symlink_to(real / "api")
    folders = [real, link, link / "deleted", inner]
    history = worked_in([*folders, tmp_path / "other"])
    assert chosen(history, str(real)) == chosen(history, str(link)) == set(map(str, folders))
    assert chosen(history, str(real / "deleted")) == {str(link / "deleted")}


def test_two_folders_that_this_machine_tells_apart_are_two(worked_in, tmp_path):
    folders = [tmp_path / name for name in (COMPOSED, DECOMPOSED)]
    for folder in folders:
        folder.mkdir(exist_ok=True)
    expected = {str(each) for each in folders if each.samefile(folders[0])}
    assert chosen(worked_in(folders), str(folders[0])) == expected
