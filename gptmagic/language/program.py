"""A loaded program: tools whose references lead to other tools."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

from gptmagic.language.document import ToolDef
from gptmagic.language.reference import Reference, compact_json
from gptmagic.language.sources import Source

# The fields of a `ToolDef` that hold references, in the order that sharing follows.
USES = ("tools", "context", "agents", "credentials", "input_filters", "output_filters")
SHARES = (
    "export",
    "export_context",
    "export_credentials",
    "export_input_filters",
    "export_output_filters",
)


@dataclass(eq=False)
class Tool:
    """A tool with its references followed.

    `links` is keyed by the fields in `USES` and `SHARES`. A tool that was not written in
    GPTScript, such as a built-in or a Python function, carries its body as `native`.
    A function from a file is complete only once its `module`, a tool that imports it, has run.
    The entry of a program has the SHA-256 of each of the local `files` that it was loaded from.
    """

    definition: ToolDef
    source: Source | None = None
    native: object | None = None
    module: "Tool | None" = None
    links: defaultdict[str, list["Link"]] = field(
        default_factory=lambda: defaultdict(list), repr=False
    )
    files: dict[Path, bytes] = field(default_factory=dict, repr=False)

    @property
    def name(self) -> str:
        return self.definition.name or (self.source and self.source.label) or "main"

    @property
    def is_remote(self) -> bool:
        return self.source is not None and self.source.is_remote

    @property
    def has_body(self) -> bool:
        return bool(self.definition.instructions) or self.native is not None

    @property
    def is_prompt(self) -> bool:
        return self.native is None and not self.definition.instructions.startswith("#!")

    @property
    def discovers_tools(self) -> bool:
        """Whether this tool runs before the tools that refer to it, to find out what it shares.

        Its body then sets its own `links["export"]` and `links["export_context"]`.
        """
        return self.definition.instructions.partition("\n")[0].split()[:1] == ["#!mcp"]

    def was_edited(self) -> bool:
        """Whether one of its `files` has another content now. One that is gone has none."""
        for path, digest in self.files.items():
            with suppress(OSError):
                if path.is_file() and sha256(path.read_bytes()).digest() != digest:
                    return True
        return False

    def reachable(self) -> Iterator["Tool"]:
        """This tool and all that it leads to, nearest first."""
        queue, seen = [self], {self}
        for tool in queue:
            yield tool
            for link in (link for name in USES + SHARES for link in tool.links[name]):
                if link.tool not in seen:
                    seen.add(link.tool)
                    queue.append(link.tool)


@dataclass(frozen=True)
class Link:
    """A reference, and one tool that it leads to."""

    reference: Reference
    tool: Tool

    @staticmethod
    def to(tool: Tool) -> "Link":
        return Link(Reference(tool.name), tool)

    @property
    def label(self) -> str:
        """The name that the program's author knows the tool by."""
        return self.reference.alias or self.tool.definition.name or self.reference.source

    def arguments(self, caller_input: str) -> str:
        """The input that the reference's `with` gives the tool."""
        if self.reference.passes_input:
            return caller_input
        bound = self.reference.bind(self.tool.definition.parameters, caller_input)
        return compact_json(bound) if bound else ""
