import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import calling

CLEAN = 'city,note\nOslo,"wet, cold"\nTromsø,"said ""no""\ntwice"\n'
ROWS = [{"city": "Oslo", "note": "wet, cold"}, {"city": "Tromsø", "note": 'said "no"\ntwice'}]
TYPES = """from __future__ import annotations
import dataclasses, datetime
print("importing")

@dataclasses.dataclass
class Visit:
    day: datetime.date
    nights: int
"""


def save(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def lines(text):
    return [json.loads(line) for line in text.split("\n")[:-1]]


def asked(request):
    return json.loads(request["messages"][-1]["content"])


@pytest.fixture
def each(command):
    def run(name, content, *flags, program="#!sys.echo\nok"):
        return command(["--each", save(name, content), *flags, save("main.gpt", program)])

    return run


def test_each_row_gets_a_line_in_order_and_only_its_parameters_leave(each, scripted):
    model = scripted(lambda r: {"text": asked(r)["city"], "delay": 0.1 * ("Oslo" in str(r))})
    program = "Param: city: c\nParam: tone: t\nDescribe ${city}, ${tone}."
    status, out, err = each("rows.csv", CLEAN, "-p", "tone=kindly", program=program)
    ending = {"error": None, "notices": [], "tool_errors": []}
    assert lines(out) == [
        {"row": number, "fields": row, "answer": row["city"], **ending}
        for number, row in enumerate(ROWS, 1)
    ]
    assert (status, "Finished 2 rows." in err, "36 tokens" in err) == (0, True, True)
    assert {"city": "Oslo", "tone": "kindly"} in map(asked, model.requests)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bom.csv", CLEAN.encode("utf-8-sig")),
        ("crlf.csv", CLEAN.replace("\n", "\r\n")),
        ("cr.csv", CLEAN.replace("\n", "\r")),
        ("semicolons.csv", CLEAN.replace("y,", "y;").replace(',"', ';"')),
        ("tabs.tsv", CLEAN.replace("y,", "y\t").replace(',"', '\t"')),
        ("padded.csv", CLEAN.replace("city,note", " city , note ").replace(',"', ' , "')),
        ("blank.csv", "\n" + CLEAN.replace("note\n", "note\n\n,\n") + " \n"),
        ("spare.csv", CLEAN.replace("note\n", "note,\n").replace('cold"', 'cold",')[:-1] + ","),
        ("rows.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, ROWS))),
        ("rows.txt", "\n".join(map(json.dumps, ROWS))),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_rows(each, name, content):
    assert [line["fields"] for line in lines(each(name, content)[1])] == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", CLEAN.encode("cp1252"), "not UTF-8"),
        ("a.csv", "a,b\n1,2".encode("utf-16-le"), "Save it as UTF-8"),
        ("a.csv", "a,A\n1,2", "line 1: Two columns are named 'a'"),
        ("a.csv", CLEAN + "Bergen\n", "line 5: It has 1 field, but the header on line 1 has 2"),
        ("a.csv", "a,b\n1,2,3", "line 2: It has 3 fields"),
        ("a.csv", "Title,\na,b\n1,2", "line 1: A column has no name"),
        ("a.csv", CLEAN + CLEAN, "line 5: It repeats the header"),
        ("a.csv", 'a,b\n1,"open\n2,3\n', "line 2: This is not CSV"),
        ("a.csv", "a,b;c\n1,2;3", "Choose one with --delimiter"),
        ("a.csv", "a,b\n", "has no rows"),
        ("a.jsonl", '{"a": 1}\n{"a": 1, "a": 2}', "line 2: The field 'a' is there twice"),
        ("a.jsonl", '{"a": NaN}', "NaN is not JSON"),
        ("a.jsonl", '{\n"a": 1}', "one whole object on each line"),
        ("a.json", '[{"a": 1}, {"a": 2}]', "line 1: This is not an object"),
    ],
)
def test_what_could_be_misread_is_refused_before_any_row_runs(each, name, content, message):
    status, out, err = each(name, content)
    assert (status, out) == (1, "")
    assert message in err


def test_lines_of_units_and_totals_are_run_with_a_warning(each):
    plain = "city,rain\nOslo,760\nBergen,2250.5\n"
    assert each("a.csv", plain, "-q")[2] == ""
    _, out, err = each("a.csv", plain.replace("rain", "rain\n,mm") + "Total,3010.5", "-q")
    assert len(lines(out)) == 4
    assert "Row 1 has text where all others have numbers" in err
    assert "Row 4 starts with 'Total'" in err


def test_quiet_still_gives_the_notices_of_rows(each, scripted):
    scripted(lambda _: {"text": "Wet and", "finish": "length"})
    _, _, err = each("rows.csv", CLEAN, "-q", program="Go.")
    assert "! rows 1, 2: The reply was cut short" in err
    assert "36 tokens" not in err


def test_a_delimiter_can_be_named_and_cells_stay_text(each):
    out = each("a.csv", "zip;price, net\n0150;1,50", "--delimiter", ";")[1]
    assert lines(out)[0]["fields"] == {"zip": "0150", "price, net": "1,50"}


def test_a_file_past_the_limit_is_refused(each):
    assert "max_source_size" in each("a.csv", CLEAN, "--max-source-size", "20")[2]


def test_failed_rows_are_named_and_set_the_exit_status(each, scripted):
    scripted(lambda r: {"status": 400, "error": "too wet"} if "Oslo" in str(r) else "Fine.")
    status, out, err = each("rows.csv", CLEAN, "-q", "-o", "out.jsonl", program="Go.")
    failed, finished = lines(Path("out.jsonl").read_text("utf-8"))
    assert (status, out, failed["answer"], finished["answer"]) == (2, "", None, "Fine.")
    assert "too wet" in failed["error"]
    assert "1 of 2 rows failed" in err
    assert "- row 1:" in err


def test_a_batch_without_an_answer_fails_and_keeps_the_earlier_file(each, scripted):
    scripted(lambda _: {"status": 400, "error": "no"})
    status, _, err = each("rows.csv", CLEAN, "-o", save("out.jsonl", "earlier"), program="Go.")
    assert (status, Path("out.jsonl").read_text()) == (1, "earlier")
    assert "Every row failed" in err


def test_the_answers_never_replace_the_rows(each):
    assert each("rows.csv", CLEAN, "-o", "./rows.csv")[0] == 1
    assert Path("rows.csv").read_text("utf-8") == CLEAN


def test_a_row_tells_of_its_tools_errors_and_holds_no_secret(each, scripted, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "tok-4f9a8b7c6d5e")
    scripted(calling(("read", {"filename": "absent"})), "Done.")
    out = each("a.csv", "key\ntok-4f9a8b7c6d5e", program="Tools: sys.read\nGo.")[1]
    assert "tok-4f9a8b7c6d5e" not in out
    assert lines(out)[0]["tool_errors"][0].startswith("sys.read: ")


def test_rows_come_through_a_pipe_as_from_a_file():
    words = [sys.executable, "-m", "gptmagic", "--each", "-", save("main.gpt", "#!sys.echo\nok")]
    piped = CLEAN.replace("\n", "\r\n").encode("utf-8-sig")
    out = subprocess.run(words, input=piped, capture_output=True, check=True).stdout
    assert [line["fields"] for line in lines(out.decode())] == ROWS


def test_a_schema_from_a_file_makes_the_answer_json(command, each, scripted):
    fenced = 'Sure:\n```json\n{"day": "2030-01-02", "nights": "3"}\n```'
    model = scripted('{"day": "soon"}', fenced, fenced)
    flags = ["--schema", f"{save('types.py', TYPES)}:Visit"]
    visit = {"day": "2030-01-02", "nights": 3}
    assert lines(command([*flags, save("main.gpt", "When?")])[1]) == [visit]
    assert "nights" in model.requests[1]["messages"][-1]["content"]
    assert lines(each("a.csv", "city\nOslo", *flags, program="When?")[1])[0]["answer"] == visit


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--schema", "Visit"], "FILE.py:NAME"),
        (["--schema", "types.py:Visits"], "Did you mean"),
        (["--schema", "absent.py:Visit"], "Cannot read absent.py"),
        (["--schema", "broken.py:Visit"], "Cannot import broken.py: ZeroDivisionError"),
        (["-p", "a=1"], "go with --each"),
        (["--each", "-", "-f", "-"], "Only one"),
        (["--each", "a.csv", "--delimiter", "semicolon"], "one character"),
    ],
)
def test_a_wrong_flag_is_explained(command, flags, message):
    save("types.py", TYPES)
    save("broken.py", "1 / 0")
    status, _, err = command([*flags, save("main.gpt", "#!sys.echo\nok")])
    assert (status, message in err) == (1, True)


def test_fewer_answers_do_not_destroy_those_that_the_file_held(command, scripted):
    scripted(
        lambda r: (
            {"status": 400} if "New" in str(r) and "b" in r["messages"][1]["content"] else "Yes."
        )
    )
    Path("rows.csv").write_text("x\na\nb\n")
    arguments = ["--each", "rows.csv", "-o", "out.jsonl", "-"]
    assert command(arguments, "Param: x: it\nOld.")[0] == 0
    old = Path("out.jsonl").read_text()
    status, _, said = command(arguments, "Param: x: it\nNew.")
    assert (status, Path("out.1.jsonl").read_text()) == (2, old)
    assert "now in out.1.jsonl" in said
    assert "retry()" not in said


def test_an_answer_is_kept_though_the_file_gets_as_many_others(each, scripted):
    refused = ["Oslo"]
    scripted(lambda r: {"status": 400} if refused[0] in r["messages"][1]["content"] else "Fine.")
    for program in ("Old.", "Old."):
        assert each("rows.csv", CLEAN, "-o", "out.jsonl", program=program)[0] == 2
    assert not Path("out.1.jsonl").exists()
    old, refused[0] = Path("out.jsonl").read_bytes(), "twice"
    each("rows.csv", CLEAN, "-o", "out.jsonl", program="New.")
    assert Path("out.1.jsonl").read_bytes() == old


def test_a_complete_batch_replaces_a_longer_file_and_any_batch_one_of_another_kind(each, scripted):
    scripted(lambda r: {"status": 400} if "Hull" in str(r) else "Fine.")
    each("rows.csv", CLEAN, "-o", "out.jsonl")
    assert each("rows.csv", "city\nOslo\n", "-o", "out.jsonl")[0] == 0
    each("rows.csv", "city\nOslo\nHull\n", "-o", save("notes.txt", "[1]\nwords"), program="Go.")
    assert [len(lines(Path(name).read_text())) for name in ("out.jsonl", "notes.txt")] == [1, 2]
    assert not list(Path().glob("*.1.*"))
