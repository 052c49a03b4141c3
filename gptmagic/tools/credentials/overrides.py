"""`--credential-override NAME:VAR=VALUE,VAR2`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from gptmagic.errors import OptionError
from gptmagic.tools.credentials.credential import Credential


@dataclass(frozen=True, repr=False)
class Override:
    """Variables that stand in for a credential. One without a value is the environment's."""

    name: str
    variables: Mapping[str, str | None]

    def credential(self, env: Mapping[str, str]) -> Credential:
        values = {}
        for variable, given in self.variables.items():
            if (value := env.get(variable) if given is None else given) is None:
                raise OptionError(
                    f"The override of {self.name} names a variable that is not set. "
                    "Set it, or write VAR=VALUE. A value cannot hold a comma."
                )
            values[variable] = value
        return Credential(values)


def parse_overrides(texts: Iterable[str]) -> dict[str, Override]:
    overrides = {}
    for text in texts:
        name, _, rest = text.partition(":")
        entries = [entry.partition("=") for entry in rest.split(",")]
        if not (name and all(variable for variable, _, _ in entries)):
            raise OptionError("Write a credential override as NAME:VAR=VALUE, or as NAME:VAR.")
        variables = {variable: value if equals else None for variable, equals, value in entries}
        overrides[name] = Override(name, variables)
    return overrides
