"""Images and PDFs, on each way to a model, and in what is saved of a run."""

import base64
import io
import json
import random
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import PIL.Image
import pytest
from matplotlib.figure import Figure

from gptmagic import Agent, GPTScriptError, load_run
from gptmagic.engine.request import user_message
from gptmagic.models import local
from gptmagic.models.messages import Message, Reply, Request, Text
from gptmagic.runtime.attachments import Attachment
from gptmagic.views.turn import TurnView
from tests.support import calling, tool_results

LOOK = "Param: shot: a picture\n\nWhat is in ${shot}?"
PDF = b"%PDF-1.7\n\xe2\xe3\xcf\xd3 a bill"
NOISE = PIL.Image.frombytes("RGB", (200, 200), random.Random(1).randbytes(120_000))


def encoded(kind):
    NOISE.save(buffer := io.BytesIO(), kind)
    return buffer.getvalue()


PNG = encoded("PNG")
PNG_TEXT = base64.b64encode(PNG).decode()


@pytest.fixture(autouse=True)
def _files(tmp_path):
    (tmp_path / "my shot.png").write_bytes(PNG)
    (tmp_path / "bill.pdf").write_bytes(PDF)


def sent(request):
    """The role, media type and content of each attachment in `request`."""
    found = []
    for message in request["messages"]:
        for part in message["content"] if isinstance(message["content"], list) else ():
            if url := part.get("image_url", {}).get("url") or part.get("file", {}).get("file_data"):
                kind, _, data = url.removeprefix("data:").partition(";base64,")
                found.append((message["role"], kind, base64.b64decode(data)))
    return found


@pytest.mark.parametrize(
    ("make", "kind"),
    [
        (lambda: NOISE, "image/png"),
        (lambda: NOISE.convert("F"), "image/png"),
        (lambda: PIL.Image.open(io.BytesIO(encoded("JPEG"))), "image/jpeg"),
        (lambda: Figure((1, 1)).gca(), "image/png"),
        (lambda: encoded("WEBP"), "image/webp"),
        (lambda: io.BytesIO(encoded("GIF")), "image/gif"),
        (lambda: PDF, "application/pdf"),
        (lambda: Path("my shot.png"), "image/png"),
        (lambda: Path("bill.pdf"), "application/pdf"),
    ],
)
def test_a_value_is_sent_as_a_parameter_an_input_a_row_or_an_attachment(
    client, scripted, make, kind
):
    model = scripted(lambda _: "A cat.")
    look, plain = Agent(LOOK, cache=False), Agent("What is it?", cache=False)
    look(make())
    look({"inner": [make()]})
    plain(make())
    look.each(pd.DataFrame([{"shot": make(), "private": PNG}])).wait()
    plain.using(attach=make())("Look.")
    client.evaluate(LOOK, input={"shot": make()}, cache=False).text()
    assert [[each[:2] for each in sent(r)] for r in model.requests] == [[("user", kind)]] * 6
    assert all(json.dumps(request).count("base64") == 1 for request in model.requests)


def test_a_cell_tells_the_model_which_attachment_is_which(shell, cell, scripted):
    model = scripted("A cat.")
    shell.user_ns |= {"shot": PNG, "bill": 7, "more": [encoded("JPEG")]}
    cell(f"%%gptscript --attach bill.pdf --attach more\n{LOOK}")
    text, _, bill, _ = model.requests[0]["messages"][1]["content"]
    assert json.loads(text["text"]) == {
        "shot": "[attached image 1]",
        "attachments": ["[attached PDF 1: bill.pdf]", "[attached image 2]"],
    }
    assert bill["file"]["filename"] == "bill.pdf"
    assert [content for *_, content in sent(model.requests[0])][:2] == [PNG, PDF]


def test_code_still_gets_a_path_as_a_path():
    def name_of(shot: str) -> str:
        return shot

    program = "Param: shot: a file\nTools: name_of\n\n#!sys.call name_of"
    assert Agent(program, name_of)(Path("bill.pdf")) == "bill.pdf"


def test_contexts_and_sys_read_send_them_and_the_command_line_attaches(command, scripted):
    model = scripted(calling(("read", {"filename": "my shot.png"})), "A cat.")
    Path("look.gpt").write_text("Context: bill.pdf\nTools: sys.read\n\nLook.")
    status, _, trace = command(["--attach", "my shot.png", "look.gpt", "Go on."])
    assert (status, "base64" in trace) == (0, False)
    assert sent(model.requests[1]) == [
        ("user", "image/png", PNG),
        ("user", "application/pdf", PDF),
        ("tool", "image/png", PNG),
    ]


@pytest.mark.parametrize("value", [NOISE, PDF, Path("bill.pdf")])
def test_a_function_is_a_context_that_shows_something(scripted, value):
    def camera():
        return value

    model = scripted("A cat.")
    Agent("Context: camera\n\nWhat is it?", camera)()
    assert [role for role, *_ in sent(model.requests[0])] == ["user"]


def test_each_is_stored_once_and_comes_back_whole(client, scripted):
    model = scripted(calling(("read", {"filename": "my shot.png"})), "A cat.", "Grey.", "Small.")
    chat = "Chat: true\nContext: my shot.png\nTools: sys.read\n\nLook."
    first = client.evaluate(chat, input="What?", attach=[PNG], save_state="run.json")
    first.text()
    html = TurnView.of(first).html()
    assert (html.count("<img"), PNG_TEXT[:200] in html) == (1, False)
    assert Path("run.json").read_text().count(PNG_TEXT) == 1
    assert [s.input for s in load_run("run.json").steps] == [s.input for s in first.steps]
    second = first.next_chat("Which colour?")
    second.text()
    assert second.chat_state.count(PNG_TEXT) == 1
    client.evaluate(chat, chat_state=second.chat_state, input="Which size?").text()
    assert [content for *_, content in sent(model.requests[-1])] == [PNG] * 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"attach": ["lost.png"]}, "no such file"),
        ({"attach": [__file__]}, "cannot be read as a PDF"),
        ({"attach": [b"words"]}, "Cannot attach this bytes"),
        ({"attach": ["my shot.png"], "max_attachment": 1000}, "my shot.png has .*max_attachment"),
        ({"input": {"shot": PNG}, "max_attachment": 1000}, "The image has .*max_attachment"),
    ],
)
def test_what_cannot_be_sent_is_refused_before_any_request(client, scripted, options, message):
    model = scripted("A cat.")
    with pytest.raises(GPTScriptError, match=message):
        client.evaluate(LOOK, **options).text()
    assert model.requests == []


def test_the_model_hears_that_a_file_is_too_large_to_read(client, scripted):
    model = scripted(calling(("read", {"filename": "my shot.png"})), "Sorry.")
    client.evaluate("Tools: sys.read\n\nLook.", max_attachment=1000).text()
    assert "max_attachment" in tool_results(model)[0]


def test_the_embedded_model_gets_a_note_and_the_user_a_notice():
    given = user_message(json.dumps({"shot": Attachment.of(PNG).url, "city": "Oslo"}))
    request = Request((Message("system", (Text("Is ${shot} of ${city}?"),)), given))
    task = local.adapt(request).messages[1].text
    assert task.startswith("Is [attached image 1] of Oslo?\n[An image was attached")
    assert "reads only text" in local.adapt_reply(Reply("local"), request).notices[0]


def pictures(request):
    return [PIL.Image.open(io.BytesIO(content)) for *_, content in sent(request)]


@pytest.mark.parametrize("name", ["tall.jpg", "tall.png", "tall.tiff"])
def test_a_photo_is_turned_upright(scripted, name):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.new("RGB", (90, 30)).save(name, exif=exif)

    def photo():
        return PIL.Image.open(name).convert("L")

    model = scripted("A cat.", calling(("photo", {})), "A cat.")
    with PIL.Image.open(name) as opened:
        Agent(LOOK)(opened)
    Agent("Tools: photo\nLook.", photo)()
    assert [each.size for request in model.requests for each in pictures(request)] == [(30, 90)] * 2


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([1000, 2000, 4000], "uint16"),
        ([-1000, 0, 2000], "int32"),
        ([0, 0.25, 0.75], "float32"),
        ([np.nan, 0, 0.25, 0.75], "float32"),
    ],
)
def test_deep_pixels_are_spread_over_the_greys(scripted, values, kind):
    model = scripted(lambda _: "A scan.")
    scan = PIL.Image.fromarray(np.array([values], kind))
    scan.save(path := Path("scan.png" if kind == "uint16" else "scan.tiff"))
    Agent(LOOK).each([scan, path]).wait()
    greys = [list(pictures(request)[0].tobytes())[-3:] for request in model.requests]
    assert greys == [[0, 85, 255]] * 2


def test_each_page_of_a_tiff_is_sent_and_so_are_a_bitmap_and_an_odd_pdf(scripted):
    NOISE.save("fax.tif", save_all=True, append_images=[NOISE.resize((5, 5))])
    NOISE.resize((7, 7)).save("old.bmp")
    Path("odd.pdf").write_bytes(b"Content-Type: pdf\r\n\r\n" + PDF)
    model = scripted(lambda _: "Papers.")
    Agent(LOOK)([Path("fax.tif"), Path("old.bmp")])
    Agent(LOOK)(Path("odd.pdf"))
    assert [each.width for each in pictures(model.requests[0])] == [200, 5, 7]
    assert sent(model.requests[1]) == [("user", "application/pdf", PDF)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("moved.jpg", None, "no such file"),
        ("empty.pdf", b"", "cannot be read as a PDF"),
        ("torn.tiff", b"II*\0", "Save it as a PNG"),
        ("letter.docx", b"PK\3\4\0", "not UTF-8 text"),
    ],
)
def test_a_path_that_cannot_be_sent_fails(scripted, name, content, message):
    if content is not None:
        Path(name).write_bytes(content)
    model = scripted("A cat.")
    with pytest.raises(GPTScriptError, match=message):
        Agent(LOOK)(Path(name))
    assert model.requests == []


def test_a_text_file_is_sent_unless_it_is_hidden_or_a_tool_may_read_it(scripted):
    Path("note.txt").write_text("It mentions %PDF-1.7.")
    Path(".env").write_text("KEY=private")
    model = scripted(lambda _: "Papers.")
    paths = [Path("note.txt"), Path(".env"), Path("bill.pdf")]
    runs = [Agent(header + LOOK).start(paths) for header in ["", "Tools: sys.read\n"]]
    assert [run.answer for run in runs] == ["Papers."] * 2
    plain, with_tools = sorted(model.requests, key=lambda request: "tools" in request)
    fields = [json.loads(r["messages"][1]["content"][0]["text"]) for r in (plain, with_tools)]
    assert [each.get("files") for each in fields] == [{"note.txt": "It mentions %PDF-1.7."}, None]
    assert runs[0].notices == ["The model gets only the name of .env, and not its content."]
    assert "only the name of note.txt" in runs[1].notices[0]


def test_a_fork_with_new_words_keeps_the_picture(scripted):
    model = scripted(lambda _: "A cat.")
    run = Agent("Look.", attach=["my shot.png"]).start("What is this?")
    run.wait()
    run.fork(0, input="Which colours?").wait()
    assert model.requests[1]["messages"][1]["content"][0]["text"] == "Which colours?"
    assert sent(model.requests[1]) == [("user", "image/png", PNG)]


@pytest.mark.parametrize(("suffix", "content"), [(".txt", b"A tern."), (".png", PNG)])
def test_a_long_list_of_files_is_said_to_go_by_name(scripted, suffix, content):
    paths = [Path(f"{number}{suffix}") for number in range(21)]
    for path in paths:
        path.write_bytes(content)
    model = scripted("Files.")
    with pytest.warns(match="over 20 files, so only their names are sent"):
        Agent(LOOK)(paths)
    assert list(json.loads(model.requests[0]["messages"][-1]["content"]).values()) == [
        list(map(str, paths))
    ]


def test_a_batch_holds_one_copy_of_each_image(scripted):
    paths = [Path(f"{number}.png") for number in range(20)]
    for number, path in enumerate(paths):
        path.write_bytes(PNG + bytes([number]) * 200_000)
    model = scripted(lambda _: model.requests.clear() or "Noise.")
    look = Agent(LOOK, force_sequential=True)
    look(Path("my shot.png"))  # which imports what a run needs
    tracemalloc.start()
    try:
        batch = look.each(paths)
        assert batch.answers == ["Noise."] * len(paths)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < 2 * sum(path.stat().st_size for path in paths)


def test_an_image_that_was_closed_before_it_was_read_is_an_error():
    with PIL.Image.open("my shot.png") as closed:
        pass
    with pytest.raises(GPTScriptError, match="pixels cannot be read"):
        Agent(LOOK)(closed)
