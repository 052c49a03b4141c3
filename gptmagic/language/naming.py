"""The names under which a model is offered its tools."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace

from gptmagic.language.program import Link, Tool
from gptmagic.language.sharing import Role, links_in_role, unique

_PLAIN_NAME = re.compile(r"[A-Za-z0-9]{1,64}")
_LONGEST_STEM = 55


def model_name(label: str) -> str:
    """`label` as a name that every server accepts: `./fetch-page.gpt` becomes `fetchPage`.

    Servers take only ASCII, so other scripts are transliterated.
    """
    name = _stem(label)
    if not name.isascii():
        from anyascii import anyascii

        name = anyascii(name)
    if _PLAIN_NAME.fullmatch(name):
        return name
    words: list[str] = re.findall(r"[A-Za-z0-9]+", name[:_LONGEST_STEM])
    first, *rest = words or ["tool"]
    return first.lower() + "".join(word.capitalize() for word in rest)


def description_of(link: Link) -> str:
    """The tool's description, which also tells a name that had to be transliterated."""
    name, description = _stem(link.label), link.tool.definition.description
    return description if name.isascii() else f"Also called {name}. {description}".strip()


def agents_of(tool: Tool) -> list[Link]:
    """The tool's `Agents`, named without a trailing "Agent" or "Assistant"."""
    return [_as_agent(link) for link in tool.links["agents"]]


def offered_tools(tool: Tool, colleagues: Iterable[Link] = ()) -> dict[str, Link]:
    """What the model may call from `tool`, by name. Only a chat tool is offered `colleagues`."""
    agents = [*agents_of(tool), *(colleagues if tool.definition.chat else ())]
    others = [link for link in agents if link.tool is not tool and link.tool.has_body]
    offered: dict[str, Link] = {}
    links = list(unique([*links_in_role(tool, Role.TOOL), *others]))
    # A transliterated name gives way, or a call of `cafe` would run `café`.
    plain = {model_name(link.label) for link in links if _stem(link.label).isascii()}
    for link in links:
        name = model_name(link.label)
        while name in offered or (name in plain and not _stem(link.label).isascii()):
            name += "0"
        offered[name] = link
    return offered


def find_offered(name: str, offered: dict[str, Link]) -> Link | None:
    """The one tool that a model means by `name`, which it may have spelled as the program does."""
    if name in offered:
        return offered[name]
    for spelling in (str, str.casefold, _loosely):
        found = [
            link
            for candidate, link in offered.items()
            if spelling(name) in (spelling(candidate), spelling(link.label))
        ]
        if found:
            return found[0] if len(found) == 1 else None
    return None


def _loosely(name: str) -> str:
    return re.sub(r"[\s_.-]", "", unicodedata.normalize("NFKC", _stem(name))).casefold()


def _stem(label: str) -> str:
    *folders, name = label.rstrip("/").split("/")
    if name == "tool.gpt" and folders and len(folders[-1]) > 2:
        name = folders[-1]
    return name.removesuffix(".gpt").removeprefix("sys.")


def _as_agent(link: Link) -> Link:
    if link.reference.alias or not link.label.isascii():
        return link
    name = model_name(link.label)
    alias = name.removesuffix("Agent").removesuffix("Assistant") or name
    return replace(link, reference=replace(link.reference, alias=alias))
