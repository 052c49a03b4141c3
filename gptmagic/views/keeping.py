"""The form of Keep as a test, and what it says once it has saved a case."""

from gptmagic.sdk.case_file import SavedCase
from gptmagic.views.blocks import note
from gptmagic.views.controls import button, form, strip, tag
from gptmagic.views.markup import code_block, element, escape
from gptmagic.wording import count, one_line

DEFAULT_FILE = "cases.jsonl"
_MOST_CALLS = 5
_NEW_NAME = "agent"


def keep_form(target: str, outcome: str = "") -> str:
    """`outcome` is the HTML that tells what came of the last click."""
    names = {"name": "file", "aria-label": "File of test cases", "spellcheck": "false"}
    field = tag("input", None, {**names, "value": DEFAULT_FILE, "data-enter": "keep"})
    hint = "Append the messages, calls, results and answer of the fork above to this file"
    controls = strip(button("Keep as a test", "keep", hint=hint), element("small", "in"), field)
    return form(target, controls + outcome, "gm-keep")


def kept(saved: SavedCase, agent: str | None) -> str:
    """`agent` is the variable that holds the fork's agent, if any does."""
    case, place = saved.case, f"{saved.file}, line {saved.line}"
    calls = [one_line(str(call), 100) for call in case.calls if not call.part]
    rest = f" and {len(calls) - _MOST_CALLS:,} more" * (len(calls) > _MOST_CALLS)
    expected = (
        f"the {'call' if len(calls) == 1 else 'calls'} {', '.join(calls[:_MOST_CALLS])}{rest}"
    )
    opening = (
        f"Wrote a test case to {place}." if saved.is_new else f"{place} has this case already."
    )
    said = (
        f"{opening} The case has {count(len(case.turns) + 1, 'turn')}, "
        f"and expects {expected if calls else 'no call'}."
    )
    first = "" if agent else f"First give the agent a name with %%gptscript --as {_NEW_NAME}. "
    line = f"gptmagic.compare({agent or _NEW_NAME}, {saved.file!r}).require(1)"
    return (
        tag("p", escape(said), {"role": "status"})
        + note(f"{first}This code runs the test, which asks the model and runs no tool:")
        + code_block(f"import gptmagic\n{line}", "python")
    )
