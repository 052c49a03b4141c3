"""What a GPTScript text says, before any reference in it is followed."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any


@dataclass(frozen=True)
class Line:
    number: int
    text: str


@dataclass(frozen=True, kw_only=True)
class ToolDef:
    """A tool's definition. Each directive is a field, and `instructions` is the tool's body."""

    name: str = ""
    description: str = ""
    instructions: str = ""
    type: str = ""
    args: dict[str, Any] | None = None
    tools: list[str] = field(default_factory=list)
    context: list[str] = field(default_factory=list)
    agents: list[str] = field(default_factory=list)
    credentials: list[str] = field(default_factory=list)
    input_filters: list[str] = field(default_factory=list)
    output_filters: list[str] = field(default_factory=list)
    export: list[str] = field(default_factory=list)
    export_context: list[str] = field(default_factory=list)
    export_credentials: list[str] = field(default_factory=list)
    export_input_filters: list[str] = field(default_factory=list)
    export_output_filters: list[str] = field(default_factory=list)
    global_tools: list[str] = field(default_factory=list)
    global_model_name: str = ""
    model_name: str = ""
    model_provider: bool = False
    max_tokens: int | None = None
    temperature: float | None = None
    cache: bool | None = None
    internal_prompt: bool | None = None
    json_response: bool = False
    chat: bool = False
    stdin: bool = False
    metadata: dict[str, str] = field(default_factory=dict)
    line: int = field(default=1, compare=False, repr=False)
    header: tuple[Line, ...] = field(default=(), compare=False, repr=False)  # for errors to quote

    @property
    def parameters(self) -> dict[str, Any]:
        """The JSON schema of each parameter, by name."""
        return (self.args or {}).get("properties") or {}


@dataclass(frozen=True)
class TextBlock:
    """A block that opens with a line such as `!markdown`. `text` includes that line."""

    text: str

    def metadata_for(self, tool_name: str) -> dict[str, str]:
        """What a `!metadata:TOOL:KEY` block gives to the tool of this name."""
        heading, _, content = self.text.partition("\n")
        match heading.strip().split(":", 2):
            case ["!metadata", pattern, key] if fnmatchcase(tool_name, pattern):
                return {key: content.strip()}
        return {}


@dataclass(frozen=True)
class Document:
    """The blocks of one text, in order."""

    blocks: list[ToolDef | TextBlock]

    def __iter__(self) -> Iterator[ToolDef | TextBlock]:
        return iter(self.blocks)

    @property
    def tools(self) -> list[ToolDef]:
        return [block for block in self.blocks if isinstance(block, ToolDef)]

    def metadata_for(self, tool_name: str) -> dict[str, str]:
        texts = (block for block in self.blocks if isinstance(block, TextBlock))
        return {k: v for text in texts for k, v in text.metadata_for(tool_name).items()}
