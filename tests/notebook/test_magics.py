import subprocess
import sys
from pathlib import Path

import pytest

from gptmagic import GPTScriptError
from gptmagic.errors import ModelError, OptionError
from tests.support import calling


def test_a_cell_binds_its_answer_and_its_run(shell, cell, scripted, capsys):
    scripted("Nile", '{"rivers": 3}')
    cell("%%gptscript --out river --run run\nName a river.")
    cell("%%gptscript --out counted\nJSON Response: true\nCount.")
    assert (shell.user_ns["river"], shell.user_ns["counted"]) == ("Nile", {"rivers": 3})
    assert shell.user_ns["run"].usage.total_tokens == 18
    assert "Nile" in capsys.readouterr().out


def test_the_line_and_the_body_arrive_as_typed(shell, cell, scripted):
    model = scripted("ok")
    shell.user_ns["x"] = "expanded"
    body = "Explain:\n>>> 1 + 1\n... 2\nIn [1]: x"
    cell(f"%%gptscript --input '$x {{x}} \"q\"'\n{body}")
    system, user = model.requests[0]["messages"]
    assert (system["content"].endswith(body), user["content"]) == (True, '$x {x} "q"')


def test_the_line_magic_runs_a_file(shell, cell):
    Path("my tool.gpt").write_text("#!sys.echo\nfrom a file")
    cell("%gptscript --out text 'my tool.gpt'")
    assert shell.user_ns["text"] == "from a file"


def test_a_failure_is_short_and_has_the_cells_line(shell, capsys):
    assert not shell.run_cell("%%gptscript\nName: a\nTools: sys.raed\n\nGo.").success
    shown = capsys.readouterr().out
    assert (
        "line 3: There is no tool, function or file 'sys.raed'. Did you mean 'sys.read'?" in shown
    )
    assert "Tools: sys.raed" in shown
    assert "Traceback" not in shown


def test_warnings_have_the_cells_line(cell, scripted, capsys):
    scripted("ok")
    cell("%%gptscript\nTols: sys.ls\n\nGo.")
    assert "line 2: 'Tols' is not a directive" in capsys.readouterr().err


def test_gptchat_continues_the_latest_chat_or_forks_a_named_one(shell, cell, scripted):
    model = scripted("hi", "aside", "second", "fork")
    cell("%%gptscript --out said --run first --model chosen\nChat: true\nTalk.")
    cell("start = first")
    cell("%%gptscript\nNot a chat.")
    cell("%%gptchat\nmore")
    assert (shell.user_ns["said"], shell.user_ns["first"].text()) == ("second", "second")
    cell("%%gptchat start\nother")
    assert [m["content"] for m in model.requests[-1]["messages"]] == ["Talk.", "hi", "other"]
    assert (model.requests[-1]["model"], shell.user_ns["said"]) == ("chosen", "fork")


def test_config_gives_defaults_that_flags_override(cell, scripted):
    model = scripted("1", "2", "3")
    cell("%config GPTMagic.default_model = 'configured'\n%config GPTMagic.cache = False")
    for flags in ("", "", "--model flagged"):
        cell(f"%%gptscript {flags}\nGo.")
    assert [r["model"] for r in model.requests] == ["configured", "configured", "flagged"]


@pytest.mark.parametrize(
    ("flags", "variable", "questions"),
    [("", "", 1), ("--confirm", "", 2), ("--yes", "", 0), ("", "1", 0), ("", "0", 1)],
)
def test_what_asks_first(cell, scripted, monkeypatch, flags, variable, questions):
    asked = []
    monkeypatch.setenv("GPTMAGIC_YES", variable)
    monkeypatch.setattr("builtins.input", lambda label: asked.append(label) or "y")
    scripted(calling(("own", {})), calling(("exec", {"command": "touch made"})), "ok")
    cell(f"%%gptscript {flags}\nTools: own, sys.exec\nGo.\n---\nName: own\n#!/bin/true")
    assert (len(asked), Path("made").exists()) == (questions, True)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("%%gptscript --openai-api-key sk-secret\nGo.", "OPENAI_API_KEY"),
        ("%%gptscript --ot x\nGo.", "Did you mean '--out'"),
        ("%%gptscript --out 1x\nGo.", "not a name"),
        ("%%gptscript --input 'open\nGo.", "quoted"),
        ("%%gptscript stray\nGo.", "--input"),
        ("%%gptscript\n", "empty"),
        ("%%gptscript --help\nGo.", r"run %%gptscript\?"),
        ("%%gptchat\nHello.", "no chat yet"),
        ("%gptmagic modles", "Did you mean 'models'"),
    ],
)
def test_a_wrong_use_is_explained(cell, source, words):
    with pytest.raises(GPTScriptError, match=words) as caught:
        cell(source)
    assert "sk-secret" not in str(caught.value)


def test_help_lists_the_flags(shell):
    assert "--disable-cache" in shell.object_inspect("%%gptscript")["docstring"]


def test_status_says_which_model_and_why(cell, scripted, capsys):
    cell("%gptmagic")
    assert "granite-4.0-350m (embedded" in capsys.readouterr().out
    scripted()
    cell("%gptmagic\n%gptmagic models")
    shown = capsys.readouterr().out
    assert "GPTSCRIPT_DEFAULT_MODEL names it" in shown
    assert shown.endswith("\nscripted\n")
    assert "scripted-key" not in shown


def test_the_terminal_shows_a_function_s_prints_and_traceback(cell, scripted, capsys):
    scripted({"calls": [("sink", {})]}, "Sunk.")
    cell("def sink():\n    print('glug')\n    raise ValueError('a leak')")
    cell("%%gptscript\nTools: sink\n\nGo.")
    shown = capsys.readouterr().out
    assert "  | glug\n" in shown
    assert "raise ValueError('a leak')" in shown


def test_a_state_file_that_cannot_be_written_is_refused_before_the_run(cell, scripted):
    model = scripted("Hello.")
    with pytest.raises(GPTScriptError, match="Cannot write gone/chat"):
        cell("%%gptscript --save-chat-state-file gone/chat\nChat: true\n\nGo.")
    assert model.requests == []


def test_login_keeps_a_key_in_memory_until_it_is_forgotten(cell, scripted, monkeypatch, capsys):
    model = scripted("1", "2")
    monkeypatch.setattr("getpass.getpass", lambda label: "sk-typed-in-a-form")
    cell("%gptmagic login\n%gptmagic credentials")
    cell("%%gptscript\nChat: true\nOne.")
    cell("%gptmagic credentials forget api-key")
    cell("%%gptchat\nTwo.")
    keys = [headers["Authorization"] for headers in model.headers]
    assert keys == ["Bearer sk-typed-in-a-form", "Bearer scripted-key"]
    shown = capsys.readouterr().out
    assert "api-key\n" in shown
    assert "sk-typed" not in shown


def test_loading_the_extension_defers_heavy_imports():
    code = (
        "import sys; from IPython import InteractiveShell\n"
        "InteractiveShell.instance().run_line_magic('load_ext', 'gptmagic')\n"
        "print({'openai', 'pydantic', 'ipywidgets', 'gptmagic.engine'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "set()\n"


def test_an_input_may_look_like_a_flag(cell, scripted):
    model = scripted("ok")
    cell("%%gptscript --input '--help'\nExplain this flag.")
    assert model.requests[0]["messages"][-1]["content"] == "--help"


def test_gptchat_does_not_go_on_without_the_parameters_of_a_failed_opening(cell, scripted):
    scripted({"status": 400, "error": "Bad"})
    with pytest.raises(ModelError):
        cell("%%gptscript -p client=Harbour\nParam: client: who\nChat: true\nServe.")
    with pytest.raises(OptionError, match="Run the chat's first cell again"):
        cell("%%gptchat\nhi")


def hooks_of(shell):
    formatter = shell.display_formatter
    printers = (formatter.mimebundle_formatter, formatter.ipython_display_formatter)
    return {
        "events": {name: list(handlers) for name, handlers in shell.events.callbacks.items()},
        "transformers": list(shell.input_transformers_cleanup),
        "completers": [*shell.Completer.custom_matchers, shell.Completer.completions],
        "displays": [shell.display_pub.publish, shell.display_pub.clear_output],
        "formatters": [{**each.type_printers, **each.deferred_printers} for each in printers],
        "magics": {kind: set(names) for kind, names in shell.magics_manager.magics.items()},
    }


def test_unloading_undoes_every_hook(shell, cell, scripted):
    scripted("Nile")
    cell("%%gptscript --run run\nName a river.")
    cell("run")
    loaded = hooks_of(shell)
    cell("%unload_ext gptmagic")
    unloaded = hooks_of(shell)
    assert [name for name in loaded if loaded[name] == unloaded[name]] == []
    assert [method.__self__ for method in unloaded.pop("displays")] == [shell.display_pub] * 2
    assert "gpt" not in repr(unloaded).lower()


def test_reloading_keeps_chats_and_hooks_nothing_twice(shell, cell, scripted):
    scripted("Hello.", "Again.")
    cell("%%gptscript\nChat: true\n\nTalk.")
    events = {name: len(handlers) for name, handlers in shell.events.callbacks.items()}
    cell("%reload_ext gptmagic")
    cell("%%gptchat --out said\nHi.")
    assert shell.user_ns["said"] == "Again."
    assert {name: len(handlers) for name, handlers in shell.events.callbacks.items()} == events


@pytest.mark.parametrize("magic", ["gptscript\nTools: nope", "agentscript --code\nconst = ;"])
def test_blank_lines_above_the_magic_count(shell, capsys, magic):
    assert not shell.run_cell(f"\n\n%%{magic}").success
    assert "line 4" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flag", "advice"),
    [
        ("--tools a", "Write the line 'Tools: ...'"),
        ("--max-tokens=5", "Write the line 'Max Tokens: ...'"),
        ("--code", "That flag belongs to %%agentscript"),
        ("--no-cache", "Write --disable-cache"),
        ("--params a=b", "Did you mean '--param'"),
    ],
)
def test_a_flag_that_belongs_elsewhere_is_sent_there(cell, flag, advice):
    with pytest.raises(GPTScriptError, match=advice):
        cell(f"%%gptscript {flag}\nGo.")


def test_a_directive_as_a_flag_of_a_chat_turn_is_sent_to_the_program(cell):
    with pytest.raises(GPTScriptError, match="Write the line 'Tools: "):
        cell("%%gptchat --tools a\nGo.")


def test_binding_an_agent_warns_of_an_unknown_tool(shell, cell, capsys):
    cell("def tide(): pass")
    cell("%%gptscript --as ask\nTools: tide, tied, inner\nGo.\n---\nName: inner\nHelp.")
    warnings = capsys.readouterr().err
    assert "line 2: There is no tool, function or file 'tied' yet. Did you mean 'tide'?" in warnings
    assert (warnings.count("Warning"), "ask" in shell.user_ns) == (1, True)
