import json
from pathlib import Path

import pytest

from gptmagic.errors import OptionError
from tests.support import calling

CHAT = "Chat: true\nTools: sys.chat.finish\n\nTalk."
SAVING = "%%gptscript --save-chat-state-file chat.json"


@pytest.mark.parametrize("text", ["a,b\n1,2\n", '{"done": true}', '{"version": 99}', "[]"])
def test_a_file_of_another_kind_is_refused_before_the_run(cell, command, scripted, text):
    model = scripted()
    Path("chat.json").write_text(text)
    with pytest.raises(OptionError, match="holds something else"):
        cell(f"{SAVING}\n{CHAT}")
    status, _, error = command(["--save-chat-state-file", "chat.json", "-"], CHAT)
    assert (status, "holds something else" in error) == (1, True)
    assert (Path("chat.json").read_text(), model.requests) == (text, [])


def test_run_all_keeps_the_longer_chat_and_says_where(cell, scripted, capsys):
    scripted("One.", "Two.")
    for _ in range(3):
        cell(f"{SAVING} --input Alpha\n{CHAT}")
        cell("%%gptchat\nBeta")
    assert "now in chat.1.json" in capsys.readouterr().err
    assert sorted(path.name for path in Path().iterdir()) == ["chat.1.json", "chat.json"]
    assert "Beta" in Path("chat.1.json").read_text()


def test_a_chat_that_finishes_leaves_no_copy(command, scripted):
    scripted("One.", calling(("chatFinish", {"return": "Bye."})))
    both = ["--chat-state", "chat.json", "--save-chat-state-file", "./chat.json", "-"]
    assert [command([*both, word], CHAT)[1] for word in ("Hi", "End")] == ["One.\n", "Bye.\n"]
    assert [json.loads(path.read_bytes()) for path in Path().iterdir()] == [None]


def test_one_cell_starts_a_chat_and_later_reopens_it(shell, cell, scripted):
    model = scripted("Hello.", "One.", "Two.")
    both = f"{SAVING} --chat-state chat.json --out said\n{CHAT}"
    cell(both)
    cell("%%gptchat\nAlpha")
    saved = Path("chat.json").read_text()
    del shell.user_ns["said"]
    cell(both)
    assert (shell.user_ns["said"], len(model.requests)) == ("One.", 2)
    assert [path.read_text() for path in Path().iterdir()] == [saved]
    cell("%%gptchat\nBeta")
    said = [message["content"] for message in model.requests[-1]["messages"][1:]]
    assert said == ["Hello.", "Alpha", "One.", "Beta"]
