"""Turns a model's arguments into a request, escaping each value for its place."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, quote_plus

from gptmagic.errors import ToolError
from gptmagic.language.sources import is_url
from gptmagic.models.messages import Json
from gptmagic.tools.http import is_json
from gptmagic.tools.openapi.operation import (
    BODY,
    FORM,
    JSON,
    MULTIPART,
    TEMPLATE,
    Encoding,
    Operation,
    Parameter,
    ReservedParameter,
)

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_SAFE_IN_COOKIE = "!#$&'()*+,/:<=>?@[]^`{|}"
# Of the reserved characters, `#&+[]` would change what a query means, so they are always escaped.
_RESERVED_IN_QUERY = ":/?@!$'()*,;="
_ESCAPED = re.compile(r"(%[0-9A-Fa-f]{2})")
_Quote = Callable[[str, str], str]  # takes a text, and the characters to leave as they are
_Part = tuple[str, str, str]  # of a form: its name, its text and any media type


@dataclass(frozen=True)
class Request:
    """All that is sent, but for credentials."""

    method: str
    url: str
    headers: dict[str, str]
    cookies: dict[str, str]
    content: bytes | None

    def __str__(self) -> str:
        url = re.sub(r"^(\w+://)[^/]*@", r"\1", self.url)
        lines = [f"{self.method} {url}", *(f"{k}: {v}" for k, v in self.headers.items())]
        lines += [f"Cookie: {name}={value}" for name, value in self.cookies.items()]
        return "\n".join([*lines, "", self.content.decode()] if self.content else lines)


def build_request(operation: Operation, arguments: Json) -> Request:
    if not is_url(operation.server):
        raise ToolError(
            f"The API's document names no server for {operation.name}. Give it an absolute URL "
            "under 'servers' (in Swagger, a 'host'), or load it from the API's own URL."
        )
    required = operation.schema.get("required", ())
    if missing := [name for name in required if arguments.get(name) is None]:
        raise ToolError(f"{operation.name} needs a value for {', '.join(missing)}.")

    def given(place: str) -> list[tuple[Parameter, Any]]:
        values = ((p, arguments.get(p.argument)) for p in operation.parameters if p.place == place)
        return [(parameter, value) for parameter, value in values if value is not None]

    try:
        headers = {p.name: _header(p, value) for p, value in given("header")}
        if operation.accept:
            headers["Accept"] = operation.accept
        cookies = {p.name: _joined(p, value, _in_cookie) for p, value in given("cookie")}
        content = None
        if arguments.get(BODY) is not None and operation.media_type:
            headers["Content-Type"], content = _body(operation, arguments[BODY])
        url = _url(operation, given("path"), given("query"))
    except UnicodeError:
        raise ToolError(f"The arguments of {operation.name} are not valid Unicode.") from None
    return Request(operation.method, url, headers, cookies, content)


def _url(
    operation: Operation, steps: list[tuple[Parameter, Any]], query: list[tuple[Parameter, Any]]
) -> str:
    values = {parameter.name: _in_path(parameter, value) for parameter, value in steps}
    path = TEMPLATE.sub(lambda match: values[match[1]], operation.path).partition("#")[0]
    if "" in values.values() or {".", ".."} & set(path.partition("?")[0].split("/")):
        raise ToolError(f"A value in the path {operation.path} cannot be empty, '.' or '..'.")
    url = operation.server.rstrip("/") + path
    pairs = [pair for parameter, value in query for pair in _in_query(parameter, value, quote)]
    return f"{url}{'&' if '?' in url else '?'}{'&'.join(pairs)}" if pairs else url


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _pieces(parameter: Parameter, value: Any, escape: Callable[[str], str]) -> list[str]:
    """The items of a list, the names and values of an object, or else the value itself."""
    if parameter.style == "json" or not isinstance(value, list | dict):
        return [escape(_text(value))]
    if isinstance(value, list):
        return [escape(_text(item)) for item in value]
    between = "=" if parameter.explode else _DELIMITERS.get(parameter.style, ",")
    return [f"{escape(name)}{between}{escape(_text(item))}" for name, item in value.items()]


def _joined(parameter: Parameter, value: Any, escape: Callable[[str], str] = str) -> str:
    return _DELIMITERS.get(parameter.style, ",").join(_pieces(parameter, value, escape))


def _in_path(parameter: Parameter, value: Any) -> str:
    def escape(text: str) -> str:
        return quote(text, safe="")

    prefix = {"label": ".", "matrix": f";{parameter.name}="}.get(parameter.style, "")
    if not (prefix and parameter.explode):
        return prefix + _joined(parameter, value, escape)
    if isinstance(value, dict):
        prefix = prefix[0]
    return "".join(prefix + piece for piece in _pieces(parameter, value, escape))


def _in_query(parameter: Parameter, value: Any, quote: _Quote) -> list[str]:
    """Each `name=value`. Only a comma between items stays literal, so a server can split there."""
    is_list = not parameter.explode and isinstance(value, list | dict)
    is_delimited = is_list and parameter.style not in {"json", "deepObject"}

    def escape(text: str) -> str:
        if not isinstance(parameter, ReservedParameter):
            return quote(text, "")
        safe = _RESERVED_IN_QUERY.replace(",", "") if is_delimited else _RESERVED_IN_QUERY
        pieces = _ESCAPED.split(text)
        return "".join(p if _ESCAPED.fullmatch(p) else quote(p, safe) for p in pieces)

    def escape_delimiter(text: str) -> str:
        delimiter = _DELIMITERS.get(parameter.style, ",")
        return text.replace(delimiter, quote(delimiter, ","))

    pairs = _pairs(parameter, value, escape)
    return [f"{quote(name, '')}={escape_delimiter(text)}" for name, text in pairs]


def _pairs(
    parameter: Parameter, value: Any, escape: Callable[[str], str] = str
) -> list[tuple[str, str]]:
    """The name and the escaped text of each field that a value becomes in a query or a form."""
    if isinstance(value, dict) and parameter.style == "deepObject":
        form = {f"{parameter.name}[{name}]": item for name, item in value.items()}
    elif parameter.style == "json" or not parameter.explode:
        return [(parameter.name, _joined(parameter, value, escape))]
    else:
        form = value if isinstance(value, dict) else {parameter.name: value}
    return [(name, escape(text)) for name, text in _fields(form)]


def _in_cookie(text: str) -> str:
    return quote(text, safe=_SAFE_IN_COOKIE)


def _header(parameter: Parameter, value: Any) -> str:
    if _CONTROL.search(text := _joined(parameter, value).strip(" \t")):
        raise ToolError(f"{parameter.argument} is a header, so it cannot hold a line break.")
    return text


def _fields(form: Json) -> Iterator[tuple[str, str]]:
    for name, value in form.items():
        items = value if isinstance(value, list) else [value]
        yield from ((name, _text(item)) for item in items if item is not None)


def _body(operation: Operation, value: Any) -> tuple[str, bytes]:
    """The content's type and the content."""
    schema, media_type = operation.schema["properties"][BODY], operation.media_type
    is_form = media_type.startswith((FORM, MULTIPART))
    if not (is_form or is_json(media_type)):
        return media_type, _text(value).encode()
    is_nested = schema.get("type") in ("object", "array", ["object", "null"], ["array", "null"])
    if isinstance(value, str) and (is_form or is_nested):
        with suppress(ValueError, RecursionError):  # models often quote a whole object
            value = json.loads(value)
    if not is_form:
        return media_type, json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()
    if not isinstance(value, dict):
        raise ToolError(f"{BODY} must be an object with the fields of a form.")
    fields = [
        (name, field, operation.encodings.get(name, Encoding()))
        for name, field in value.items()
        if field is not None
    ]
    if media_type.startswith(FORM):
        return media_type, "&".join(pair for field in fields for pair in _in_form(*field)).encode()
    parts = [part for field in fields for part in _form_parts(*field)]
    return _multipart(parts, schema.get("properties", {}))


def _in_form(name: str, value: Any, encoding: Encoding) -> list[str]:
    if encoding.parameter:
        return _in_query(encoding.parameter, value, quote_plus)
    return [f"{quote_plus(key)}={quote_plus(text)}" for key, text in _fields({name: value})]


def _form_parts(name: str, value: Any, encoding: Encoding) -> list[_Part]:
    if encoding.parameter:
        return [(key, text, "") for key, text in _pairs(encoding.parameter, value)]
    return [
        (name, _text(item), encoding.media_type or (JSON if isinstance(item, dict | list) else ""))
        for item in (value if isinstance(value, list) else [value])
        if item is not None
    ]


def _multipart(form: list[_Part], schemas: Json) -> tuple[str, bytes]:
    """A field that is a file gets its text as content: a model cannot name a file to send."""
    import httpx2

    parts = [
        (name, (name if _is_file(schemas.get(name, {})) else None, text.encode(), kind or None))
        for name, text, kind in form
    ]
    encoded = httpx2.Request("POST", "/", files=parts)
    return encoded.headers.get("Content-Type", MULTIPART), encoded.read()


def _is_file(schema: Json) -> bool:
    inner = [schema["items"]] if "items" in schema else schema.get("anyOf", ())
    is_binary = schema.get("format") == "binary" or "contentMediaType" in schema
    return is_binary or any(map(_is_file, inner))
