"""An operation, read from either version of the format."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from urllib.parse import urljoin, urlsplit

from gptmagic.language.naming import model_name
from gptmagic.language.sources import UrlSource
from gptmagic.models.messages import Json
from gptmagic.tools.http import is_json
from gptmagic.tools.openapi.node import Node
from gptmagic.tools.openapi.schema import write_out
from gptmagic.tools.openapi.security import Scheme, read_security

BODY = "requestBodyContent"
JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
TEMPLATE = re.compile(r"\{([^{}]+)\}")
_METHODS = ("delete", "get", "head", "options", "patch", "post", "put", "query", "trace")
_DEFAULT_STYLES = {"path": "simple", "header": "simple", "query": "form", "cookie": "form"}
_SWAGGER_STYLES = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}
_OWN_HEADERS = frozenset({"host", "content-type", "content-length", "transfer-encoding"})
# OpenAPI 3 says to ignore parameters of these names. Swagger 2 does not.
_IGNORED_HEADERS = frozenset({"accept", "authorization"})


@dataclass(frozen=True)
class Parameter:
    """The model gives it as `argument`, and the server gets it as `name` in `place`."""

    argument: str
    name: str
    place: str
    required: bool
    style: str
    explode: bool


class ReservedParameter(Parameter):
    """A parameter with `allowReserved`. A new field would change the digests in saved runs."""


@dataclass(frozen=True)
class Encoding:
    """How a field of a form is sent: styled like a query `parameter`, or else as `media_type`."""

    parameter: Parameter | None = None
    media_type: str = ""


@dataclass(frozen=True)
class Operation:
    """`schema` describes all arguments. `security` lists the choices, each of which is enough."""

    name: str
    description: str
    method: str
    server: str
    path: str
    parameters: list[Parameter]
    media_type: str
    encodings: dict[str, Encoding]
    accept: str
    schema: Json
    security: list[list[Scheme]]


def find_operations(root: Node) -> Iterator[tuple[str, str]]:
    """The path and method of each operation."""
    for path in sorted(name for name in root["paths"].names() if name.startswith("/")):
        yield from ((path, method) for method in _METHODS if method in root["paths"][path].names())


def read_operation(root: Node, path: str, method: str, room: int) -> Operation:
    """Read one operation, with a schema of about `room` characters at most."""
    item = root["paths"][path]
    node = item[method]
    security = read_security(root, node)
    declared = {(p.text("in"), p.text("name")): p for n in (item, node) for p in n["parameters"]}
    for name in TEMPLATE.findall(path):
        declared.setdefault(("path", name), replace(node, value={"in": "path", "name": name}))
    taken = {(scheme.place, scheme.key.lower()) for choice in security for scheme in choice}
    taken |= {("header", name) for name in _OWN_HEADERS}
    if not root["swagger"]:
        taken |= {("header", name) for name in _IGNORED_HEADERS}

    parameters, inputs = [], {}
    for (place, name), described in declared.items():
        if name and place in _DEFAULT_STYLES and (place, name.lower()) not in taken:
            argument = f"{name}_{place}" if name in inputs or name == BODY else name
            parameters.append(_parameter(described, argument, is_swagger=bool(root["swagger"])))
            inputs[argument] = _Input(described, _schema_of(described), parameters[-1].required)
    if root["swagger"]:
        media_type, body = _swagger_body(root, node, list(declared.values()))
    else:
        media_type, body = _body(node["requestBody"])
    return Operation(
        name=node.text("operationId") or model_name(f"{method} {path}".replace("/", " ")),
        description=node.text("description") or node.text("summary"),
        method=method.upper(),
        server=_swagger_server(root, node) if root["swagger"] else _server(root, item, node),
        path=path,
        parameters=parameters,
        media_type=media_type,
        encodings=body.encodings if body else {},
        accept=", ".join(sorted(_success(node)["content"].names(), key=_preference))
        if any((place, name.lower()) == ("header", "accept") for place, name in declared)
        else "",
        schema=_arguments_schema(inputs | ({BODY: body} if body else {}), room),
        security=security,
    )


def result_schema(node: Node, room: int) -> Json:
    """The schema of an operation's first successful response. It is empty if that is not JSON."""
    response = _success(node)
    media_type = next(filter(is_json, response["content"].names()), "")
    schema = response["content"][media_type]["schema"] or response["schema"]
    return write_out([schema], room, is_response=True)[0]


def _success(node: Node) -> Node:
    successes = (code for code in node["responses"].names() if code.startswith("2"))
    return node["responses"][min(successes, default="default")]


@dataclass(frozen=True)
class _Input:
    described: Node
    schema: Node
    required: bool
    encodings: dict[str, Encoding] = field(default_factory=dict)


def _arguments_schema(inputs: dict[str, _Input], room: int) -> Json:
    schemas = write_out([given.schema for given in inputs.values()], room)
    for given, schema in zip(inputs.values(), schemas, strict=True):
        if description := given.described.text("description"):
            schema["description"] = description
    required = [name for name, given in inputs.items() if given.required]
    arguments = {"type": "object", "properties": dict(zip(inputs, schemas, strict=True))}
    return {**arguments, "required": required} if required else arguments


def _parameter(node: Node, argument: str, *, is_swagger: bool) -> Parameter:
    place = node.text("in")
    style = node.text("style") or _DEFAULT_STYLES.get(place, "form")
    explode = node.raw("explode") is True or (node.raw("explode") is None and style == "form")
    if is_swagger:
        style = _SWAGGER_STYLES.get(node.text("collectionFormat"), style)
        explode = node.text("collectionFormat") == "multi"
    elif any(map(is_json, node["content"].names())):
        style = "json"
    required = place == "path" or node.raw("required") is True
    kind = ReservedParameter if node.raw("allowReserved") is True else Parameter
    return kind(argument, node.text("name") or argument, place, required, style, explode)


def _schema_of(parameter: Node) -> Node:
    """A parameter's schema. In Swagger that is the parameter itself."""
    contents = (parameter["content"][name]["schema"] for name in parameter["content"].names())
    return parameter["schema"] or next(contents, parameter)


def _body(node: Node) -> tuple[str, _Input | None]:
    if not (offered := node["content"].names()):
        return "", None
    media_type = min(offered, key=_preference)
    content = node["content"][media_type]
    encodings = {
        name: _encoding(content["encoding"][name], name) for name in content["encoding"].names()
    }
    body = _Input(node, content["schema"], node.raw("required") is True, encodings)
    return _definite(media_type), body


def _encoding(node: Node, name: str) -> Encoding:
    """How a form's field is sent. Any keyword of a style overrides its `contentType`."""
    if {"style", "explode", "allowReserved"} & set(node.names()):
        return Encoding(_parameter(node, name, is_swagger=False))
    choices = (choice.strip() for choice in node.text("contentType").split(","))
    return Encoding(media_type=next((c for c in choices if "*" not in c and c.isprintable()), ""))


def _swagger_body(root: Node, node: Node, parameters: list[Node]) -> tuple[str, _Input | None]:
    offered = [m.value for m in node["consumes"] or root["consumes"] if isinstance(m.value, str)]
    for parameter in parameters:
        if parameter.text("in") == "body":
            body = _Input(parameter, parameter["schema"], parameter.raw("required") is True)
            return _definite(min(offered, key=_preference, default=JSON)), body
    if not (fields := {p.text("name"): p for p in parameters if p.text("in") == "formData"}):
        return "", None
    required = [name for name, part in fields.items() if part.raw("required") is True]
    files = [name for name, part in fields.items() if part.text("type") == "file"]
    properties = {
        name: part.value | ({"format": "binary"} if name in files else {})
        for name, part in fields.items()
    }
    encodings = {
        name: Encoding(_parameter(part, name, is_swagger=True))
        for name, part in fields.items()
        if part.text("type") == "array"
    }
    form = replace(node, value={"type": "object", "properties": properties, "required": required})
    is_multipart = files or (MULTIPART in offered and FORM not in offered)
    return MULTIPART if is_multipart else FORM, _Input(form, form, bool(required), encodings)


def _preference(media_type: str) -> tuple[bool, ...]:
    return (
        media_type != JSON,
        not is_json(media_type),
        media_type != FORM,
        media_type != MULTIPART,
    )


def _definite(media_type: str) -> str:
    """A type to send in place of a range such as `text/*`."""
    if "*" not in media_type:
        return media_type
    return "text/plain" if media_type.startswith("text/") else JSON


def _server(root: Node, item: Node, node: Node) -> str:
    server = next(iter(node["servers"] or item["servers"] or root["servers"]), None)
    if server is None:
        return urljoin(_own_url(root), "/")

    def value_of(match: re.Match[str]) -> str:
        variable = server["variables"][match[1]]
        choices = (str(c.value) for c in variable["enum"] if isinstance(c.value, str | int))
        return variable.text("default") if "default" in variable.names() else next(choices, "")

    return urljoin(_own_url(root), TEMPLATE.sub(value_of, server.text("url")) or "/")


def _swagger_server(root: Node, node: Node) -> str:
    own = urlsplit(_own_url(root))
    schemes = [scheme.value for scheme in node["schemes"] or root["schemes"]]
    usable = [scheme for scheme in ("https", "http") if scheme in schemes]
    scheme = own.scheme if own.scheme in usable else next(iter(usable), own.scheme or "https")
    host = root.text("host") or own.netloc
    return f"{scheme}://{host}/{root.text('basePath').lstrip('/')}" if host else ""


def _own_url(root: Node) -> str:
    return root.source.url if isinstance(root.source, UrlSource) else ""
