"""A typed answer: an instance of any type that pydantic can validate."""

import json
from typing import Any

import pydantic

from gptmagic.errors import GPTScriptError, ModelError, OptionError
from gptmagic.models.answers import find_json, is_json, sole_json, without_thought
from gptmagic.models.messages import Json
from gptmagic.sdk.decimals import Decimals
from gptmagic.sdk.typed_fields import TypedField, typed_field
from gptmagic.wording import one_line

_JSON_TYPES: dict[type, set[str]] = {
    str: {"string"},
    int: {"integer", "number"},
    float: {"integer", "number"},
    bool: {"boolean"},
    type(None): {"null"},
}
_FORMS = {"enum", "const", "format", "pattern"}
_SCALARS = {name for names in _JSON_TYPES.values() for name in names}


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

    def field_of(self, key: str) -> TypedField:
        """The record's field that JSON names `key`, or the whole answer if `key` is empty."""
        return typed_field(self._adapter.core_schema, key)

    def json_in(self, answer: str) -> str:
        """The JSON in `answer`. A model that is asked for a string may leave out the quotes."""
        choices = self.schema.get("anyOf", [self.schema])
        types = {choice.get("type") for choice in choices}
        found, words = find_json(answer).strip(), without_thought(answer).strip()
        if "string" not in types:
            return found
        if not is_json(found):
            return found if types & {"array", "object"} else json.dumps(words)
        has_structure = not types <= _SCALARS
        if any(map(_is_free_text, choices)) and not sole_json(answer):
            # The JSON is a part of the text or, if it could be the answer, the model must say.
            return words if has_structure else json.dumps(words)
        value = json.loads(found)
        is_declared = has_structure or types & _JSON_TYPES.get(type(value), set())
        if is_declared or (isinstance(value, dict) and found == words):  # a bare object is no text
            return found
        is_text = isinstance(value, dict | list) or any(map(_is_free_text, choices))
        return json.dumps(words if is_text else found)

    def _validate(self, answer: str) -> object:
        try:
            return self._adapter.validate_json(self._decimals.quote(self.json_in(answer)))
        except (pydantic.ValidationError, GPTScriptError):
            raise
        except Exception as error:  # pydantic passes on all but a ValueError or AssertionError
            raise GPTScriptError(f"{error!r} in a validator of the schema.") from error


def _is_free_text(schema: Json) -> bool:
    """Whether `schema` takes prose, unlike that of a label or a date."""
    return schema.get("type") == "string" and not schema.keys() & _FORMS


def _is_type_expression(kind: object) -> bool:
    """Such as `list[str]`, `int | None`, a `NewType` or an alias."""
    return hasattr(kind, "__args__") or type(kind).__name__ in {"NewType", "TypeAliasType"}


def _describe(error: pydantic.ValidationError) -> str:
    places = ((".".join(map(str, e["loc"])) or "the answer", e["msg"]) for e in error.errors())
    return "\n".join(f"- {place}: {message}" for place, message in places)
