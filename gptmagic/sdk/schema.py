"""A typed answer: an instance of any type that pydantic can validate."""

import json
from typing import Any

import pydantic

from gptmagic.errors import GPTScriptError, ModelError, OptionError
from gptmagic.models.messages import Json
from gptmagic.models.replies import find_json, is_json, without_thought
from gptmagic.sdk.decimals import Decimals
from gptmagic.wording import one_line


class Schema:
    """The engine's `AnswerFormat` for the type `kind`."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind
        self._name = kind.__name__ if isinstance(kind, type) else one_line(repr(kind))
        try:
            if not (isinstance(kind, type) or _is_type_expression(kind)):
                raise TypeError("It is a value, not a type.")
            self._adapter = pydantic.TypeAdapter(kind)
            self.schema: Json = self._adapter.json_schema()
            self._decimals = Decimals(self._adapter)
        except (TypeError, pydantic.PydanticUserError) as error:
            raise OptionError(
                "A schema is a pydantic model, or another type that JSON can hold, such as a "
                f"dataclass, list[str] or a Literal. {self._name} is not. "
                + str(error).partition("\n")[0]
            ) from None

    def __reduce__(self) -> tuple[object, ...]:
        return Schema, (self.kind,)

    def problems(self, answer: str) -> str | None:
        try:
            self._validate(answer)
        except pydantic.ValidationError as error:
            return _describe(error)
        return None

    def instance(self, answer: str) -> object:
        try:
            return self._validate(answer)
        except pydantic.ValidationError as error:
            raise ModelError(f"The answer is not a {self._name}:\n{_describe(error)}") from None

    def as_data(self, instance: object) -> object:
        """An `instance` as data that JSON can hold."""
        try:
            return self._adapter.dump_python(instance, mode="json", by_alias=True)
        except ValueError as error:
            raise GPTScriptError(f"A {self._name} cannot be written as JSON: {error}") from None

    def json_in(self, answer: str) -> str:
        """The JSON in `answer`. A model that is asked for a string may leave out the quotes."""
        found, words = find_json(answer).strip(), without_thought(answer).strip()
        types = {choice.get("type") for choice in self.schema.get("anyOf", [self.schema])}
        if "string" not in types:
            return found
        if not is_json(found):
            return found if types & {"array", "object"} else json.dumps(words)
        if found.startswith('"') or types != {"string"}:
            return found
        if found.startswith(("{", "[")):  # only an object that stands alone is no text
            return found if found == words and found.startswith("{") else json.dumps(words)
        return json.dumps(found)

    def _validate(self, answer: str) -> object:
        try:
            return self._adapter.validate_json(self._decimals.quote(self.json_in(answer)))
        except (pydantic.ValidationError, GPTScriptError):
            raise
        except Exception as error:  # pydantic passes on all but a ValueError or AssertionError
            raise GPTScriptError(f"{error!r} in a validator of the schema.") from error


def _is_type_expression(kind: object) -> bool:
    """Such as `list[str]`, `int | None`, a `NewType` or an alias."""
    return hasattr(kind, "__args__") or type(kind).__name__ in {"NewType", "TypeAliasType"}


def _describe(error: pydantic.ValidationError) -> str:
    places = ((".".join(map(str, e["loc"])) or "the answer", e["msg"]) for e in error.errors())
    return "\n".join(f"- {place}: {message}" for place, message in places)
