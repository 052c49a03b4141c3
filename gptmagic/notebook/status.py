"""`%gptmagic`: which model is in use, and what else a cell has to work with."""

from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gptmagic.errors import OptionError
from gptmagic.language.sources import public_url
from gptmagic.models import local
from gptmagic.models.replay import cache_folder
from gptmagic.notebook.chat import CellSettings
from gptmagic.notebook.flags import COMMANDS
from gptmagic.notebook.login import CREDENTIAL_NAME, Login
from gptmagic.tools.builtins import BUILTINS
from gptmagic.tools.credentials import CredentialStore
from gptmagic.tools.functions import named_functions
from gptmagic.tools.functions.declaration import declaration_of
from gptmagic.version import VERSION
from gptmagic.wording import one_line, suggestion, visible

if TYPE_CHECKING:
    from gptmagic.notebook.session import Session


def run_command(session: "Session", flags: Namespace) -> None:
    match flags.words:
        case []:
            _show_status(session)
        case ["models"]:
            models = session.launcher.models(session.config.defaults)
            print(*map(one_line, session.launcher.wait_for(models.list_models())), sep="\n")
        case ["tools"]:
            _show_tools(session)
        case ["login"]:
            login = Login()
            session.start(login, {"prompt": True, "quiet": True}, CellSettings())
            session.api_key = login.api_key
        case ["credentials"]:
            print(visible("\n".join(_credentials(session))) or "There are no credentials.")
        case ["credentials", "forget", *names]:
            _forget(session, names)
        case [word, *_]:
            raise OptionError(
                f"%gptmagic takes models, tools, login, credentials or credentials forget [NAME], "
                f"not {' '.join(flags.words)!r}.{suggestion(word, set(COMMANDS) - {word})}"
            )


def available_tools(session: "Session") -> Iterator[tuple[str, str, str]]:
    """The group, name and description of all that a program can name, as names are resolved."""
    for tool in session.definitions.tools:
        yield "Defined in earlier cells", tool.name, tool.description
    for name, builtin in BUILTINS.items():
        yield "Built in", name, builtin.definition.description
    shell = session.shell
    for name, function in named_functions(shell.user_ns):
        if name not in shell.user_ns_hidden:
            about = declaration_of(function).description or str(function.__doc__ or "")
            yield "In the notebook", name, about.strip().partition("\n")[0]


def _show_status(session: "Session") -> None:
    launcher = session.launcher
    options = launcher.options(session.config.defaults)
    route = launcher.wait_for(launcher.models(session.config.defaults).route())
    if route.is_local:
        place = "embedded" if local.is_installed() else "embedded, but the local extra is missing"
    else:
        place = f"at {public_url(route.base_url)}, {'with' if route.api_key else 'without'} a key"
    cache = "replay only, from " if options.replay else "" if options.cache else "off; it is "
    print(f"gptmagic {VERSION}")
    print(f"Model:   {one_line(route.label)} ({place})")
    print(f"Because: {route.reason}")
    print(f"Cache:   {cache}{options.cache_dir or cache_folder(options)}")


def _show_tools(session: "Session") -> None:
    heading = None
    for group, name, description in available_tools(session):
        if group != heading:
            print(heading := group)
        print(f"  {name:20} {one_line(description)}".rstrip())


def _credentials(session: "Session") -> list[str]:
    stored = session.launcher.services.get(CredentialStore).names()
    return [CREDENTIAL_NAME, *stored] if session.api_key else stored


def _forget(session: "Session", names: list[str]) -> None:
    known = _credentials(session)
    for name in names:
        if name not in known:
            raise OptionError(f"There is no credential {name!r}.{suggestion(name, known)}")
    for name in names or known:
        if name == CREDENTIAL_NAME:
            session.api_key = None
        session.launcher.services.get(CredentialStore).forget(name)
        print(visible(f"Forgot {name}."))
