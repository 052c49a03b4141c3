"""`%gptmagic`: which model is in use, and what else a cell has to work with."""

import asyncio
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from gptmagic.errors import GPTScriptError, OptionError, UnansweredError
from gptmagic.language.sources import public_url
from gptmagic.models import local, prices
from gptmagic.models.gateway import Gateway
from gptmagic.models.providers import PROVIDERS
from gptmagic.models.replay import cache_folder, clear_cache, describe_cache
from gptmagic.models.routing import LOGIN, Route, choose_route, route_to
from gptmagic.notebook.flags import COMMAND_FORMS, COMMANDS
from gptmagic.notebook.login import log_in, log_out, login_names
from gptmagic.options import Options
from gptmagic.tools.builtins import BUILTINS
from gptmagic.tools.credentials import CredentialStore
from gptmagic.tools.functions import named_functions
from gptmagic.tools.functions.declaration import declaration_of
from gptmagic.version import VERSION
from gptmagic.wording import count, dollars, one_line, suggestion, visible

if TYPE_CHECKING:
    from gptmagic.notebook.session import NotebookSession

_LISTING_SECONDS = 3


def run_command(session: "NotebookSession", flags: Namespace) -> None:
    match flags.words:
        case []:
            _show_status(session)
        case ["models"]:
            models = session.models({})
            print(*map(one_line, session.wait_for(models.list_models())), sep="\n")
        case ["tools"]:
            _show_tools(session)
        case ["login", *words]:
            log_in(session, " ".join(words))
        case ["doctor", *words]:
            from gptmagic.notebook.doctor import examine  # pydantic is slow to import

            settings = {"default_model": " ".join(words)} if words else {}
            print(*_describe_model(session, settings), sep="\n")
            examine(session, settings)
        case ["cache"]:
            print(describe_cache(session.options({})))
        case ["cache", "clear"]:
            print(clear_cache(session.options({})))
        case ["credentials"]:
            print(visible("\n".join(_credentials(session))) or "There are no credentials.")
        case ["credentials", "forget", *names]:
            _forget(session, names)
        case [word, *rest]:
            shown = word + " ..." * bool(rest)  # the rest may be a key
            raise OptionError(
                f"%gptmagic takes {COMMAND_FORMS}, not {shown!r}."
                f"{suggestion(word, set(COMMANDS) - {word})}"
            )


def available_tools(session: "NotebookSession") -> Iterator[tuple[str, str, str]]:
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


def _show_status(session: "NotebookSession") -> None:
    """Print the settings. A fault is printed too, since users run this to find one."""
    print(f"gptmagic {VERSION}")
    try:
        for line in _describe_model(session, {}):
            print(line)
        options = session.options({})
        print(f"Keys:    {', '.join(_visible_keys(options)) or 'none'}")
        print(f"Cache:   {_describe_cache(options)}")
    except (GPTScriptError, OSError, RuntimeError) as error:  # the last two: a folder's name
        print(f"Problem: {visible(str(error))}")
    print(f"Spent:   {_describe_spending(prices.spending)}")


def _describe_model(session: "NotebookSession", settings: dict[str, Any]) -> list[str]:
    options = session.options(settings)
    route = Route("")
    try:
        route = choose_route("", options)
        route.require_set_up()
        if not (route.model or options.replay):
            route = session.wait_for(_with_listed_model(route, session.models(settings)))
        problems = []
    except GPTScriptError as error:
        problems = [f"Problem: {visible(str(error))}"]
    if not route.reason:
        return problems
    if route.is_local:
        place = "embedded" if local.is_installed() else "embedded, but the local extra is missing"
    else:
        key = f"with a key from {route.key_source}" if route.api_key else "without a key"
        place = f"{'' if route.provider else 'at '}{route.destination}, {key}"
    reason = route.reason if route.model else "no model is named, so the server is asked"
    model = one_line(route.label) or "unknown"
    return [f"Model:   {model} ({place})", f"Because: {reason}", *problems]


async def _with_listed_model(route: Route, models: Gateway) -> Route:
    try:
        return await asyncio.wait_for(models.route(), _LISTING_SECONDS)
    except TimeoutError:
        raise UnansweredError(
            f"{route.destination} did not list its models within {_LISTING_SECONDS} s. See that "
            "the server is running at that address. A cell or %gptmagic models waits longer."
        ) from None
    finally:
        models.drop_listings()


def _visible_keys(options: Options) -> Iterator[str]:
    """Each provider or URL that has a key, and where that key is."""
    logged_in = [url for url, key in options.logins.keys.items() if key]
    for name in PROVIDERS:
        with suppress(OptionError):  # a fault in its settings shows when it is used
            if (route := route_to(name, options)).api_key:
                yield f"{name} ({route.key_source})"
                logged_in = [url for url in logged_in if url != route.base_url.rstrip("/")]
    yield from (f"{public_url(url)} ({LOGIN})" for url in logged_in if url)


def _describe_cache(options: Options) -> str:
    state = "replay only, from " if options.replay else "" if options.cache else "off; it is "
    return f"{state}{options.cache_dir or cache_folder(options)}"


def _describe_spending(spending: prices.Spending) -> str:
    requests, unpriced = count(spending.requests, "request"), sorted(spending.unpriced)
    if not unpriced:
        return f"{dollars(spending.dollars)} on {requests}"
    amount = f"at least {dollars(spending.dollars)}" if spending.dollars else "an unknown sum"
    return f"{amount} on {requests}; there is no price for {one_line(', '.join(unpriced))}"


def _show_tools(session: "NotebookSession") -> None:
    heading = None
    for group, name, description in available_tools(session):
        if group != heading:
            print(heading := group)
        print(f"  {name:20} {one_line(description)}".rstrip())


def _credentials(session: "NotebookSession") -> list[str]:
    stored = session.services.get(CredentialStore).names()
    return [*login_names(session.logins), *stored]


def _forget(session: "NotebookSession", names: list[str]) -> None:
    known, logins = _credentials(session), login_names(session.logins)
    for name in names:
        if name not in known:
            raise OptionError(f"There is no credential {name!r}.{suggestion(name, known)}")
    for name in names or known:
        if name in logins:
            log_out(session, logins[name])
        session.services.get(CredentialStore).forget(name)
        print(visible(f"Forgot {name}."))
