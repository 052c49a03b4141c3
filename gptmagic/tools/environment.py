"""The environment variables through which a command gets its input."""

import base64
import gzip
import json
import re
from collections.abc import Callable

from gptmagic.errors import ToolError
from gptmagic.language.reference import compact_json
from gptmagic.models.messages import Channel
from gptmagic.runtime.masking import is_secret_name
from gptmagic.runtime.shell import VARIABLE, variable_name
from gptmagic.tools.base import Invocation

# Linux refuses a longer variable, name included.
_LONGEST_VARIABLE = 128 * 1024 - 1
# macOS refuses more than 1 MiB of variables in all, and Linux usually more than 2.
_ROOM_FOR_ARGUMENTS = 512 * 1024
_PACKED = "The context is large, and so is packed. `gptscript getenv GPTSCRIPT_CONTEXT` unpacks it."
# These decide which code runs, so a model's argument must never set them.
_HOOK = re.compile(
    r"PATH|SHELL|HOME|IFS|CDPATH|PS4|PROMPT_COMMAND|SHELLOPTS|BASHOPTS|ZDOTDIR"
    r"|PATHEXT|COMSPEC|SYSTEMROOT|PSMODULEPATH|USERPROFILE|(LOCAL)?APPDATA|PROGRAMFILES"
    r"|BASH_\w+|LD_\w+|DYLD_\w+|GCONV_PATH|GLIBC_TUNABLES|LOCPATH|OPENSSL_(CONF|ENGINES|MODULES)"
    r"|PYTHON[A-Z]+|PYTHON_(PRESITE|FROZEN_MODULES)|NODE_(OPTIONS|PATH)|PERL5\w+|PERLLIB"
    r"|RUBY(OPT|LIB)|LUA_(INIT|C?PATH)\w*|_?(JAVA|JDK)_\w*OPTIONS|CLASSPATH|R_(PROFILE|ENVIRON)\w*"
    r"|GIT_(SSH\w*|CONFIG\w*|EXEC_PATH|ASKPASS|EXTERNAL_DIFF|PAGER|EDITOR|PROXY_COMMAND)"
    r"|PHPRC|PHP_INI_SCAN_DIR|XDG_CONFIG_\w+|GPTSCRIPT_\w+"
)
# These are fair names for a parameter, but steer a program that did not ask for them.
_STEERING = re.compile(r"ENV|PAGER|EDITOR|VISUAL|BROWSER|TMPDIR|\w+_PROXY|(GIT|PIP|NPM|SSL)_\w+")


def tool_environment(call: Invocation) -> dict[str, str]:
    """The call's environment, with its folders added."""
    folder = call.tool.source.folder if call.tool.source else None
    env = dict(call.env)
    env["GPTSCRIPT_TOOL_DIR"] = str(folder or call.folder)
    env["GPTSCRIPT_WORKSPACE_DIR"] = str(call.workspace())
    env.pop("GPTSCRIPT_INPUT", None)
    return env


def without_inherited_secrets(call: Invocation) -> dict[str, str]:
    """The environment of a command that the model wrote, which could print any key to the model."""
    given = call.options.given_variables | call.credential_names

    def is_secret(name: str, value: str) -> bool:
        # Without its proxy a command would have no network, or would go round the proxy.
        has_password = "://" in value and call.secrets.found_in(value)
        return is_secret_name(name) or (has_password and not name.lower().endswith("_proxy"))

    return {n: value for n, value in call.env.items() if n in given or not is_secret(n, value)}


def credential_variables(call: Invocation) -> dict[str, str]:
    """What the call's own credentials, and those of its callers, add to the environment."""
    return {name: value for name, value in call.env.items() if call.options.env.get(name) != value}


def credentials_note(call: Invocation) -> str:
    """The words that end the approval of code which can read credentials."""
    names = ", ".join(credential_variables(call))
    return f", with the credentials in {names}" if names else ""


def command_environment(call: Invocation) -> dict[str, str]:
    """The tool's environment, with the call's arguments, input and context added."""
    env = tool_environment(call)
    room = _ROOM_FOR_ARGUMENTS
    for name, value in {**argument_variables(call), "GPTSCRIPT_INPUT": call.input}.items():
        if _fits(name, value) and _size(name, value) <= room:
            env[name] = value
            room -= _size(name, value)
        elif not call.tool.definition.stdin:
            raise ToolError(
                f"{name} is too large for an environment variable, or is not plain text. Add "
                f"'Stdin: true' to {call.tool.name}, and read the input from standard input."
            )
    context = "\n".join(call.context).strip()
    is_read = "GPTSCRIPT_CONTEXT" in call.tool.definition.instructions
    if not _fits("GPTSCRIPT_CONTEXT", context):
        context = _packed(context)
        if is_read:
            call.report(_PACKED, Channel.NOTICE)
    if _fits("GPTSCRIPT_CONTEXT", context):
        env["GPTSCRIPT_CONTEXT"] = context
    elif is_read:
        raise ToolError(
            "The context is too large for GPTSCRIPT_CONTEXT, even packed. "
            "Let the command read it from a file in the workspace."
        )
    return env


def argument_variables(call: Invocation) -> dict[str, str]:
    """Each argument in upper case and, if it is declared, in its declared spelling too."""
    declared = {_upper(name): name for name in call.tool.definition.parameters}
    supplied = {_upper(name) for name in call.given}
    variables = {}
    for name, value in call.arguments.items():
        upper = _upper(name)
        if upper in declared:
            spellings = [upper, declared[upper]]
        elif upper in supplied or not (upper in call.env or _STEERING.fullmatch(upper)):
            spellings = [upper]
        else:
            continue
        if isinstance(value, float):  # as it was written: 1.10 may be a version
            value = json.loads(call.input, parse_float=str)[name]
        text = value if isinstance(value, str) else compact_json(value)
        for spelling in spellings:
            if re.fullmatch(r"[\w .-]+", spelling) and not _is_hook(spelling):
                variables[spelling] = text
    return variables


def expand(text: str, look_up: Callable[[str], str]) -> str:
    """`text` with each `${NAME}` and `$NAME` replaced, once."""
    return VARIABLE.sub(lambda match: look_up(match[1] or match[2]), text)


def _is_hook(name: str) -> bool:
    return bool(_HOOK.fullmatch(variable_name(name)))


def _packed(text: str) -> str:
    """`text` in GPTScript's form for a large variable, which its SDKs know how to read."""
    data = gzip.compress(text.encode(errors="replace"), compresslevel=6, mtime=0)
    return compact_json({"_gz": base64.b64encode(data).decode()})


def _upper(name: str) -> str:
    return re.sub(r"[-.]", "_", name).upper()


def _fits(name: str, value: str) -> bool:
    return "\0" not in value and _size(name, value) <= _LONGEST_VARIABLE


def _size(name: str, value: str) -> int:
    return len(f"{name}={value}".encode(errors="replace"))
