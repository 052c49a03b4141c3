"""`--schema`: an answer that is an instance of a pydantic model."""

from typing import Any

import pydantic

from gptmagic.errors import ModelError, OptionError
from gptmagic.models.messages import Json
from gptmagic.sdk.run import strip_fence


class Schema:
    """The engine's `AnswerFormat` for `model`, which the notebook knows as `name`."""

    def __init__(self, name: str, model: Any) -> None:
        self._name = name
        try:
            if not (isinstance(model, type) or hasattr(model, "__origin__")):
                raise TypeError
            self._adapter = pydantic.TypeAdapter(model)
            self.schema: Json = self._adapter.json_schema()
        except (TypeError, pydantic.PydanticUserError):
            raise OptionError(
                f"--schema needs a pydantic model whose fields JSON can hold, and {name} is none."
            ) from None

    def problems(self, answer: str) -> str | None:
        try:
            self._adapter.validate_json(strip_fence(answer))
        except pydantic.ValidationError as error:
            return _describe(error)
        return None

    def instance(self, answer: str) -> object:
        try:
            return self._adapter.validate_json(strip_fence(answer))
        except pydantic.ValidationError as error:
            raise ModelError(f"The answer is not a {self._name}:\n{_describe(error)}") from None


def _describe(error: pydantic.ValidationError) -> str:
    places = ((".".join(map(str, e["loc"])) or "the answer", e["msg"]) for e in error.errors())
    return "\n".join(f"- {place}: {message}" for place, message in places)
