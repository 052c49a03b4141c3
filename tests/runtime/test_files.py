"""A file is replaced whole or not at all, and stays the kind of file that it was."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from gptmagic.errors import OptionError, ToolError
from gptmagic.runtime.files import FileGuard, replacing
from gptmagic.sdk.flags import write_text
from tests.runtime.jobs import posix_only

FILE = Path("file")


def write(client, name, content):
    arguments = {"filename": name, "content": content}
    client.evaluate("Tools: sys.write\n\n#!sys.call sys.write", input=arguments).text()


@pytest.fixture
def small_disk():
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.usefixtures("allow_all")
def test_a_write_that_fails_half_way_keeps_the_old_file(client, small_disk):
    FILE.write_text("good")
    with pytest.raises(ToolError, match="too large"):
        write(client, "file", "x" * 2_000_000)
    with pytest.raises(OptionError, match="too large"):
        write_text("file", "x" * 2_000_000)
    assert {path: path.read_text() for path in Path().iterdir()} == {FILE: "good"}


def test_an_error_names_the_file_and_not_its_temporary_twin():
    with pytest.raises(FileNotFoundError) as raised, replacing(Path("no/file")) as partial:
        partial.write_text("new")
    assert Path(raised.value.filename) == Path("no/file")


@posix_only
def test_a_private_file_is_never_readable_by_others():
    FILE.touch(0o700)
    with replacing(FILE) as partial:
        partial.write_text("secret")
        assert not partial.stat().st_mode & 0o077
    assert stat.S_IMODE(FILE.stat().st_mode) == 0o700


@posix_only
@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.usefixtures("allow_all")
def test_a_link_still_leads_to_the_file(client, link):
    FILE.write_text("old")
    link("file", "link")
    write(client, "link", "new")
    assert FILE.read_text() == "new"
    assert FILE.samefile("link")


@posix_only
def test_a_pipe_is_written_to_and_not_replaced():
    os.mkfifo(FILE)
    with ThreadPoolExecutor() as pool:
        read = pool.submit(FILE.read_text)
        write_text("file", "through")
    assert (read.result(), FILE.is_fifo()) == ("through", True)


@posix_only
def test_a_descriptor_is_written_through():
    with FILE.open("w+") as file:
        write_text(f"/dev/fd/{file.fileno()}", "through")
        file.seek(0)
        assert file.read() == "through"


def test_a_file_that_is_open_elsewhere_is_replaced():
    FILE.write_text("old")
    with FILE.open():
        write_text("file", "new")
    assert FILE.read_text() == "new"


def test_a_read_only_file_is_refused():
    FILE.touch(0o444)
    with suppress(PermissionError), FILE.open("a"):
        pytest.skip("root may write any file")
    with pytest.raises(OptionError, match="denied"):
        write_text("file", "new")


def save(text, *later):
    """Write each text over the file in turn, as a run does. Gives the guard's notice."""
    guard = FileGuard("file", lambda saved: (len(saved),))
    for written in (text, *later):
        guard.protect((len(written),))
        FILE.write_text(written)
    return guard.finish((len(written),))


def files():
    return {path.name: path.read_text() for path in Path().iterdir()}


def test_longer_work_is_kept_once_and_under_a_free_name():
    Path("file.1").write_text("other")
    for _ in range(2):
        assert save("long") is None
        assert save("a", "ab") == "file held a longer state, which is now in file.2."
    assert files() == {"file": "ab", "file.1": "other", "file.2": "long"}


def test_work_that_catches_up_removes_its_copy_and_no_file_of_the_users():
    FILE.write_text("long")
    Path("file.1").write_text("long")
    assert save("a", "abcd") is None
    assert files() == {"file": "abcd", "file.1": "long"}
