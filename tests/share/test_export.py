import io
import json
from base64 import b64encode
from html.parser import HTMLParser
from pathlib import Path

import pytest
from atif import Trajectory
from builders import Claude, Codex, Pi
from google.protobuf.json_format import ParseDict
from markdown_it import MarkdownIt
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from support.credentials import github_token

from tracekeep.export import FORMATS
from tracekeep.ledger import Ledger

CORPUS = Path(__file__).parents[3] / "shared" / "corpus"
HOSTILE = [
    "<script>alert(1)</script> <img src=//example.invalid onerror=alert(1)>",
    "![x](http://example.invalid/x.png) [y](javascript:alert(1)) <javascript:alert(1)>",
    "```\nnever closed",
    "````\n</details></pre></title><h1>out</h1>\n````",
    "[ref]: http://example.invalid/x.png",
    "\t<b>tab</b>",
    "a\r# heading \x1b]0;title\x07 \u202e {{ 7 * 7 }}",
]


def exported(history, *sessions, **options):
    out = io.BytesIO()
    history.export(*sessions, to=out, **options)
    return out.getvalue()


def spans_of(data):
    request = ExportTraceServiceRequest.FromString(data)
    return [span for resource in request.resource_spans for span in resource.scope_spans[0].spans]


def attributes(span):
    return {
        each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes
    }


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def family(synced):
    trace = (
        Claude(1).turn("Fix the **timeout**", "Fixed.", "pytest", "1 failed", 1).ask("Review it")
    )
    child = trace.delegate("Look for races", "None found").answer("None found")
    trace.use(
        "Edit", "ok", file_path="a.py", old_string="x = 1\ny = 2", new_string="x = 1\ny = 3"
    ).answer("Done.")
    fork = trace.fork(2, named=True).turn("Again", "Sure.")
    synced(trace, child, fork, *(kind(3).turn("List", "Two.", "ls", "a b") for kind in (Codex, Pi)))
    return trace


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_is_masked_unless_told_otherwise(leaky, history, leaks, name):
    assert leaks(exported(history, leaky.id, format=name)) == []
    assert leaky.token.encode() in exported(history, leaky.id, format=name, masked=False)


def test_markdown(synced):
    trace = Codex(1).turn("Fix the **timeout**", "Fixed.", "pytest", "1 failed", 1)
    text = exported(synced(trace), trace.id).decode()
    assert text.startswith("# Fix the \\*\\*timeout\\*\\*\n\n- **Runtime:** codex\n")
    for part in (
        "## Loop 0\n\ncompleted · ",
        "\n> Fix the **timeout**\n",
        "\n```sh\npytest\n```\n",
        "**Output** · failed · exit 1 `#",
    ):
        assert part in text


@pytest.mark.parametrize("name", ["markdown", "html"])
def test_a_traces_text_stays_text(synced, name):
    trace = Claude(1, cwd=HOSTILE[0])
    for text in HOSTILE:
        trace.ask(text).run(text, text * 20).use(
            text, text, file_path=text, old_string="", new_string=text
        ).answer(text)
    document = exported(synced(trace), trace.id, format=name).decode()
    page = Page(document if name == "html" else MarkdownIt().render(document))
    assert not {"script", "img", "b", "link", "iframe"} & set(page.tags)
    assert (page.tags.count("h1"), page.tags.count("h2")) == (1, len(HOSTILE))
    assert all(
        value.startswith(("#", "http://")) for key, value in page.attributes if key == "href"
    )
    assert not any(key.startswith("on") or key == "src" for key, _ in page.attributes)
    assert not set("\x1b\x07\r\u202e") & set(document)
    assert HOSTILE[0] in page.text


def test_html_renders_prose_and_diffs_and_links_within_itself(family, history):
    html = exported(history, family.id, format="html").decode()
    assert "<strong>timeout</strong>" in html
    assert '<span class="removed">-y = 2</span><span class="added">+y = 3</span>' in html
    assert "default-src 'none'" in html
    page = Page(html)
    ids = [value for key, value in page.attributes if key == "id"]
    assert len(ids) == len(set(ids)) and page.tags.count("article") == 2
    assert {value[1:] for key, value in page.attributes if key == "href"} <= set(ids)


def test_atif_embeds_subagents_and_pairs_calls(family, history):
    trajectory = Trajectory.model_validate_json(exported(history, family.id, format="atif"))
    assert [step.source for step in trajectory.steps] == [
        "user",
        "agent",
        "agent",
        "user",
        "agent",
        "agent",
        "agent",
    ]
    run, delegation = trajectory.steps[1], trajectory.steps[4]
    assert (run.tool_calls[0].function_name, run.tool_calls[0].arguments) == (
        "Bash",
        {"command": "pytest"},
    )
    assert run.observation.results[0].extra["exit_code"] == 1
    assert (
        run.metrics.prompt_tokens,
        run.metrics.cached_tokens,
        run.metrics.completion_tokens,
    ) == (1110, 1000, 20)
    (child,) = trajectory.subagent_trajectories
    assert (
        delegation.observation.results[0].subagent_trajectory_ref[0].trajectory_id
        == child.trajectory_id
    )
    assert [(step.source, step.message) for step in child.steps] == [
        ("user", "Look for races"),
        ("agent", "None found"),
    ]


def test_otlp_nests_a_subagent_under_its_call(family, history):
    spans = spans_of(exported(history, family.id, format="otlp-proto"))
    by_id = {span.span_id: span for span in spans}
    agents = [span for span in spans if span.name == "invoke_agent claude"]
    assert [
        by_id[span.parent_span_id].name if span.parent_span_id else None for span in agents
    ] == [None, None, "execute_tool Agent"]
    (tool,) = (span for span in spans if span.name == "execute_tool Bash")
    assert tool.status.code == tool.status.STATUS_CODE_ERROR
    assert tool.end_time_unix_nano - tool.start_time_unix_nano == 10**9
    assert json.loads(attributes(tool)["gen_ai.tool.call.arguments"]) == {"command": "pytest"}
    assert attributes(spans[0])["gen_ai.provider.name"] == "anthropic"


def check_all_formats(history, folder):
    """Each format parses with its makers' library, and agrees with SQL."""
    (expected,) = history.sql(
        "SELECT (SELECT count(*) FROM items) AS items, sum(input) AS tokens FROM model_calls"
    ).rows

    lines = [json.loads(line) for line in exported(history, all=True, format="jsonl").splitlines()]
    assert sum(line["type"] == "item" for line in lines) == expected["items"]
    assert (
        sum(line["input"] for line in lines if line["type"] == "model_call") == expected["tokens"]
    )

    files = history.export(all=True, format="atif", to=f"{folder}/atif/").files
    trajectories = [Trajectory.model_validate_json(Path(file).read_bytes()) for file in files]
    for each in trajectories:
        trajectories += each.subagent_trajectories or []
    assert len(trajectories) == history.sessions().total
    assert (
        sum(
            step.metrics.prompt_tokens
            for each in trajectories
            for step in each.steps
            if step.metrics
        )
        == expected["tokens"]
    )

    spans = spans_of(exported(history, all=True, format="otlp-proto"))
    ids = {(span.trace_id, span.span_id) for span in spans}
    assert len(ids) == len(spans)
    assert all((span.trace_id, span.parent_span_id) in ids for span in spans if span.parent_span_id)
    assert all(span.start_time_unix_nano <= span.end_time_unix_nano for span in spans)
    assert (
        sum(attributes(span).get("gen_ai.usage.input_tokens", 0) for span in spans)
        == expected["tokens"]
    )

    def ids_as_base64(members):
        return {
            k: b64encode(bytes.fromhex(v)).decode() if k.endswith("Id") else v
            for k, v in members.items()
        }

    requests = (
        json.loads(line, object_hook=ids_as_base64)
        for line in exported(history, all=True, format="otlp").splitlines()
    )
    assert (
        spans_of(
            b"".join(
                ParseDict(each, ExportTraceServiceRequest()).SerializeToString()
                for each in requests
            )
        )
        == spans
    )

    assert exported(history, all=True, format="html").count(b"<article") == len(trajectories)
    assert exported(history, all=True).count(b"\n- **Runtime:**") >= len(trajectories)


def test_formats_agree_with_sql(family, history, tmp_path):
    check_all_formats(history, tmp_path)
    if CORPUS.exists():
        history.sync(CORPUS / "recorded")
        check_all_formats(history, tmp_path)


def test_the_command_chooses_sessions_formats_and_places(family, cli, tmp_path):
    assert "Wrote 2 Sessions" in cli("export", family.id, "-o", tmp_path / "a.HTML").stdout
    assert (tmp_path / "a.HTML").read_text(encoding="utf-8").startswith("<!doctype html>")
    report = json.loads(
        cli("export", "--runtime", "pi", "-f", "jsonl", "-o", f"{tmp_path}/out/", "--json").stdout
    )
    assert [Path(file).name[:3] for file in report["files"]] == ["pi-"]
    assert cli("export", family.id, "--no-subagents").stdout.count("- **Runtime:**") == 1
    alone = cli("export", "--session", family.id, "--no-subagents")
    assert alone.stdout.count("- **Runtime:**") == 1
    assert "give either" in cli("export", code=2).output
    assert (
        "does not tell the format"
        in cli("export", family.id, "-o", tmp_path / "a.txt", code=1).output
    )
    assert (
        "cannot write" in cli("export", family.id, "-o", tmp_path / "none" / "a.md", code=1).output
    )
    assert "no Session matches" in cli("export", "--project", "nowhere", code=1).output


def test_a_failed_export_leaves_the_old_file(family, cli, tmp_path):
    (tmp_path / "out").mkdir()
    (old := tmp_path / "out" / "a.atif.json").write_text("old")
    assert "holds one Session" in cli("export", "--all", "-o", old, code=1).output
    assert [(path, path.read_text()) for path in old.parent.iterdir()] == [(old, "old")]


@pytest.mark.parametrize("name", FORMATS)
def test_odd_sessions_are_exported(synced, name):
    token = github_token()
    nested = token
    for _ in range(600):
        nested = {"in": nested} if _ % 2 else [nested]
    odd = Claude(1).ask("odd")
    odd.reply(odd.tool_use("Unanswered", big=10**30, edits=[1, {"old_string": None}]))
    odd.use("Deep", "ok", deep=nested).result({"id": "never called"}, "orphan")
    for at in ("0001-01-01T00:00:00Z", "9999-12-31T23:59:59.999Z", None):
        odd.user("when?", timestamp=at).reply("then", timestamp=at)
    empty = Pi(2)
    history = synced(odd, empty)
    assert exported(history, empty.id, format=name)
    document = exported(history, odd.id, format=name)
    assert b"orphan" in document and b"Unanswered" in document and token.encode() not in document


def test_md_is_markdown(synced, cli):
    synced(Claude(1).turn("a", "b"))
    short, full = (cli("export", "--all", "-f", name).stdout for name in ("MD", "markdown"))
    assert short == full != ""


@pytest.mark.parametrize("name", ["otlp", "otlp-proto"])
def test_otlp_goes_round_the_trip_into_a_ledger(family, history, tmp_path, name):
    spans = [
        attributes(span) for span in spans_of(exported(history, all=True, format="otlp-proto"))
    ]
    with Ledger(tmp_path / "other") as ledger:
        for _ in range(2):
            assert ledger.spans.append(exported(history, all=True, format=name)).accepted == len(
                spans
            )
        assert {agent.name for agent in ledger.agents()} == {"claude", "codex", "pi"}
        records = [one for agent in ledger.agents() for one in ledger.trace(agent.name)]
        answers = {one.get("action_summary") for one in records}
        assert not ledger.pending().cycles
    assert answers >= {"Fixed.", "Done.", "Sure.", "Two."}
    behaviors, operations = (
        [one["behavior"] for one in records],
        [one["gen_ai.operation.name"] for one in spans],
    )
    assert behaviors.count("ToolCalling") == operations.count("execute_tool")
    assert behaviors.count("Delegating") == 1
    calls = [one["model_invocation"] for one in records if "model_invocation" in one]
    for field, attribute in {
        "tokens_in": "gen_ai.usage.input_tokens",
        "cache_read_tokens": "gen_ai.usage.cache_read.input_tokens",
        "cache_creation_tokens": "gen_ai.usage.cache_write.input_tokens",
        "cost_usd": "tracekeep.cost_usd",
    }.items():
        stated = sorted(one[attribute] for one in spans if attribute in one)
        assert stated and sorted(one[field] for one in calls if field in one) == stated


def test_otlp_carries_all_that_a_price_depends_on(history, tmp_path):
    usage = {"input_tokens": 5, "output_tokens": 7, "cache_creation_input_tokens": 1000}
    usage |= {"cache_creation": {"ephemeral_1h_input_tokens": 600}, "inference_geo": "us"}
    usage |= {"server_tool_use": {"web_search_requests": 2}}
    message = {"id": "m1", "role": "assistant", "model": "claude-opus-4-6", "usage": usage}
    line = {"type": "assistant", "sessionId": "s1", "uuid": "u1", "parentUuid": None}
    line |= {"timestamp": "2026-06-01T10:00:00Z", "cwd": "/work"}
    line["message"] = message | {"content": [{"type": "text", "text": "Found it."}]}
    (tmp_path / "s1.jsonl").write_text(json.dumps(line) + "\n")
    history.sync(tmp_path / "s1.jsonl")
    with Ledger(tmp_path / "other") as ledger:
        ledger.spans.append(exported(history, all=True, format="otlp"))
    with type(history)(tmp_path / "other") as other:
        other.sync()
        assert other.usage().total == history.usage().total
        assert other.usage().total.cache_write_1h == 600
