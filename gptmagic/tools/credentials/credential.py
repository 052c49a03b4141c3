"""A credential, as a credential tool or `--credential-override` gives it."""

import json
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from gptmagic.errors import OptionError
from gptmagic.runtime.masking import Secrets


@dataclass(frozen=True, repr=False)
class Credential:
    """Named `values`, all secret but the `public` ones.

    `check` is what followed `checked with`. `trusted` are the remote sources that may have it.
    One that is `remembered` is in the system keyring too.
    """

    values: Mapping[str, str]
    public: Sequence[str] = ()
    expires_at: float | None = None
    refresh_token: str = ""
    ephemeral: bool = False
    check: str = ""
    trusted: Sequence[str] = ()
    remembered: bool = False

    @classmethod
    def parse(cls, output: str) -> Self:
        """Read a credential tool's output. A `ValueError` says what is wrong, quoting nothing."""
        if not output.strip():
            return cls({}, ephemeral=True)
        try:
            fields = json.loads(output)
        except (ValueError, RecursionError):
            raise ValueError("its output is not JSON") from None
        if not isinstance(fields, dict):
            raise ValueError("its output is not a JSON object")
        values = fields.get("env") or {}
        if not (isinstance(values, dict) and all(map(_is_variable, values.items()))):
            raise ValueError('"env" must map the name of each variable to a string')
        return cls(
            values,
            expires_at=_moment(fields.get("expiresAt")),
            refresh_token=str(fields.get("refreshToken") or ""),
            ephemeral=fields.get("ephemeral") is True or not values,
        )

    @property
    def is_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= time.time()

    @property
    def secret_values(self) -> list[str]:
        values = (value.strip() for name, value in self.values.items() if name not in self.public)
        return list(filter(None, values))

    def to_json(self) -> str:
        """The form in which its tool gets it back, to refresh it."""
        moment = self.expires_at
        expiry = None if moment is None else datetime.fromtimestamp(moment, UTC).isoformat()
        fields = {"env": self.values, "expiresAt": expiry, "refreshToken": self.refresh_token}
        return json.dumps(fields)

    def register(self, secrets: Secrets) -> None:
        secrets.add(self.refresh_token)
        for value in self.secret_values:
            secrets.add(value)


def _is_variable(item: tuple[str, object]) -> bool:
    name, value = item
    return isinstance(value, str) and bool(name) and "=" not in name and "\0" not in name + value


def _moment(text: object) -> float | None:
    if not text:
        return None
    try:
        return datetime.fromisoformat(str(text)).astimezone(UTC).timestamp()
    except (ValueError, OverflowError):
        raise ValueError('"expiresAt" must be a time such as 2030-01-31T12:00:00Z') from None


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
