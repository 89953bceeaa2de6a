import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import apsw
import huggingface_hub
import pytest
from builders import Claude, Codex
from support.tiny_model import TOPICS, write_json, write_model
from support.waiting import eventually

from tracekeep import History, InvalidInputError, NotFoundError, StoreError
from tracekeep.api.embedder import keep_embedding
from tracekeep.errors import MissingExtraError
from tracekeep.meaning.model import Model, load_model

SLOW, LOGIN = "The checkout page crawls on phones", "Users cannot finish their signin"
PASSWORD = "quokka7marsupial9"


@pytest.fixture
def model(tmp_path):
    load_model.cache_clear()
    return write_model(tmp_path / "model")


@pytest.fixture
def slow():
    return Claude("slow").turn(SLOW, "I added an index.", "make bench", "done")


@pytest.fixture
def embedded(synced, model, slow):
    history = synced(slow, Codex("login").turn(LOGIN, "The cookie had expired."))
    history.semantic_on(model)
    history.embed()
    return history


@pytest.fixture
def texts(monkeypatch):
    """All that the model is given from now on."""
    given, of_text = [], Model.of_text
    monkeypatch.setattr(
        Model, "of_text", lambda self, text: given.append(text) or of_text(self, text)
    )
    return given


def found(history, query, **options):
    return [hit.snippet for hit in history.search(query, **options).hits]


def stored(history):
    with closing(apsw.Connection(str(history.folder / "vectors.db"))) as db:
        return {text_hash for (text_hash,) in db.execute("SELECT hash FROM vectors")}


def all_bytes(history):
    return b"".join(path.read_bytes() for path in history.folder.glob("vectors.db*"))


def test_other_words_find_it_with_its_evidence(embedded):
    result = embedded.search("sluggish")
    (hit,) = result.hits
    assert (hit.snippet, hit.match, result.weak) == (SLOW, "close", False)
    assert result.note is None
    assert SLOW.encode() in embedded.record(hit.record_ids[0]).content
    assert found(embedded, "Anmeldung kaputt") == [LOGIN]
    assert found(embedded, "thumbnail") == []


@pytest.mark.parametrize(
    ("query", "options"),
    [
        ("sluggish", {"exact": True}),
        ("sluggish", {"substring": True}),
        ("sluggish", {"regex": True}),
        ('"sluggish"', {}),
        ('latency "sluggish page"', {}),
        ("sluggish OR latency", {}),
        ("sluggish NOT phones", {}),
        ("src/sluggish.py", {}),
    ],
)
def test_exact_search_stays_exact(embedded, query, options):
    assert found(embedded, query, **options) == []


def test_the_very_words_come_before_their_meaning(embedded, synced):
    synced(Claude("word").turn("Why is it sluggish, and the photo and the invoice too", "No idea."))
    embedded.embed()
    assert [hit.match for hit in embedded.search("sluggish").hits] == ["exact", "close"]


@pytest.mark.parametrize(
    ("passing", "failing"),
    [
        ({"runtime": "claude"}, {"runtime": "codex"}),
        ({"role": "user"}, {"role": "assistant"}),
        ({"since": "2001-01-01"}, {"since": "2099-01-01"}),
        ({"until": "2099-01-01"}, {"until": "2001-01-01"}),
        ({"model": "claude"}, {"model": "gpt"}),
        ({"failed": False}, {"failed": True}),
        ({"project": "shop"}, {"tool": "Bash"}),
    ],
)
def test_filters_hold(embedded, passing, failing):
    assert found(embedded, "sluggish", **passing) == [SLOW]
    assert found(embedded, "sluggish", **failing) == []


def test_a_filter_finds_what_nearer_texts_would_crowd_out(synced, model):
    crowd = Claude("crowd")
    for number in range(1600):
        crowd.turn(f"It is slow, time {number}", "Yes.")
    history = synced(crowd, Codex("far").turn("A slow photo upload", "Yes."))
    history.semantic_on(model)
    history.embed()
    assert found(history, "sluggish", runtime="codex") == ["A slow photo upload"]


def test_the_end_of_a_long_text_counts(embedded, synced):
    synced(Claude("long").turn("A line of the log.\n" * 2000 + "Where is my receipt?", "Here."))
    embedded.embed()
    assert len(found(embedded, "invoice")) == 1


def test_only_new_text_is_embedded(embedded, synced, slow, texts):
    synced(slow.turn("Now resize each photo", "Done."), slow.fork("copy"))
    assert found(embedded, "thumbnail") == []
    assert found(embedded, "resize") != []
    assert "of the history so far" in embedded.search("resize").note
    assert embedded.semantic_status().behind
    embedded.embed()
    (embedded.folder / "index.db").unlink()
    embedded.rebuild()
    status = embedded.embed()
    assert texts == ["Now resize each photo"]
    assert (status.behind, status.embedded, status.problem) == (False, 1, None)
    assert "Now resize each photo" in found(embedded, "thumbnail")


def test_the_model_reads_only_masked_text(embedded, synced, texts):
    synced(Claude("leak").turn(f"Try {PASSWORD} there", "Done.", "env", f"DB_PASSWORD={PASSWORD}"))
    embedded.embed()
    assert texts
    assert PASSWORD not in "".join(texts)
    assert found(embedded, "wallaby") == []


def test_a_word_that_a_relative_later_shows_to_be_secret(embedded, synced):
    first = Claude("first").turn(f"Try {PASSWORD} there", "Done.")
    synced(first).embed()
    assert len(found(embedded, "wallaby")) == 1
    before = stored(embedded)
    child = first.delegate("Look around", "Nothing.")
    synced(first, child.turn("Go on", "Done.", "env", f"DB_PASSWORD={PASSWORD}"))
    with History(masked=True) as masked:
        assert found(masked, "wallaby") == []
        assert found(masked, "sluggish") == [SLOW]
    embedded.embed()
    assert found(embedded, "wallaby") == []
    assert before - stored(embedded)


def test_a_secrets_vector_goes_though_the_run_that_replaced_it_was_stopped(embedded, synced):
    def stop(*_):
        raise KeyboardInterrupt

    trace = Claude("first").turn(f"Try {PASSWORD} there", "Done.")
    synced(trace).embed()
    before = stored(embedded)
    synced(trace.turn("Go on", "Done.", "env", f"DB_PASSWORD={PASSWORD}"))
    with pytest.raises(KeyboardInterrupt):
        embedded.embed(progress=stop)
    embedded.embed()
    assert before - stored(embedded)


@pytest.mark.parametrize("how", ["session", "record", "secret"])
def test_forgetting_leaves_no_bytes(embedded, slow, texts, how):
    before = stored(embedded)
    if how == "session":
        report = embedded.forget(slow.id)
    elif how == "record":
        report = embedded.forget(records=embedded.search("crawls").hits[0].record_ids)
    else:
        report = embedded.forget(secret="checkout page crawls")
    assert report.failed == []
    left = all_bytes(embedded)
    assert (gone := before - stored(embedded))
    assert not any(each in left for each in gone)
    assert bytes([127, *[0] * 63]) not in left
    assert found(embedded, "sluggish") == []
    assert found(embedded, "authentication") == [LOGIN]
    embedded.embed()
    assert LOGIN not in texts
    assert found(embedded, "sluggish") == []


def test_what_is_forgotten_while_it_is_embedded_is_not_stored(synced, model, slow, monkeypatch):
    history, waiting, of_text = synced(slow), [slow.id], Model.of_text
    history.semantic_on(model)

    def forgetting(self, text):
        if waiting:
            assert history.forget(waiting.pop()).failed == []
        return of_text(self, text)

    monkeypatch.setattr(Model, "of_text", forgetting)
    assert history.embed().vectors == 0
    assert not waiting


@pytest.mark.parametrize("name", ["model.onnx", "tokenizer.json", "vectors.db", "semantic.json"])
@pytest.mark.parametrize("fault", ["missing", "cut", "overwritten"])
def test_words_work_whatever_is_lost_and_on_mends_it(embedded, model, cli, name, fault):
    path = Path(model if name in os.listdir(model) else embedded.folder, name)
    data = path.read_bytes()
    path.unlink()
    if fault != "missing":
        half = data[: len(data) // 2]
        path.write_bytes(half if fault == "cut" else half.ljust(len(data), b"x"))
    load_model.cache_clear()
    assert found(embedded, "checkout phones") == [SLOW]
    assert found(embedded, "sluggish") == []
    is_off = (name, fault) == ("semantic.json", "missing")
    assert ("`tracekeep semantic " in cli("search", "sluggish").stderr) != is_off
    assert "All is embedded" not in cli("semantic", "status").output
    write_model(Path(model))
    cli("semantic", "on", "--model", model)
    assert found(embedded, "sluggish") == [SLOW]


def test_the_status_after_forgetting_does_not_contradict_itself(embedded, slow, cli):
    embedded.forget(slow.id)
    assert "has changed since it was embedded" in cli("semantic", "status").output
    assert "All is embedded" in cli("semantic", "update").output


def test_forgetting_deletes_a_damaged_store(embedded, slow):
    (embedded.folder / "vectors.db").write_bytes(b"not a store" * 1000)
    assert embedded.forget(slow.id).failed == []
    assert all_bytes(embedded) == b""


def test_without_the_extra(embedded, slow, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert found(embedded, "checkout phones") == [SLOW]
    assert "tracekeep[semantic]" in embedded.semantic_status().problem
    assert "tracekeep[semantic]" in embedded.search("sluggish").note
    with pytest.raises(MissingExtraError):
        embedded.semantic_on()
    before = stored(embedded)
    embedded.forget(slow.id)
    assert stored(embedded) < before


def test_another_model_starts_anew(embedded, tmp_path):
    embedded.semantic_on(write_model(tmp_path / "other", [TOPICS[1], "crawls snail"], 20))
    assert found(embedded, "snail") == []
    embedded.embed()
    assert (found(embedded, "snail"), found(embedded, "sluggish")) == ([SLOW], [])


def test_a_models_own_pooling_is_used(embedded, synced, model):
    synced(Claude("two").turn("Photo of the invoice", "Yes."))
    write_json(Path(model, "1_Pooling", "config.json"), pooling_mode_cls_token=True)
    embedded.semantic_on()
    embedded.embed()
    assert (len(found(embedded, "thumbnail")), found(embedded, "receipt")) == (1, [])


def test_a_models_own_prompts_are_used(embedded, model):
    write_json(Path(model, "config_sentence_transformers.json"), prompts={"query": "slow "})
    embedded.semantic_on()
    assert found(embedded, "anything") == [SLOW]


def test_bad_models_are_refused_and_change_nothing(embedded, tmp_path):
    broken = Path(write_model(tmp_path / "broken"))
    (broken / "model.onnx").write_text("version https://git-lfs")
    for name, error, cause in (
        ("no such thing", InvalidInputError, "is not english, multilingual, a folder"),
        (str(tmp_path), NotFoundError, "no model.onnx"),
        (str(broken), StoreError, "cannot be loaded"),
    ):
        with pytest.raises(error, match=cause):
            embedded.semantic_on(name)
    assert found(embedded, "sluggish") == [SLOW]


@pytest.mark.parametrize(
    ("request_text", "is_foreign"),
    [(SLOW, False), ("Warum lädt die Seite so langsam?", True), ("なぜページが遅いのですか", True)],
)
def test_the_default_is_english_and_names_the_model_for_other_languages(
    synced, model, monkeypatch, request_text, is_foreign
):
    def download(_repository, name, **_options):
        return os.path.join(model, "model.onnx" if name.endswith(".onnx") else name)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    history = synced(Claude(1).turn(request_text, "Yes."))
    status = history.semantic_on()
    assert status.model == "english"
    assert ("--model multilingual" in (status.problem or "")) == is_foreign
    assert history.semantic_on("english").problem is None


@pytest.mark.parametrize("has_history", [True, False])
def test_a_named_model_is_a_fixed_revision_if_the_hub_has_that(
    synced, model, slow, monkeypatch, has_history
):
    served = set()

    def download(_repository, name, revision, **_options):
        if revision != "main" and not has_history:
            error = OSError("no such revision")
            error.response = SimpleNamespace(status_code=404)
            raise error
        served.add(revision)
        return os.path.join(model, "model.onnx" if name.endswith(".onnx") else name)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert synced(slow).semantic_on("multilingual").model == "multilingual"
    assert [each != "main" for each in served] == [has_history]


def test_on_and_off_by_command(synced, model, slow, cli):
    assert "is on" in cli("semantic", "on", "--model", model).output
    history = synced(slow)
    assert "0% is embedded" in cli("status").output
    assert json.loads(cli("semantic", "update", "--json").stdout)["embedded"] == 1
    assert SLOW in cli("search", "sluggish").output
    assert "is off" in cli("semantic", "off").output
    assert (found(history, "sluggish"), all_bytes(history)) == ([], b"")
    assert "is off" in cli("semantic", "update", code=1).output


def test_a_sync_by_command_has_it_embedded_afterwards(embedded, home, slow, cli):
    slow.turn("Now resize each photo", "Done.").write(home)
    cli("sync")
    eventually(lambda: not embedded.semantic_status().behind)
    assert found(embedded, "thumbnail") == ["Now resize each photo"]


def test_a_running_process_embeds_once_it_is_switched_on(synced, model, slow):
    history = synced(slow)
    with keep_embedding(history.folder):
        history.semantic_on(model)
        assert eventually(lambda: found(history, "sluggish")) == [SLOW]


def test_a_question_loads_no_client_of_the_hub_and_leaves_nothing_at_home(embedded, home):
    program = (
        "import os, sys, tracekeep; assert tracekeep.History().search('sluggish').hits;"
        "print('huggingface_hub' in sys.modules, os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    before, environment = set(home.rglob("*")), os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment).split() == [
        b"False",
        b"1",
    ]
    assert set(home.rglob("*")) == before


@pytest.mark.parametrize("masked", [False, True])
def test_a_hit_by_meaning_shows_the_piece_that_came_close(synced, model, masked):
    long = Claude("long").turn("Note this invoice. " * 30 + f"\n\n{SLOW}, and it is bad.", "Noted.")
    titled = Claude("titled").turn("Have a look, please", "Done.").note("ai-title", aiTitle=LOGIN)
    history = synced(long, titled)
    history.semantic_on(model)
    history.embed()
    with History(history.folder, masked=masked) as asked:
        assert found(asked, "sluggish") == [f"…{SLOW}, and it is bad."]
        (hit,) = asked.search("Anmeldung kaputt").hits
        assert (hit.snippet, hit.in_title) == (LOGIN, True)
        assert LOGIN.encode() in asked.record(hit.record_ids[0]).content
