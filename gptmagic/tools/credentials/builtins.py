"""The credential tools that are built in."""

from collections.abc import Awaitable, Callable, Mapping

from gptmagic.errors import ToolError
from gptmagic.language.document import ToolDef
from gptmagic.language.program import Tool
from gptmagic.models import local
from gptmagic.models.messages import Channel
from gptmagic.models.routing import choose_route
from gptmagic.tools.base import Body, CallKind, Invocation, PromptField
from gptmagic.tools.credentials.credential import Credential
from gptmagic.tools.credentials.store import filled


class BuiltinCredential(Body):
    """Gives its values to the engine alone, never as text that a tool or model could read."""

    kind = CallKind.CREDENTIAL

    def __init__(
        self,
        name: str,
        obtain: Callable[[Invocation], Awaitable[Credential]],
        parameters: Mapping[str, str],
    ) -> None:
        self.obtain = obtain
        properties = {k: {"type": "string", "description": v} for k, v in parameters.items()}
        self.definition = ToolDef(name=name, args={"type": "object", "properties": properties})

    async def run(self, call: Invocation) -> str:
        raise ToolError(f"{self.definition.name} is a credential. List it under 'Credential:'.")


async def _ask_for_one_value(call: Invocation) -> Credential:
    given = {name: str(value) for name, value in call.arguments.items() if value is not None}
    variable = given.get("env", "")
    if not variable or "=" in variable:
        raise ToolError("Name the variable that it sets, as in 'with GITHUB_TOKEN as env'.")
    sensitive = given.get("sensitive", "").lower() != "false"
    public = () if sensitive else (variable,)
    if value := call.env.get(variable):
        return Credential({variable: value}, public, ephemeral=True)
    field = PromptField(given.get("field") or variable, sensitive=sensitive)
    values = await call.ask(given.get("message") or f"Enter {variable}.", [field])
    return Credential({variable: filled([field], values)[field.name]}, public)


async def _default_endpoint(call: Invocation) -> Credential:
    route = choose_route("", call.options)
    url, key = route.compatible_url, route.api_key
    if route.is_local:
        address = await local.serve(route.model, lambda text: call.report(text, Channel.STATUS))
        url, key = address.base_url, address.api_key
    values = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": key}
    # The run masks its keys already, but for stand-ins such as "ollama".
    public = ["OPENAI_BASE_URL"] if route.is_local else list(values)
    return Credential(values, public, ephemeral=True)


GENERIC = BuiltinCredential(
    "github.com/gptscript-ai/credential",
    _ask_for_one_value,
    {
        "env": "The variable to set",
        "message": "What the form says",
        "field": "The name of the form's field",
        "sensitive": "false if the value is no secret",
    },
)
MODEL_PROVIDER = BuiltinCredential("sys.model.provider.credential", _default_endpoint, {})


def find_credential_tool(name: str) -> Tool | None:
    for body in (GENERIC, MODEL_PROVIDER):
        if name.partition("@")[0].rstrip("/?").lower() == body.definition.name:
            return Tool(body.definition, native=body)
    return None
