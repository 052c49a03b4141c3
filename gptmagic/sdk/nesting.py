"""A run that starts within a tool is a sub-call of that tool, and takes its parent's options."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gptmagic.engine.call_base import CallBase
from gptmagic.engine.events import RunEventType
from gptmagic.engine.run_context import Parent
from gptmagic.options import SPECS, Options
from gptmagic.tools.base import Invocation
from gptmagic.tools.functions.output import CallOutput

_NEVER_INHERITED = {
    "input",
    "chat_state",
    "sub_tool",
    "quiet",
    "resume",
    "save_state",
    "vars",
    "attach",
}
_QUESTIONS = {"confirm", "prompt", "step", "break_at"}
_OF_AN_ENDPOINT = {"api_key", "default_model", "default_model_provider", "logins", "request", "env"}
_HEARING = {RunEventType.EVENT, RunEventType.CALL_CONFIRM, RunEventType.PROMPT}


def calling_tool() -> CallBase | None:
    """The call of the function that is running here. What a credential does stays unseen."""
    call = output.call if (output := CallOutput.origin()) else None
    return call if isinstance(call, CallBase) and call.credential_key is None else None


def nest(
    alone: Options, own: Mapping[str, Any], caller: Invocation | None
) -> tuple[Options, Parent | None, CallBase | None]:
    """The options and parent of a run that has these options `alone`, and sets its `own`."""
    call = caller if isinstance(caller, CallBase) else calling_tool()
    if call is None:
        return alone, None, None
    context, is_blocked = call.run_context, caller is None
    kept = {name for name, value in own.items() if value is not None} - {"env", "logins"}
    kept |= {name for name, spec in SPECS.items() if spec.variable in own["env"]}
    if "base_url" in kept and alone.base_url != call.options.base_url:
        kept |= _OF_AN_ENDPOINT  # or the parent's key would go to another server
    # While a function waits, only a view or a handler can ask its run's questions.
    is_heard = bool(context.asking.askers or context.asking.handled & _HEARING)
    has_own_questions = any(own.get(name) for name in _QUESTIONS)
    takes_questions = not is_blocked or (is_heard and not has_own_questions)
    if not takes_questions:
        kept |= _QUESTIONS
    changes = {name: getattr(alone, name) for name in kept | _NEVER_INHERITED}
    options = replace(call.options, **{"env": {**call.options.env, **own["env"]}, **changes})
    return options, Parent(context, call.id, call.depth + 1, takes_questions), call
