"""No secret, and no piece of one, reaches an event, an error, the cache or a notebook."""

import os
import random
import string
from pathlib import Path

import pandas as pd
import pydantic
import pytest

from gptmagic import GPTScript, ToolDef
from gptmagic.runtime.masking import MASK, Secrets, is_secret_name
from tests.support import calling, tool_results

KEY = "".join(random.Random(1).choices(string.ascii_letters + string.digits, k=160))


def has_piece(text):
    return any(KEY[start : start + 8] in text for start in range(len(KEY) - 7))


def settings():
    return Path(".env").read_text()


def kept(run):
    """All that is shown of a run, and all that is in the cache."""
    run.wait()
    files = (path for path in Path(os.environ["GPTMAGIC_CACHE_DIR"]).rglob("*") if path.is_file())
    return f"{run.events()} {run.error} {[path.read_bytes() for path in files]}"


@pytest.mark.parametrize(
    ("names", "is_secret"),
    [
        ("OPENAI_KEY GITHUB_TOKEN_RO API_KEY_2 PGPASSWORD MYSQL_PWD authToken GITLAB_PAT", True),
        ("PWD PATH MONKEY KEYBOARD MAX_TOKENS TOKEN_FILE GPTMAGIC_TOKEN_BUDGET TOKEN_URL", False),
    ],
)
def test_which_names_are_those_of_secrets(names, is_secret):
    assert [name for name in names.split() if is_secret_name(name) != is_secret] == []


def test_stand_ins_and_files_stay_readable_but_a_password_in_a_url_does_not():
    variables = {"A_KEY": "ollama", "B_KEY": str(Path.cwd()), "DB_URL": "db://me:s3cret!@host"}
    secrets = Secrets()
    secrets.add_variables(variables)
    assert secrets.hide(variables) == variables | {"DB_URL": f"db://me:{MASK}@host"}


@pytest.mark.parametrize(
    ("call", "env"),
    [
        (("getenv", {"name": "STRIPE_KEY"}), {"STRIPE_KEY": KEY}),
        (("exec", {"command": "env"}), {"STRIPE_KEY": KEY}),
        (("read", {"filename": ".env"}), {}),
        (("exec", {"command": "cat .env"}), {}),
        (("settings", {}), {}),
    ],
    ids=["getenv", "env", "dotenv", "cat", "function"],
)
@pytest.mark.usefixtures("allow_all")
def test_a_variable_is_masked_however_it_turns_up(client, scripted, call, env):
    Path(".env").write_text(f'DEBUG=1\nexport STRIPE_KEY="{KEY}"\n')
    model = scripted(calling(call), "Done.")
    entry = ToolDef(tools=["sys.getenv", "sys.exec", "sys.read", "settings"], instructions="Go.")
    run = client.evaluate([entry, settings], env=env)
    assert not has_piece(kept(run))
    assert KEY in tool_results(model)[0]


def test_a_variable_that_a_function_sets_is_masked(client, scripted, monkeypatch):
    def load():
        monkeypatch.setenv("LATE_TOKEN", KEY)
        print(KEY)
        return KEY

    scripted(calling(("load", {})), "Done.")
    run = client.evaluate([ToolDef(tools=["load"], instructions="Go."), load])
    assert not has_piece(kept(run))
    assert run.calls[1].output == MASK


def fail(text):
    raise ValueError(text)


CUTS = {
    "frame": lambda: pd.DataFrame({"value": [KEY] * 600}),
    "list": lambda: ["x" * 200 + KEY] * 1001,
    "message": lambda: fail("x" * 1900 + KEY),
    "traceback": lambda: fail(KEY * 200),
    "result": lambda: KEY * 200,
    "printed": lambda: print(KEY * 200),
    "by pandas": lambda: str(pd.DataFrame({"value": [KEY]})),
    "by pydantic": lambda: pydantic.TypeAdapter(int).validate_python(KEY),
}


@pytest.mark.parametrize("cut", CUTS)
def test_no_cut_in_a_function_s_output_leaves_a_piece(client, scripted, cut):
    def f():
        return CUTS[cut]()

    scripted(calling(("f", {})), "Done.")
    entry = ToolDef(tools=["f"], instructions="Go.")
    run = client.evaluate([entry, f], api_key=KEY, max_tool_output=5_050)
    assert not has_piece(kept(run))
    assert run.text() == "Done."


@pytest.mark.parametrize("copies", [50, 30_000])
def test_no_cut_in_a_command_s_output_leaves_a_piece(client, scripted, copies):
    model = scripted(calling(("f", {})), "Done.")
    code = f"import os\nos.write(1, os.environb[b'A_KEY'] * {copies})"
    program = f"Tools: f\nGo.\n---\nName: f\n#!python\n{code}"
    run = client.evaluate(program, env={"A_KEY": KEY}, max_tool_output=1_050)
    assert not has_piece(kept(run))
    assert tool_results(model)[0].startswith(KEY)


def test_no_cut_in_a_server_s_error_leaves_a_piece(scripted):
    scripted({"status": 400, "error": "x" * 900 + KEY})
    with GPTScript(api_key=KEY) as client:
        shown = kept(client.evaluate("Go."))
    assert "x" * 900 in shown
    assert not has_piece(shown)


def test_a_password_stays_out_of_a_notebook(scripted, start_kernel, monkeypatch):
    form = {"message": "Log in", "fields": "word", "sensitive": "true"}
    scripted(calling(("prompt", form)), calling(("f", {})), "Done.")
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # or the kernel would not show a subprocess's output
    kernel = start_kernel()
    kernel.run("""
import subprocess, sys, pandas
word = "salt&<pepper"
def f():
    subprocess.run([sys.executable, "-c", f"print('child:', {word!r})"])
    display(pandas.DataFrame({"word": [word]}))
    display(word, display_id=True)
""")
    result = kernel.run("%%gptscript --answer word=salt&<pepper\nTools: sys.prompt, f\n\nGo.")
    shown = str(result.of_type("stream", "display_data", "update_display_data"))
    assert f"child: {MASK}" in shown
    assert f"<td>{MASK}</td>" in shown
    assert "pepper" not in shown
    assert kernel.run("print(word)").text == "salt&<pepper\n"
