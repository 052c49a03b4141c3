"""Which tools, contexts, filters and credentials a tool has, counting what others share."""

from collections.abc import Iterable, Iterator
from enum import Enum

from gptmagic.language.program import SHARES, USES, Link, Tool


class Role(Enum):
    """What one tool is to another: the fields that use and share it, and its types."""

    TOOL = ("", "", ("", "tool", "agent"))
    CONTEXT = ("context", "export_context", ("context",))
    INPUT_FILTER = ("input_filters", "export_input_filters", ("input",))
    OUTPUT_FILTER = ("output_filters", "export_output_filters", ("output",))
    CREDENTIAL = ("credentials", "export_credentials", ())

    def __init__(self, used_by: str, shared_by: str, types: tuple[str, ...]) -> None:
        self.used_by = used_by
        self.shared_by = shared_by
        self.types = types


def links_in_role(tool: Tool, role: Role) -> list[Link]:
    """The tools that serve `tool` in this role, in order.

    One with no body only shares, though as a context it still counts for an empty line.
    """
    if not any(tool.links.values()):  # as with most tools, and each call asks for every role
        return []

    def typed(links: list[Link]) -> list[Link]:
        return [link for link in links if link.tool.definition.type in role.types]

    found = [*tool.links.get(role.used_by, ()), *typed(tool.links["tools"])]
    for source in sources(tool, ("credentials",) if role is Role.CREDENTIAL else USES):
        found += [*source.links.get(role.shared_by, ()), *typed(source.links["export"])]
    serving = (link for link in unique(found) if not link.tool.discovers_tools)
    return [link for link in serving if link.tool.has_body or role is Role.CONTEXT]


def sources(tool: Tool, fields: Iterable[str] = USES) -> list[Tool]:
    """The tools that `tool` refers to, each preceded by all that it shares, depth first."""
    found: dict[Tool, None] = {}
    for used in _targets(tool, fields):
        stack = list(_targets(used, SHARES))[::-1]
        while stack:
            shared = stack.pop()
            if shared not in found:
                found[shared] = None
                stack += list(_targets(shared, SHARES))[::-1]
        found.setdefault(used)
    return list(found)


def unique(links: Iterable[Link]) -> list[Link]:
    """The first of all links that reach one tool under one name with the same arguments."""
    first: dict[object, Link] = {}
    for link in links:
        reference = link.reference
        key = (link.tool, reference.alias, reference.arguments, reference.passes_input)
        first.setdefault(key, link)
    return list(first.values())


def _targets(tool: Tool, fields: Iterable[str]) -> Iterator[Tool]:
    return (link.tool for field in fields for link in tool.links[field])
