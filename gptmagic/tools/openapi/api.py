"""Recognises an API's document, and makes its tools."""

import re
from dataclasses import replace

from gptmagic.errors import LoadError, ToolError
from gptmagic.language.document import ToolDef
from gptmagic.language.program import Link, Tool
from gptmagic.language.sources import Source, public_url
from gptmagic.models.messages import Json
from gptmagic.options import Options
from gptmagic.runtime.digests import digest_of
from gptmagic.tools.base import Approval, Body, CallKind, Invocation
from gptmagic.tools.http import StatusError, fetch
from gptmagic.tools.openapi.node import Files, Node, parse
from gptmagic.tools.openapi.operation import (
    Operation,
    find_operations,
    read_operation,
    result_schema,
)
from gptmagic.tools.openapi.request import build_request
from gptmagic.tools.openapi.security import Access

_OPENS_LIKE_AN_API = re.compile(r"""^(\{\s*)?["']?(openapi|swagger)["']?\s*:\s*["']?[23]""", re.M)
_ROOM_FOR_A_SCHEMA = 40_000
_ROOM_FOR_A_RESULT = 4_000


class OperationCall(Body):
    kind = CallKind.SERVICE

    def __init__(self, operation: Operation, node: Node) -> None:
        self._operation = operation
        self._node = node
        self.is_read_only = operation.method in {"GET", "HEAD"}

    def uses(self, call: Invocation) -> dict[str, str]:
        operation = self._operation
        request = [operation.method, operation.path, operation.parameters, operation.encodings]
        return {
            "its server": digest_of(public_url(operation.server)),
            "its operation": digest_of([*request, operation.media_type, operation.accept]),
        }

    @property
    def result_schema(self) -> Json:
        try:
            return result_schema(self._node, _ROOM_FOR_A_RESULT)
        except LoadError:  # a broken $ref among the responses hinders no call
            return {}

    def approval(self, call: Invocation) -> Approval:
        request = build_request(self._operation, call.arguments)
        access = Access(call, request.url, self._operation.security)
        return Approval(f"Send this request{access.describe()}", str(request))

    async def run(self, call: Invocation) -> str:
        request = build_request(self._operation, call.arguments)
        access = Access(call, request.url, self._operation.security)
        keys = await access.keys()
        keys = replace(keys, cookies=request.cookies | keys.cookies)
        try:
            answer = await fetch(
                call, request.method, request.url, request.headers, request.content, keys
            )
        except StatusError as error:
            if advice := await access.refused(error.status):
                raise ToolError(f"{error}\n{advice}") from None
            raise
        if not answer and call.goes_to_model:
            return "The request succeeded, with an empty response."
        return answer


def api_tools(source: Source, text: str, options: Options) -> list[Tool] | None:
    """A tool that shares all operations, then one for each. `None` for any other text."""
    try:
        root = Files(source, parse(text), options).root
    except ValueError as error:
        if source.suffix in {".json", ".yaml", ".yml"} and _OPENS_LIKE_AN_API.search(text):
            raise LoadError(f"{source.label} is not valid JSON or YAML: {error}.") from None
        return None
    if not re.match(r"[23](\.|$)", root.text("openapi") or root.text("swagger")):
        return None
    if not {"info", "paths"} & set(root.names()):
        return None
    try:
        operations = _operation_tools(root, options)
    except ValueError as error:
        raise LoadError(f"{source.label} has a URL that is not valid: {error}.") from None
    whole = Tool(ToolDef(description=root["info"].text("title")), source)
    whole.links["export"] = [Link.to(tool) for tool in operations]
    return [whole, *operations]


def _operation_tools(root: Node, options: Options) -> list[Tool]:
    if not (places := list(find_operations(root))):
        raise LoadError(f"{root.source.label} describes no operation under 'paths'.")
    room = min(_ROOM_FOR_A_SCHEMA, options.max_source_size // len(places))
    tools: dict[str, Tool] = {}
    for path, method in places:
        operation = read_operation(root, path, method, room)
        name = operation.name.replace("/", "_")  # a model would get only the part after the slash
        if name.lower() in tools:
            name += str(len(tools) + 1)
        definition = ToolDef(name=name, description=operation.description, args=operation.schema)
        body = OperationCall(operation, root["paths"][path][method])
        tools[name.lower()] = Tool(definition, root.source, body)
    return list(tools.values())
