"""Built-ins that speak HTTP."""

import asyncio
from pathlib import Path
from urllib.parse import urlsplit

from gptmagic.errors import ToolError
from gptmagic.runtime.files import replacing
from gptmagic.tools.base import Approval, Invocation
from gptmagic.tools.builtins.builtin import Arguments, builtin
from gptmagic.tools.builtins.files import locate, shown_path
from gptmagic.tools.http import fetch, request
from gptmagic.wording import count

_URL = {"url": "The URL, with http:// or https://"}


def _visit(call: Invocation, arguments: Arguments) -> Approval:
    return Approval("Fetch this URL", arguments["url"])


def _submission(call: Invocation, arguments: Arguments) -> Approval:
    heading = f"POST {arguments['url']}\nContent-Type: {_content_type(arguments)}"
    return Approval("Send this request", f"{heading}\n\n{arguments['content']}")


def _saving(call: Invocation, arguments: Arguments) -> Approval:
    name = _destination(call, arguments)
    place = (
        shown_path(call, name) if arguments["location"] else f"{Path(name).name} in the workspace"
    )
    replacing = ", replacing it" if _overrides(arguments) and locate(call, name).is_file() else ""
    return Approval(f"Download this URL to {place}{replacing}", arguments["url"])


@builtin("sys.http.get", _URL, guard=_visit, read_only=True)
async def get(call: Invocation, arguments: Arguments) -> str:
    """Fetch a URL and return its content."""
    return await fetch(call, "GET", arguments["url"])


@builtin("sys.http.html2text", _URL, guard=_visit, read_only=True)
async def html2text(call: Invocation, arguments: Arguments) -> str:
    """Fetch a web page and return its text, without the HTML."""
    from markdownify import markdownify

    page = await fetch(call, "GET", arguments["url"])
    try:
        text = await asyncio.to_thread(markdownify, page, heading_style="ATX", strip=["img"])
    except RecursionError:
        raise ToolError("The page is nested too deeply to convert. Use sys.http.get.") from None
    return text.strip()


@builtin(
    "sys.http.post",
    {**_URL, "content": "The text to send"},
    {"contentType": "The content's type, such as application/json"},
    guard=_submission,
)
async def post(call: Invocation, arguments: Arguments) -> str:
    """Send text to a URL with POST, and return the response."""
    headers = {"Content-Type": _content_type(arguments)}
    answer = await fetch(call, "POST", arguments["url"], headers, arguments["content"].encode())
    return answer or "The request succeeded, with an empty response."


@builtin(
    "sys.download",
    _URL,
    {
        "location": "The file to save it as; a new one in the workspace by default",
        "override": "true to replace a file that exists",
    },
    guard=_saving,
)
async def download(call: Invocation, arguments: Arguments) -> str:
    """Download a URL to a file, and return the file's path."""
    url, name = arguments["url"], _destination(call, arguments)
    path = locate(call, name)
    if path.exists() and not _overrides(arguments):
        raise ToolError(f"{name} exists already. Set override to true to replace it.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        async with request(call, "GET", url) as response:
            with partial.open("wb") as file:
                async for chunk in response.aiter_bytes():
                    if file.tell() + len(chunk) > call.options.max_read:
                        raise ToolError(f"{url} is too large. {call.options.limit('max_read')}")
                    file.write(chunk)
    call.report(count(path.stat().st_size, "byte"))
    return name


def _destination(call: Invocation, arguments: Arguments) -> str:
    file_name = Path(urlsplit(arguments["url"]).path).name or "download"
    return arguments["location"] or str(call.workspace() / file_name)


def _content_type(arguments: Arguments) -> str:
    return arguments["contentType"] or "text/plain"


def _overrides(arguments: Arguments) -> bool:
    return arguments["override"].lower() == "true"
