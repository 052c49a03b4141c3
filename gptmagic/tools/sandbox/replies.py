"""What a confined process may say. Its code can forge any of this, so all of it is mere data."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, StringConstraints, TypeAdapter

_Base64 = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9+/=\s]*$")]
_Picture = Literal["image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"]


class Printed(BaseModel):
    kind: Literal["printed"]
    stream: Literal["stdout", "stderr"]
    text: str


class Display(BaseModel):
    kind: Literal["display"]
    bundle: dict[_Picture, _Base64] | dict[Literal["text/plain"], str]


class Loaded(BaseModel):
    """`refusal` names the variable that could not be opened, if there is one."""

    kind: Literal["loaded"]
    refusal: str


class Ended(BaseModel):
    """`text` is the last value, or the traceback of the exception whose class is `failure`."""

    kind: Literal["ended"]
    text: str
    failure: str | None
    names: dict[str, list[str]]
    left_out: list[str]


Reply = Printed | Display | Loaded | Ended
REPLY: TypeAdapter[Reply] = TypeAdapter(Annotated[Reply, Field(discriminator="kind")])
