"""The directives of a tool's header: their spellings, and the values that they take."""

from dataclasses import dataclass
from enum import Enum, auto


class Value(Enum):
    WORD = auto()
    PROSE = auto()
    BOOLEAN = auto()
    PRESENCE = auto()
    INTEGER = auto()
    NUMBER = auto()
    LIST = auto()
    ITEM = auto()
    PARAMETER = auto()
    METADATA = auto()

    @property
    def continues(self) -> bool:
        """Whether an indented line below belongs to the value."""
        return self in {Value.PROSE, Value.LIST, Value.ITEM, Value.PARAMETER, Value.METADATA}


@dataclass(frozen=True)
class Directive:
    label: str
    field: str
    json_key: str
    value: Value
    other_spellings: str = ""


# In the order in which they are printed.
# fmt: off
DIRECTIVES = (
    Directive("Global Model Name", "global_model_name", "globalModelName", Value.WORD,
              "globalmodel"),
    Directive("Global Tools", "global_tools", "globalTools", Value.LIST, "globaltool"),
    Directive("Name", "name", "name", Value.WORD),
    Directive("Description", "description", "description", Value.PROSE),
    Directive("Type", "type", "type", Value.WORD),
    Directive("Agents", "agents", "agents", Value.LIST, "agent"),
    Directive("Tools", "tools", "tools", Value.LIST, "tool"),
    Directive("Share Tools", "export", "export", Value.LIST,
              "sharetool sharedtool sharedtools export exports exporttool exporttools"),
    Directive("Context", "context", "context", Value.LIST),
    Directive("Share Context", "export_context", "exportContext", Value.LIST,
              "sharecontexts sharedcontext sharedcontexts exportcontext exportcontexts"),
    Directive("Input Filters", "input_filters", "inputFilters", Value.LIST, "inputfilter"),
    Directive("Share Input Filters", "export_input_filters", "exportInputFilters", Value.LIST,
              "shareinputfilter sharedinputfilter sharedinputfilters"),
    Directive("Output Filters", "output_filters", "outputFilters", Value.LIST, "outputfilter"),
    Directive("Share Output Filters", "export_output_filters", "exportOutputFilters", Value.LIST,
              "shareoutputfilter sharedoutputfilter sharedoutputfilters"),
    Directive("Max Tokens", "max_tokens", "maxTokens", Value.INTEGER, "maxtoken"),
    Directive("Model", "model_name", "modelName", Value.WORD, "modelname"),
    Directive("Model Provider", "model_provider", "modelProvider", Value.PRESENCE),
    Directive("JSON Response", "json_response", "jsonResponse", Value.BOOLEAN,
              "json jsonmode jsonoutput jsonformat"),
    Directive("Cache", "cache", "cache", Value.BOOLEAN),
    Directive("Stdin", "stdin", "stdin", Value.BOOLEAN),
    Directive("Temperature", "temperature", "temperature", Value.NUMBER),
    Directive("Parameter", "args", "arguments", Value.PARAMETER,
              "parameters param params arg args"),
    Directive("Internal Prompt", "internal_prompt", "internalPrompt", Value.BOOLEAN),
    Directive("Credential", "credentials", "credentials", Value.LIST, "credentials cred creds"),
    Directive("Share Credential", "export_credentials", "exportCredentials", Value.ITEM,
              "sharecredentials sharecred sharecreds "
              "sharedcredential sharedcredentials sharedcred sharedcreds"),
    Directive("Chat", "chat", "chat", Value.BOOLEAN),
    Directive("Meta Data", "metadata", "metaData", Value.METADATA),
)
# fmt: on


def _fold(key: str) -> str:
    return "".join(key.split()).lower()


SPELLINGS = {
    spelling: directive
    for directive in DIRECTIVES
    for spelling in (_fold(directive.label), *directive.other_spellings.split())
}


def find_directive(key: str) -> Directive | None:
    """The directive that `key` spells, ignoring case and spaces."""
    return SPELLINGS.get(_fold(key))
