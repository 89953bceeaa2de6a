import json

import pytest
from builders import Claude
from hypothesis import given
from hypothesis import strategies as st
from support.queries import one

from tracekeep.runtimes import shell


def outline(script):
    return [
        (
            s.connector,
            s.parent_position,
            s.pipeline and (s.pipeline.id, s.pipeline.position),
            [[i.program, *i.argv] for i in s.invocations],
        )
        for s in shell.parse(script)[0].statements
    ]


def test_the_published_shape(synced):
    history = synced(Claude(1).ask("Go").run("cd é && /bin/ls -l 2>err | wc"))
    value = json.loads(
        one(history, "SELECT semantic -> 'value' FROM items WHERE programs NOT NULL")
    )
    assert value["shell_fragments"] == [
        {
            "text": {
                "value": "cd é && /bin/ls -l 2>err | wc",
                "full_bytes": 30,
                "estimated_tokens": 8,
            },
            "completeness": "complete",
            "statements": [
                {
                    "range": {"start": 0, "end": 5},
                    "invocations": [{"program": "cd", "argv": ["é"]}],
                    "redirects": [],
                },
                {
                    "range": {"start": 9, "end": 25},
                    "invocations": [{"program": "ls", "argv": ["-l"]}],
                    "redirects": [
                        {
                            "source_fd": 2,
                            "operator": ">",
                            "target": "err",
                            "range": {"start": 20, "end": 25},
                        }
                    ],
                    "connector": "&&",
                    "pipeline": {"id": 0, "position": 0},
                },
                {
                    "range": {"start": 28, "end": 30},
                    "invocations": [{"program": "wc", "argv": []}],
                    "redirects": [],
                    "connector": "&&",
                    "pipeline": {"id": 0, "position": 1},
                },
            ],
        }
    ]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (
            "a; b &\nc\nd || e",
            [
                (None, None, None, [["a"]]),
                (";", None, None, [["b"]]),
                ("&", None, None, [["c"]]),
                ("newline", None, None, [["d"]]),
                ("||", None, None, [["e"]]),
            ],
        ),
        (
            "X=1 env A=b timeout -s 9 5 'make' \"x y\"",
            [
                (
                    None,
                    None,
                    None,
                    [
                        ["env", "A=b", "timeout", "-s", "9", "5", "'make'", '"x y"'],
                        ["timeout", "-s", "9", "5", "'make'", '"x y"'],
                        ["make", '"x y"'],
                    ],
                )
            ],
        ),
        ("command -v git", [(None, None, None, [["command", "-v", "git"]])]),
        (
            '"$BIN/tool" $(date)',
            [(None, None, None, [['"$BIN/tool"', "$(date)"]]), (None, 0, None, [["date"]])],
        ),
        (
            "for f in *; do a; b; done",
            [(None, None, None, []), (None, 0, None, [["a"]]), (";", 0, None, [["b"]])],
        ),
        (
            "if a; then b; else c; fi",
            [(None, None, None, []), *[(None, 0, None, [[p]]) for p in "abc"]],
        ),
        (
            "cat <<EOF | wc\nrm x\nEOF",
            [(None, None, (0, 0), [["cat"]]), (None, None, (0, 1), [["wc"]])],
        ),
        (
            "a && b 2>&1 | c | d",
            [
                (None, None, None, [["a"]]),
                *[("&&", None, (0, n), [[p]]) for n, p in enumerate("bcd")],
            ],
        ),
        ("a | b 2>&1 | c", [(None, None, (0, n), [[p]]) for n, p in enumerate("abc")]),
        (
            "(a; b) | c",
            [
                (None, None, (0, 0), [["a"]]),
                (";", None, (0, 0), [["b"]]),
                (None, None, (0, 1), [["c"]]),
            ],
        ),
    ],
)
def test_statements(script, expected):
    assert outline(script) == expected


def test_a_static_inner_script_is_a_fragment():
    assert [f.text.value for f in shell.parse("bash -c 'echo $HOME'; sh -c \"$RUN\"")[1:]] == [
        "echo $HOME"
    ]


@pytest.mark.parametrize(
    "script", ["echo 'open", "a;" * 513, "sh -c a;" * 16, "$(" * 2000 + "a" + ")" * 2000]
)
def test_errors_and_limits_make_it_partial(script):
    assert shell.parse(script)[0].completeness == "partial"


@given(
    st.lists(
        st.sampled_from(
            [
                "a",
                " ",
                "|",
                "&&",
                ";",
                "<<E",
                "\nE\n",
                "2>",
                "$(",
                ")",
                "'",
                '"',
                "é",
                "if",
                "fi",
                "env",
                "sh -c",
            ]
        )
    )
)
def test_any_text_gives_ranges_inside_it(parts):
    for fragment in shell.parse("".join(parts)):
        for position, statement in enumerate(fragment.statements):
            assert 0 <= statement.range.start <= statement.range.end <= fragment.text.full_bytes
            assert statement.parent_position is None or statement.parent_position < position
