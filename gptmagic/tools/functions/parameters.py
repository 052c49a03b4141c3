"""A function's parameters as a JSON schema, and a call's JSON as its Python arguments."""

import json
import operator
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial, reduce
from inspect import Parameter
from types import GenericAlias, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
    create_model,
)
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from gptmagic.errors import ToolError
from gptmagic.models.messages import Json
from gptmagic.runtime.masking import masked
from gptmagic.tools.functions.schema import tidy
from gptmagic.tools.functions.signature import Signature, fixed_keywords
from gptmagic.wording import one_line

_CONFIG = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)
_MOST_PROBLEMS = 10
_ROWS = {"type": "array", "items": {"type": "object"}}
_VALUES = {"type": "array", "items": {}}
_LIBRARIES = {"pandas", "polars", "pyarrow", "numpy"}
_SCHEMAS = {"DataFrame": _ROWS, "Table": _ROWS, "Series": _VALUES, "ndarray": _VALUES}


class Parameters:
    """What a call can fill. A function that `is_open` takes any other names too."""

    def __init__(self, function: Callable[..., object], signature: Signature) -> None:
        self._function = function
        self._all = signature.parameters
        self._fields = {
            p.name: field
            for p in self._all
            if p.kind is not p.VAR_KEYWORD and (field := _field(p, signature.notes.get(p.name)))
        }
        rest = next((p.annotation for p in self._all if p.kind is p.VAR_KEYWORD), None)
        self.is_open = rest is not None
        self._rest: Any = rest if self.is_open and _has_schema(rest) else Any
        self._model = self._build_model()
        self.schema: Json = tidy(self._model.model_json_schema())
        fields = dict(zip(self._fields, self._model.model_fields.values(), strict=True))
        self._offered_as = {name: _offered_name(name, field) for name, field in fields.items()}
        self.required = [name for name, field in fields.items() if field.is_required()]

    def validate(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """`values`, converted to the types of their parameters and under those names."""
        offered = self._offered_as.values()
        values = {n if n in offered else self._offered_as.get(n, n): v for n, v in values.items()}
        taken = {p.name for p in self._all if p.kind is not p.VAR_KEYWORD}
        taken |= fixed_keywords(self._function)
        unknown = [n for n in values if n not in offered and (n in taken or not self.is_open)]
        if unknown:
            known = ", ".join(offered) or "none"
            raise _invalid([f"{unknown[0]}: no such parameter. The parameters are: {known}"])
        model = validated(TypeAdapter(self._model), values)
        return {
            name: getattr(model, key)
            for name, key in zip(self._fields, self._model.model_fields, strict=True)
            if key in model.model_fields_set or self._has_field_default(name)
        } | (model.model_extra or {})

    def bind(self, values: Mapping[str, Any]) -> Callable[[], object]:
        """The call itself. A parameter that is left out keeps the function's own default."""
        keywords = dict(values)
        has_extras = any(p.kind is p.VAR_POSITIONAL and values.get(p.name) for p in self._all)
        positional = []
        for p in self._all:
            if p.kind is p.VAR_POSITIONAL:
                positional += keywords.pop(p.name, [])
            elif p.kind is p.POSITIONAL_ONLY or (has_extras and p.kind is p.POSITIONAL_OR_KEYWORD):
                positional.append(keywords.pop(p.name, p.default))
        return partial(self._function, *positional, **keywords)

    def bind_object(self, value: object) -> Callable[[], object]:
        """Spread `value` over the parameters, or give it whole to a single one of another name."""
        fields = dict(value) if isinstance(value, Mapping | BaseModel) else None
        if fields is None and hasattr(value, "__dict__"):
            fields = vars(value)
        wanted = [p.name for p in self._all if _is_required(p)]
        if fields is None or (len(wanted) == 1 and wanted[0] not in fields and not self.is_open):
            return partial(self._function, value)
        return self.bind(fields)

    def _has_field_default(self, name: str) -> bool:
        return any(p.name == name and isinstance(p.default, FieldInfo) for p in self._all)

    def _build_model(self) -> type[BaseModel]:
        # Aliases allow the names that pydantic keeps for itself, such as `json` or `_id`.
        fields: dict[str, Any] = {
            f"parameter {number}": field for number, field in enumerate(self._fields.values())
        }
        config = _CONFIG.copy()
        if self.is_open:
            config["extra"] = "allow"
            extras = GenericAlias(dict, (str, self._rest))
            fields["__pydantic_extra__"] = (extras, Field(init=False))
        return create_model("Arguments", __config__=config, **fields)


def validated(adapter: TypeAdapter[Any], values: Mapping[str, Any]) -> Any:
    """The converted arguments. Raises a `ToolError` that tells the model what to correct."""
    try:
        return adapter.validate_json(json.dumps(values))
    except ValidationError as error:
        problems = error.errors(include_url=False)
    # A filter's text, and the odd model's argument, is a list or an object written as a string.
    refused = {problem["loc"][0] for problem in problems if problem["loc"]}
    with suppress(ValueError):
        texts = {n: v for n, v in values.items() if n in refused and isinstance(v, str)}
        decoded = {name: json.loads(text) for name, text in texts.items()}
        return adapter.validate_json(json.dumps({**values, **decoded}))
    raise _invalid(f"{'.'.join(map(str, p['loc']))}: {p['msg']}" for p in problems)


def _invalid(problems: Iterable[str]) -> ToolError:
    lines = [one_line(masked(problem), 400) for problem in problems][:_MOST_PROBLEMS]
    return ToolError("\n".join(["The arguments are not valid.", *lines]))


def _field(parameter: Parameter, note: str | None) -> tuple[Any, Any] | None:
    """A pydantic field, or `None` for an optional parameter that JSON cannot fill."""
    hint, default = parameter.annotation, parameter.default
    if not _has_schema(hint):
        if default is not parameter.empty:
            return None
        hint = with_tables(hint)
        hint = hint if _has_schema(hint) else Any
    if get_origin(hint) is Annotated:
        note = next((extra for extra in hint.__metadata__ if isinstance(extra, str)), note)
    if parameter.kind is parameter.VAR_POSITIONAL:
        hint, default = GenericAlias(list, hint), Field(default_factory=list)
    elif not isinstance(default, FieldInfo):
        default = _default(default)
    about = Field(alias=parameter.name, description=note) if note else Field(alias=parameter.name)
    return Annotated[hint, about], default


def _offered_name(name: str, field: FieldInfo) -> str:
    """The name in the schema, which a default such as `Field(alias=...)` may have changed."""
    alias = field.validation_alias
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    return next((choice for choice in choices if isinstance(choice, str)), name)


def _default(value: object) -> Any:
    """The schema shows a default only if it is short and plain."""
    if value is Parameter.empty:
        return Field()
    # Converting an iterator would use it up, and the order of a set differs between processes.
    if not hasattr(value, "__next__") and not isinstance(value, set | frozenset):
        with suppress(ValueError, TypeError):
            if len(json.dumps(to_jsonable_python(value), allow_nan=False)) <= 200:
                return Field(value)
    return Field(default_factory=lambda: value)


def _is_required(parameter: Parameter) -> bool:
    is_starred = parameter.kind in {parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD}
    return parameter.default is parameter.empty and not is_starred


def _has_schema(hint: Any) -> bool:
    try:
        create_model("Probe", __config__=_CONFIG, value=(hint, ...)).model_json_schema()
    except Exception:  # pydantic has many ways to refuse a type
        return False
    return True


def with_tables(hint: Any) -> Any:
    """`hint`, with each such type in it made from a list of rows or values."""
    hint = getattr(hint, "__value__", hint) if get_origin(hint) is None else hint
    origin, arguments = get_origin(hint), get_args(hint)
    kind = origin or hint
    if isinstance(kind, type) and _library(kind) in _LIBRARIES and kind.__name__ in _SCHEMAS:
        schema = WithJsonSchema(_SCHEMAS[kind.__name__])
        return Annotated[Any, PlainValidator(partial(_build, kind)), schema]
    if origin is Annotated:
        return Annotated[with_tables(arguments[0]), *arguments[1:]]
    if origin in (Union, UnionType):
        return reduce(operator.or_, map(with_tables, arguments))
    if origin in (list, tuple, dict):
        return origin[tuple(map(with_tables, arguments))]
    return with_tables(origin) if hasattr(origin, "__value__") else hint  # such as NDArray[int]


def _library(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def _build(kind: Any, data: object) -> object:
    """A frame may also be given as an object of columns. A `ValueError` goes to the model."""
    if not isinstance(data, list | dict):
        raise ValueError("a list is needed")
    try:
        if _library(kind) == "numpy":
            return sys.modules["numpy"].array(data)
        if _library(kind) == "pyarrow":
            return kind.from_pylist(data) if isinstance(data, list) else kind.from_pydict(data)
        return kind(data)
    except Exception as error:  # each library has errors of its own
        raise ValueError(f"this makes no {kind.__name__}: {error}") from None
