"""Output and responses that are not UTF-8 text."""

import base64
import io

import PIL.Image
import pytest
from fastapi import FastAPI, Response

from tests.support import calling, tool_results
from tests.tools.serving import serving

PIL.Image.radial_gradient("L").save(_picture := io.BytesIO(), "PNG")
PNG = _picture.getvalue()
NAMES = "Bjørn Bjärn"
WRITE = "#!python\nimport sys; sys.stdout.buffer.write({})"


@pytest.mark.parametrize(("encoding", "notices"), [("latin-1", 1), ("utf-8", 0), ("utf-16", 0)])
def test_a_command_keeps_its_letters(client, encoding, notices):
    run = client.evaluate(WRITE.format(NAMES.encode(encoding)))
    assert (run.text(), len(run.notices)) == (NAMES, notices)


def test_an_output_too_long_to_hold_keeps_its_letters(client, scripted):
    model = scripted(calling(("names", {})), "Done.")
    body = WRITE.format(f"{NAMES.encode('latin-1')} * 400_000")
    run = client.evaluate(f"Tools: names\nGo.\n---\nName: names\n{body}")
    run.text()
    (result,) = tool_results(model)
    assert (result[:11], result[-11:]) == (NAMES, NAMES)
    assert "Windows-1252" in run.notices[0]


@pytest.mark.parametrize(
    ("media_type", "content", "result"),
    [
        ("image/png", PNG, f"data:image/png;base64,{base64.b64encode(PNG).decode()}"),
        ("application/octet-stream", b"%PDF-1.7", "data:application/pdf;base64,JVBERi0xLjc="),
        (
            "application/zip",
            b"PK\x03\x04\xff",
            "[The request succeeded, with application/zip content, which cannot be shown.]",
        ),
        ("application/octet-stream", NAMES.encode(), NAMES),
        ("text/plain; charset=koi8-r", "Привет".encode("koi8-r"), "Привет"),
        ("application/csv", NAMES.encode("latin-1"), NAMES),
    ],
    ids=["image", "pdf", "archive", "mislabelled text", "declared charset", "no charset"],
)
@pytest.mark.usefixtures("allow_all")
def test_an_operation_gives_its_response_in_a_form_that_a_model_reads(
    client, media_type, content, result
):
    app = FastAPI()
    app.get("/file", operation_id="file")(lambda: Response(content, media_type=media_type))
    with serving(app) as origin:
        assert client.run(f"{origin}/openapi.json", sub_tool="file").text() == result
