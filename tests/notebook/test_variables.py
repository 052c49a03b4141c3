import json

import pandas as pd
import pytest

from gptmagic import GPTScriptError
from tests.support import calling, serving

TRIP = "Param: city: a city\nParam: days: how long\n\nPlan ${days} days in ${city}."
PERSON = "from pydantic import BaseModel\nclass Person(BaseModel):\n    name: str\n    age: int"


def sent(request):
    return request["messages"][-1]["content"]


def echo(request):
    text = sent(request)
    return {"status": 400, "error": "spoilt"} if "bad" in text else text


@pytest.mark.parametrize(
    ("flags", "values"),
    [
        ("", {"city": "Rome", "days": 3}),
        ("-p city=Oslo", {"city": "Oslo", "days": 3}),
        ("""--input '{"City": "Bern"}'""", {"City": "Bern", "days": 3}),
        ("""--input '{"city": "Bern"}' -p CITY=Oslo""", {"city": "Oslo", "days": 3}),
        ("--input 'by train'", {"input": "by train", "city": "Rome", "days": 3}),
    ],
)
def test_where_a_parameter_comes_from(shell, cell, scripted, flags, values):
    model = scripted("ok")
    shell.user_ns.update(city="Rome", days=3, private="undeclared")
    cell(f"%%gptscript {flags}\n{TRIP} Not ${{private}}.")
    assert json.loads(sent(model.requests[0])) == values
    assert "undeclared" not in json.dumps(model.requests)


def test_the_trace_shows_what_left_the_kernel(shell, cell, scripted, capsys):
    scripted("ok")
    shell.user_ns.update(city="Rome", days=3)
    cell(f"%%gptscript\n{TRIP}")
    assert "Rome" in capsys.readouterr().out


def test_a_missing_parameter_is_asked_for(shell, cell, scripted, monkeypatch):
    model = scripted("ok")
    shell.user_ns.update(days=3, city=len)
    monkeypatch.setattr("builtins.input", lambda label: "Quito" if "a city" in label else "")
    cell(f"%%gptscript\n{TRIP}")
    assert json.loads(sent(model.requests[0])) == {"city": "Quito", "days": 3}


def test_with_nobody_there_a_missing_parameter_is_left_out(scripted, start_kernel):
    model = scripted("ok")
    assert start_kernel().run(f"%%gptscript --answer days=2\n{TRIP}").error is None
    assert json.loads(sent(model.requests[0])) == {"days": "2"}


def test_an_undeclared_parameter_is_refused(cell):
    with pytest.raises(GPTScriptError, match="Did you mean 'city'"):
        cell(f"%%gptscript -p citty=Oslo\n{TRIP}")


def test_a_schema_is_retried_once_with_the_errors(shell, cell, scripted):
    model = scripted('{"name": "Ada"}', '{"name": "Ada", "age": 36}', "{}", "still wrong")
    cell(PERSON)
    cell("%%gptscript --schema Person --out person\nInvent someone.")
    assert shell.user_ns["person"] == shell.user_ns["Person"](name="Ada", age=36)
    assert "age" in model.requests[0]["response_format"]["json_schema"]["schema"]["properties"]
    assert "age: Field required" in sent(model.requests[1])
    with pytest.raises(GPTScriptError, match="twice"):
        cell("%%gptscript --schema Person --out person\nInvent another.")


def test_a_schema_leaves_the_model_free_to_call_tools(shell, cell, scripted):
    model = scripted(calling(("timeNow", {})), '{"name": "Ada", "age": 36}')
    cell(PERSON)
    cell("%%gptscript --schema Person --out person\nTools: sys.time.now\nInvent someone.")
    assert "response_format" not in model.requests[0]
    assert shell.user_ns["person"].age == 36


def test_each_row_of_a_frame_sends_only_declared_columns(shell, cell, scripted, capsys):
    model = scripted(echo)
    frame = pd.DataFrame({"city": ["Oslo", "bad", "Rome"], "ssn": "hidden"}, index=[7, 8, 9])
    shell.user_ns.update(frame=frame, days=2)
    cell(f"%%gptscript --each frame --out plans\nJSON Response: true\n{TRIP}")
    plans = shell.user_ns["plans"]
    assert plans.to_dict() == {
        7: {"city": "Oslo", "days": 2},
        8: None,
        9: {"city": "Rome", "days": 2},
    }
    assert "hidden" not in json.dumps(model.requests)
    assert "row 8" in capsys.readouterr().out


def test_each_item_keeps_its_place_and_a_rerun_asks_only_for_the_rest(shell, cell, scripted):
    model = scripted(lambda request: {"text": sent(request), "delay": 0.1 * (sent(request) == "0")})
    shell.user_ns["items"] = items = [str(number) for number in range(100)]
    cell("%%gptscript --each items --out said\nRepeat.")
    items.append("new")
    cell("%%gptscript --each items --out said\nRepeat.")
    assert (shell.user_ns["said"], len(model.requests)) == (items, 101)


def test_an_interrupted_each_resumes_from_the_cache(scripted, start_kernel):
    def answer(request):
        if sent(request) == "3" and len(model.requests) == 4:
            kernel.manager.interrupt_kernel()
            return {"text": "too late", "delay": 5}
        return sent(request)

    model = scripted(answer)
    kernel = start_kernel()
    kernel.run("items = list(range(6))")
    source = "%%gptscript --each items --out said --force-sequential\nRepeat."
    assert kernel.run(source).error
    assert kernel.run(source).error is None
    assert [sent(request) for request in model.requests] == list("0123345")
    assert kernel.run("print(''.join(said))").text == "012345\n"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--each rowz", "Did you mean 'rows'"),
        ("--each text", "list or a DataFrame"),
        ("--each rows", "among the row's fields"),
        ("--each spoilt -p days=2", "Every row failed"),
        ("--schema text", "pydantic model"),
    ],
)
def test_a_wrong_variable_is_explained(shell, cell, scripted, flags, words):
    scripted(echo)
    shell.user_ns.update(rows=[{"town": "Oslo"}], text="abc", spoilt=["bad"])
    with pytest.raises(GPTScriptError, match=words):
        cell(f"%%gptscript {flags}\n{TRIP}")


@pytest.mark.parametrize(
    ("value", "data"),
    [
        (1.5, 1.5),
        (float("nan"), None),
        (["a", {"b": 2}], ["a", {"b": 2}]),
        (pd.Timestamp("2030-01-31"), "2030-01-31T00:00:00"),
        (pd.DataFrame({"n": [1]}), [{"n": 1}]),
    ],
)
def test_any_value_goes_as_json(shell, cell, scripted, value, data):
    model = scripted("ok")
    shell.user_ns["value"] = value
    cell("%%gptscript\nParam: value: anything\nGo.")
    assert json.loads(sent(model.requests[0])) == {"value": data}


@pytest.mark.parametrize("source", ["%gptscript {url}", "%%gptscript\nAgents: {url}"])
def test_a_remote_program_gets_no_variable(shell, cell, scripted, monkeypatch, source):
    model = scripted("ok")
    shell.user_ns["diary"] = "private"
    monkeypatch.setattr("builtins.input", lambda label: "")
    with serving({"/r.gpt": "Param: diary: yours\nGo."}) as origin:
        cell(source.format(url=f"{origin}/r.gpt"))
    assert "private" not in json.dumps(model.requests[0])


def test_a_validator_that_raises_costs_only_its_row(shell, cell, scripted, capsys):
    scripted(echo)
    cell("import pydantic, typing\nrows = [1, 0]")
    cell("Inverse = typing.Annotated[int, pydantic.AfterValidator(lambda n: 1 / n)]")
    cell("%%gptscript --each rows --schema Inverse --out inverses\nRepeat.")
    assert shell.user_ns["inverses"] == [1, None]
    assert "row 1: ZeroDivisionError" in capsys.readouterr().out


def test_a_failed_row_shows_no_part_of_a_secret(shell, cell, scripted, monkeypatch, capsys):
    key = "sk-" + "0123456789" * 30
    scripted(lambda request: {"status": 401, "error": key} if sent(request) == "a" else "ok")
    monkeypatch.setenv("OPENAI_API_KEY", key)
    shell.user_ns["rows"] = ["a", "b"]
    cell("%%gptscript --each rows\nGo.")
    shown = capsys.readouterr().out
    assert "row 0" in shown
    assert key[:10] not in shown


@pytest.mark.parametrize(
    ("before", "flags"),
    [("", "-p lang=German"), ("", "--answer lang=German"), ("lang = 'German'", "")],
)
def test_a_loop_variable_does_not_take_the_items_place(shell, cell, scripted, before, flags):
    scripted(echo)
    cell(f"{before}\nwords = ['hus', 'katt']\nfor word in words: pass")
    program = "JSON Response: true\nParam: lang: a language\nParam: word: a word\nTranslate."
    cell(f"%%gptscript --each words --out sent {flags}\n{program}")
    assert shell.user_ns["sent"] == [{"lang": "German", "word": w} for w in ("hus", "katt")]


@pytest.mark.parametrize(
    ("schema", "reply", "value"),
    [
        ("list[int]", '["1"]', [1]),
        ('Literal["yes","no"]', "no", "no"),
        ('"dict[str, Optional[float]]"', '{"a": null}', {"a": None}),
    ],
)
def test_a_schema_can_be_spelled_on_the_line(shell, cell, scripted, schema, reply, value):
    scripted(reply)
    cell(f"%%gptscript --schema {schema} --out answer\nGo.")
    assert shell.user_ns["answer"] == value
