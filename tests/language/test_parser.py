import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gptmagic import ToolDef
from gptmagic.errors import ScriptError
from gptmagic.language.directives import SPELLINGS
from gptmagic.language.document import Document
from gptmagic.language.parser import parse
from gptmagic.language.printer import print_document
from gptmagic.language.reference import Argument, Reference, parse_reference

VALUES = st.sampled_from(["true", "false", "7", "0.5", "a: b", "a, b,", "x as y", ""]) | st.text()
LINES = st.one_of(
    st.builds("{}: {}".format, st.sampled_from(sorted(SPELLINGS)), VALUES),
    st.sampled_from(
        [
            *("---", " ----- ", "===", "", "  more", "\tTools: a", "# note", "author: x"),
            *("!markdown", "!metadata:*:key", "!!#!text", "#!/bin/sh", "#!/usr/bin/env gptscript"),
            *("Name: a", "Name: b", "\ufeffName: c"),
        ]
    ),
    st.text(max_size=12),
)
PROGRAMS = st.builds(str.join, st.sampled_from(["\n", "\r\n"]), st.lists(LINES, max_size=12))


@settings(max_examples=600)
@given(PROGRAMS | st.text())
def test_any_text_round_trips_or_raises_a_located_error(text):
    try:
        document = parse(text)
    except ScriptError as error:
        line = error.line
    else:
        printed = print_document(document)
        assert parse(printed) == document
        assert print_document(parse(printed)) == printed
        return
    assert 1 <= line <= text.count("\n") + text.count("\r") + 1


def test_line_numbers_count_continued_lines_and_text_blocks():
    text = (
        "Description: one\n  two\n  three\n\nGo.\n---\n!markdown\nNote\n---\nName: b\nChat: maybe"
    )
    with pytest.raises(ScriptError, match=r"a\.gpt, line 11: .*'maybe'.*\n    Chat: maybe"):
        parse(text, "a.gpt")


@pytest.mark.parametrize("body", ["Name: not a directive", "# Heading", "!markdown", "===", "a: b"])
def test_a_body_that_looks_like_a_header_is_printed_as_a_body(body):
    document = Document([ToolDef(instructions=body)])
    assert parse(print_document(document)) == document


def test_metadata_of_several_lines_is_printed_as_a_block():
    tool = ToolDef(name="a", instructions="Go.", metadata={"requirements.txt": "one\ntwo"})
    assert parse(print_document(Document([tool]))).tools == [tool]


def test_a_body_with_a_separator_cannot_be_printed():
    with pytest.raises(ScriptError, match="dashes"):
        print_document(Document([ToolDef(instructions="one\n---\ntwo")]))


def test_a_reference_with_every_part():
    text = "get* from ./a b.gpt as api checked with v2 with 'x  and y' as a and ${B} as b"
    arguments = (Argument("x  and y", "a"), Argument("${B}", "b"))
    assert parse_reference(text) == Reference("./a b.gpt", "get*", "api", "v2", arguments)


@pytest.mark.parametrize("text", ["", "a with 'open", "a with x as"])
def test_a_malformed_reference_is_refused(text):
    with pytest.raises(ValueError, match=r"name|quoted"):
        parse_reference(text)
