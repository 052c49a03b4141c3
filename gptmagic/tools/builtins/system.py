"""Built-ins for the shell, the environment and the clock."""

from datetime import datetime

from gptmagic.errors import ToolError
from gptmagic.runtime.masking import is_secret_name
from gptmagic.runtime.shell import SYSTEM_SHELL
from gptmagic.tools.base import UNCONFINED, Approval, Invocation
from gptmagic.tools.builtins.builtin import Arguments, builtin
from gptmagic.tools.builtins.files import shown_path
from gptmagic.tools.command import run_command
from gptmagic.tools.environment import credentials_note, without_inherited_secrets
from gptmagic.tools.scripts import Scripts


def _execution(call: Invocation, arguments: Arguments) -> Approval:
    place = f" in {shown_path(call, arguments['directory'])}" if arguments["directory"] else ""
    action = f"Run this command{place}{credentials_note(call)}"
    return Approval(action, arguments["command"], SYSTEM_SHELL, caution=UNCONFINED)


def _look_up(call: Invocation, arguments: Arguments) -> Approval:
    return Approval("Give the model this environment variable", arguments["name"])


@builtin(
    "sys.exec",
    {"command": "The command line to run"},
    {"directory": "The folder to run it in; the current one by default"},
    guard=_execution,
    can_be_confined=True,
)
async def execute(call: Invocation, arguments: Arguments) -> str:
    """Run a shell command and return what it prints."""
    folder = (call.workspace() if call.is_confined else call.folder) / arguments["directory"]
    if not folder.is_dir():
        raise ToolError(f"There is no folder {arguments['directory']}.")
    if call.is_confined:
        policy = call.sandbox.policy(call.workspace())
        command = policy.shell_command(arguments["command"])
        return await run_command(
            command, call, env=policy.environment, folder=folder, merge_stderr=True
        )
    env = {**without_inherited_secrets(call), "GPTSCRIPT_WORKSPACE_DIR": str(call.workspace())}
    scripts = Scripts([folder], env)
    scripts.add_run_by(arguments["command"])
    call.depends_on(scripts.paths)
    return await run_command(arguments["command"], call, env=env, folder=folder, merge_stderr=True)


@builtin("sys.getenv", {"name": "The variable's name"}, guard=_look_up, read_only=True)
async def getenv(call: Invocation, arguments: Arguments) -> str:
    """Return the value of an environment variable."""
    name = arguments["name"]
    if name == "GPTSCRIPT_WORKSPACE_DIR":
        return str(call.workspace())
    value = call.env.get(name, "")
    if is_secret_name(name):  # however short it is
        call.secrets.add(value)
    return value or f"{name} is not set, or is empty."


@builtin("sys.time.now", read_only=True)
async def now(call: Invocation, arguments: Arguments) -> str:
    """Return the current date and time."""
    return datetime.now().astimezone().isoformat(timespec="seconds")
