"""The names under which tools are offered, and the calls that reach them."""

import pytest

from tests.support import calling, tool_results


def program(*names):
    tools = (f"Name: {name}\n#!sys.echo\n{name}" for name in names)
    return "\n---\n".join([f"Tools: {', '.join(names)}\nGo.", *tools])


def test_names_in_any_script_are_offered_distinct_and_recognisable(client, scripted):
    model = scripted("Done.")
    client.evaluate(program("删除订单", "查询订单", "погода", "blåbær syltetøy")).text()
    offered = [tool["function"] for tool in model.requests[0]["tools"]]
    names = [tool["name"] for tool in offered]
    assert names == ["ShanChuDingDan", "ChaXunDingDan", "pogoda", "blabaerSyltetoy"]
    assert offered[1]["description"] == "Also called 查询订单."


@pytest.mark.parametrize(
    ("names", "called", "runs"),
    [
        (["删除订单", "查询订单"], "查询订单", "查询订单"),
        (["买", "卖"], "卖", "卖"),  # "buy" and "sell" are both "mai"
        (["买"], "卖", None),
        (["café", "cafe"], "cafe", "cafe"),
        (["天気"], "tool", None),
        (["a_b", "a-b"], "a-b", "a-b"),
        (["a_b", "a-b"], "a.b", None),
        (["c++"], "c#", None),
        (["count words"], "COUNT_WORDS", "count words"),
    ],
)
def test_a_call_runs_the_one_tool_that_it_names_or_none(client, scripted, names, called, runs):
    model = scripted(calling((called, {})), "Done.")
    client.evaluate(program(*names)).text()
    assert tool_results(model)[0].startswith(runs or "ERROR: There is no tool")


def test_a_schema_reaches_the_prompt_without_escapes(shell, cell, scripted):
    model = scripted('{"城市": "北京"}')
    cell("import pydantic\nclass Place(pydantic.BaseModel):\n    城市: str")
    cell("%%gptscript --schema Place\nGo.")
    assert '"城市"' in model.requests[0]["messages"][0]["content"]
