"""The tools that `%%gptscript --define` keeps for later cells."""

from gptmagic.language.document import ToolDef


class Definitions:
    def __init__(self) -> None:
        self._by_name: dict[str, ToolDef] = {}

    @property
    def tools(self) -> list[ToolDef]:
        return list(self._by_name.values())
