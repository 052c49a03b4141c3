import pytest

from gptmagic.language.diagnostics import find_warnings


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("Name: a\nTols: sys.ls\n\nGo.", 2, "Did you mean 'Tools'"),
        ("temprature: 1\nGo.", 1, "Did you mean 'Temperature'"),
        ("Max_Tokens: 5\nGo.", 1, "Did you mean 'Max Tokens'"),
        ("Name: a\nStop: END\n\nGo.", 2, "'Stop' is not a directive"),
        ("Task: count\nSeed: 1\n\nGo.", 2, "--request seed=7"),
        ("top_p: 0.5\nGo.", 1, "--request top_p"),
        ("seed: 1\nGo.", 1, "--request seed=7"),
        ("Tools chart\n\nGo.", 1, "write 'Tools: chart'"),
        ("Name: a\nShare Tools sys.ls, x from y.gpt\nGo.", 2, "'Share Tools: sys.ls, x from"),
        ("Chat true\nGo.", 1, "write 'Chat: true'"),
        ("Temperature=0.5\nGo.", 1, "write 'Temperature: 0.5'"),
        ("Param city: a city\nGo.", 1, "write 'Param: city: a city'"),
        ("question: why?\nAnswer.", 1, "is ignored"),
        ("Go.\n\nTools: sys.ls", 3, "part of the prompt"),
        ("Param: city: a city\n\nDescribe ${citty}.", 3, "Did you mean 'city'"),
        ("Context: c with ${tone} as t\nGo.\n---\nName: c\nParam: t: t\nHi.", 1, "${tone}"),
        ("First part.\n---\nSecond part.", 2, "Markdown rule"),
        ("First part.\n\n---\n# A heading that vanishes", 3, "Markdown rule"),
        ("Go.\n---\n\nName: idle\nHelp.", 4, "Nothing uses 'idle'"),
    ],
)
def test_each_silent_mistake_gets_one_warning(text, line, words):
    [warning] = find_warnings(text)
    assert warning.line == line
    assert words in warning.reason
    assert warning.text == text.split("\n")[line - 1]


@pytest.mark.parametrize(
    "text",
    [
        "Question: what is the tallest tree?",
        "Name three rivers",
        "Chat with me",
        "Context matters.",
        "Tools",
        "Grow a story.\nSeed: a lost key",
        "===\nName: a prompt that says so\nTools: still the prompt",
        "Fill in:\n```\nName: ${name}\n```",
        "#!/bin/sh\necho ${HOME}\nName: x",
        "Tools: Helper as h\nGo.\n---\nName: helper\nPolish ${output}.\n---\n",
        "Go.\n---\n!markdown\nNotes",
    ],
)
def test_a_sound_program_gets_none(text):
    assert find_warnings(text) == []


def test_a_library_need_not_use_its_tools():
    assert find_warnings("Name: a\nA.\n---\nName: b\nB.", is_library=True) == []
