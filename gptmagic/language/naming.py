"""The names under which a model is offered its tools."""

import re
from collections.abc import Iterable
from dataclasses import replace

from gptmagic.language.program import Link, Tool
from gptmagic.language.sharing import Role, links_in_role, unique

_PLAIN_NAME = re.compile(r"[A-Za-z0-9]{1,64}")
_LONGEST_STEM = 55


def model_name(label: str) -> str:
    """`label` as a name that every server accepts: `./fetch-page.gpt` becomes `fetchPage`."""
    *folders, name = label.rstrip("/").split("/")
    if name == "tool.gpt" and folders and len(folders[-1]) > 2:
        name = folders[-1]
    name = name.removesuffix(".gpt").removeprefix("sys.")
    if _PLAIN_NAME.fullmatch(name):
        return name
    words: list[str] = re.findall(r"[A-Za-z0-9]+", name[:_LONGEST_STEM])
    first, *rest = words or ["tool"]
    return first.lower() + "".join(word.capitalize() for word in rest)


def agents_of(tool: Tool) -> list[Link]:
    """The tool's `Agents`, named without a trailing "Agent" or "Assistant"."""
    return [_as_agent(link) for link in tool.links["agents"]]


def offered_tools(tool: Tool, colleagues: Iterable[Link] = ()) -> dict[str, Link]:
    """What the model may call from `tool`, by name. Only a chat tool is offered `colleagues`."""
    agents = [*agents_of(tool), *(colleagues if tool.definition.chat else ())]
    others = [link for link in agents if link.tool is not tool and link.tool.has_body]
    offered: dict[str, Link] = {}
    for link in unique([*links_in_role(tool, Role.TOOL), *others]):
        name = model_name(link.label)
        while name in offered:
            name += "0"
        offered[name] = link
    return offered


def find_offered(name: str, offered: dict[str, Link]) -> Link | None:
    """The tool that a model means by `name`, which it may have spelled as the program does."""
    if name in offered:
        return offered[name]
    for wanted in (name.lower(), model_name(name).lower()):
        for candidate, link in offered.items():
            if candidate.lower() == wanted:
                return link
    return None


def _as_agent(link: Link) -> Link:
    if link.reference.alias:
        return link
    name = model_name(link.label)
    alias = name.removesuffix("Agent").removesuffix("Assistant") or name
    return replace(link, reference=replace(link.reference, alias=alias))
