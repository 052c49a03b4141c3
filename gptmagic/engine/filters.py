"""The filters that rewrite what goes into a call, and what comes out of it."""

from gptmagic.engine.call_base import CallBase
from gptmagic.engine.state import Outcome
from gptmagic.language.program import Link
from gptmagic.language.reference import compact_json, json_fields
from gptmagic.language.sharing import Role, links_in_role
from gptmagic.models.messages import Json
from gptmagic.tools.base import CallKind, ChatFinished


async def filter_input(call: CallBase, text: str) -> str:
    for link in links_in_role(call.tool, Role.INPUT_FILTER):
        text = await _apply(call, link, text, json_fields(text), {"input": text})
    return text


async def filter_output(call: CallBase, outcome: Outcome) -> Outcome:
    text, frame = outcome.text, outcome.frame
    for link in call.output_filters:
        facts = {"chat": call.tool.definition.chat, "continuation": frame is not None}
        try:
            text = await _apply(call, link, call.input, {}, {"output": text, **facts})
        except ChatFinished as finish:
            if not call.ends_chats:
                raise
            text, frame = finish.value, None
    return Outcome(text, frame)


async def _apply(call: CallBase, link: Link, caller_input: str, fields: Json, given: Json) -> str:
    """The filter's `with` arguments outrank the input's `fields`, however those are spelled."""
    bound = json_fields(link.arguments(caller_input))
    taken = {name.lower() for name in bound}
    others = {name: value for name, value in fields.items() if name.lower() not in taken}
    input = compact_json(others | given | bound)
    return await call.run_part(link, input, CallKind.FILTER, given=frozenset(given))
