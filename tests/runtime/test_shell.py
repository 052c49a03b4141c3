"""How a command line is read. The rules for Windows are checked on every platform."""

import os
from pathlib import Path

import pytest

from gptmagic.errors import ToolError
from gptmagic.runtime import shell, windows

VALUES = {"dir": r"C:\my files", "odd": 'it\'s "so" \\', "empty": ""}


@pytest.mark.parametrize(
    ("line", "on_posix", "on_windows"),
    [
        (r"C:\work\a.gpt", ["C:worka.gpt"], [r"C:\work\a.gpt"]),
        (r'"\\host\my share\a"', [r"\host\my share\a"], [r"\\host\my share\a"]),
        (r"--in out\ -q", ["--in", "out -q"], ["--in", "out\\", "-q"]),
        (r"'C:\a\' b", ["C:\\a\\", "b"], ["C:\\a\\", "b"]),
        (r'"it\"s $empty\d"', [r'it"s \d'], [r'it"s \d']),
        (r"${dir}\${dir}", [r"C:\my files${dir}"], [r"C:\my files\C:\my files"]),
        ("$odd \"$odd\" '$odd' $empty", *[[VALUES["odd"], VALUES["odd"], "$odd"]] * 2),
    ],
)
def test_splitting(monkeypatch, line, on_posix, on_windows):
    for is_windows, words in ((False, on_posix), (True, on_windows)):
        monkeypatch.setattr(shell, "IS_WINDOWS", is_windows)
        assert shell.split_words(line, VALUES.get) == words


@pytest.mark.parametrize(
    ("words", "ending", "start"),
    [
        (["python"], ["script"], b"a\nb"),
        (["cmd.exe"], ["/d", "/c", "script.cmd"], b"@echo off\r\n"),
        (["powershell"], ["Bypass", "-File", "script.ps1"], b"\xef\xbb\xbfa"),
        (["/usr/bin/env", "pwsh", "-Sta"], ["-Sta", "script.ps1"], b"a\nb"),
    ],
)
def test_a_script_has_the_form_that_its_interpreter_needs(words, ending, start):
    with shell.with_script(words, "a\nb") as ((*before, script), folder):
        assert [*before, Path(script).name][-len(ending) :] == ending
        assert Path(script).read_bytes().startswith(start)
    assert not folder.exists()


@pytest.fixture
def computer(tmp_path):
    """The variables of a Windows computer with Git, Node.js and WSL."""
    programs = ["System32/bash.exe", "Git/cmd/git.exe", "node/node.exe", "node/npx.cmd"]
    for name in [*programs, "Git/bin/bash.exe", "Git/bin/sh.exe", "node/npx"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    return {"PATH": os.pathsep.join(str((tmp_path / name).parent) for name in programs)}


@pytest.mark.parametrize(
    ("words", "program"),
    [
        (["/bin/sh"], "Git/bin/sh.exe"),
        (["/usr/bin/env", "bash"], "Git/bin/bash.exe"),
        (["/usr/local/bin/node"], "node/node.exe"),
    ],
)
def test_windows_finds_the_program_of_a_unix_first_line(computer, tmp_path, words, program):
    assert windows.command_line([*words, "x"], computer, tmp_path) == [str(tmp_path / program), "x"]


def test_a_batch_file_gets_quoted_words_or_none(computer, tmp_path):
    line = windows.command_line(["npx", "a&b"], computer, tmp_path)
    assert line == f'"{tmp_path / "node" / "npx.cmd"}" "a&b"'
    with pytest.raises(ToolError, match="batch file"):
        windows.command_line(["npx", "%KEY%"], computer, tmp_path)
