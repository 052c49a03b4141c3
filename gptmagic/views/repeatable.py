"""Takes out of a trace what differs between runs and machines, so that saved outputs compare."""

import re
import tempfile
from dataclasses import replace
from pathlib import Path

from gptmagic.engine.trace import CallRecord, Trace
from gptmagic.models.protocols.outline import number_ids, outline
from gptmagic.runtime.masking import map_texts

_LOOPBACK_PORT = r"(?:(?<=//127\.0\.0\.1:)|(?<=//localhost:))\d+"
# ipykernel names a cell's code after the kernel's process, and a traceback shows that name.
_CELL_FILE = r'(?<=File ")[^"\n]*ipykernel_\d+[/\\]\d+\.py'
_OBJECT_ADDRESS = r"(?<= at )0x[0-9a-f]{6,}"


def make_repeatable(trace: Trace) -> None:
    """Drop times, costs and cache hits, and name ids, ports and paths. The answer is kept."""
    scrub = Scrubber()
    trace.run_id = ""
    trace.notices = list(map(scrub, trace.notices))
    trace.models = sorted(trace.models)
    for call in trace.walk():
        _scrub_call(call, scrub)


class Scrubber:
    """Puts names in place of the paths, ports and addresses in a text."""

    def __init__(self) -> None:
        temporary = re.escape(str(Path(tempfile.gettempdir(), "gptmagic-")))
        folders = {".": Path.cwd(), "~": Path.home()}
        patterns = {
            "<cell>": _CELL_FILE,
            "<workspace>": rf"{temporary}[0-9a-f]{{16}}",
            **{
                name: rf"(?<![\w.]){re.escape(str(path))}(?![\w-])"
                for name, path in folders.items()
                if path.name
            },
            "<port>": _LOOPBACK_PORT,
            "<address>": _OBJECT_ADDRESS,
        }
        self._patterns = {name: re.compile(pattern) for name, pattern in patterns.items()}

    def __call__(self, text: str) -> str:
        for name, pattern in self._patterns.items():
            text = pattern.sub(name, text)
        return text


def _scrub_call(call: CallRecord, scrub: Scrubber) -> None:
    call.seconds, call.usage = None, replace(call.usage, cost=None)
    for name in ("name", "input", "source", "output", "error", "displays"):
        setattr(call, name, map_texts(getattr(call, name), scrub))
    call.stdout, call.stderr = [scrub("".join(call.stdout))], [scrub("".join(call.stderr))]
    ids: dict[str, str] = {}
    for exchange in call.exchanges:
        exchange.seconds = None
        exchange.request = map_texts(exchange.request, scrub)
        exchange.text = [scrub("".join(exchange.text))]
        number_ids(outline(exchange.request).messages, ids)
        if exchange.reply:
            usage = replace(exchange.reply.usage, cost=None)
            exchange.reply = replace(map_texts(exchange.reply, scrub), cached=False, usage=usage)
