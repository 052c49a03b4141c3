"""`%gptmagic login`: takes an API key from a form or from Colab's secrets, so no cell holds it."""

import re
import sys
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from gptmagic.engine.program import ask_user
from gptmagic.engine.run_context import RunContext
from gptmagic.engine.state import Outcome
from gptmagic.errors import OptionError
from gptmagic.language.sources import public_url
from gptmagic.models import local
from gptmagic.models.routing import (
    LOGIN,
    Route,
    checked_key,
    choose_route,
    route_to,
    split_provider,
)
from gptmagic.notebook.cell_run import CellSettings
from gptmagic.options import Logins, Options
from gptmagic.sdk.task import Task
from gptmagic.tools.base import PromptField

if TYPE_CHECKING:
    from gptmagic.notebook.session import NotebookSession

_LOOKS_LIKE_A_KEY = re.compile(r"sk-[\w-]+|[\w-]{20,}")
_KEY_AS_MODEL = re.compile(r"[A-Za-z0-9]{16}|\bkey\b")
_WORD = r"(?!-|#|sk-|\w+=)[^\s,]+"
_WANTED = re.compile(rf"(({_WORD} )?from )?{_WORD}|")
# The settings that outrank a login, from the strongest down.
_RIVAL_SETTINGS = ("default_model", "default_model_provider", "base_url")


@dataclass(repr=False)
class _KeyForm(Task):
    """Asks for the key of `route`. Without a `place`, that is the default endpoint."""

    route: Route
    place: str
    key: str = ""
    default_model: str = ""  # the setting that chooses the same model without a login

    async def run(self, run_context: RunContext) -> Outcome:
        provider = self.route.provider
        is_optional = not provider.is_hosted if provider else bool(self.place)
        message = f"Enter your API key. It will go to {self.route.destination}"
        message += " alone." if self.place else ", or to the base URL if you set another."
        if is_optional:
            message += " Leave it empty if the server needs none."
        field = PromptField("key", "API key", sensitive=True)
        instead = f"Remove {LOGIN}, and set {self.route.key_variable} instead."
        if self.default_model:
            instead += f" Write %config GPTMagic.default_model = {self.default_model!r} there."
        values = await ask_user(run_context, message, [field], {"unattended": instead})
        self.key = checked_key(values.get("key", ""), "the form")
        if self.key:
            return Outcome("The key is in this kernel's memory until the kernel ends.")
        if is_optional:
            return Outcome("No key was entered.")
        raise OptionError(f"No key was entered. Run {LOGIN} again.")


def log_in(session: "NotebookSession", wanted: str) -> None:
    """Take the key of `[MODEL from] PROVIDER_OR_URL`, and make that the kernel's default."""
    model, place = split_provider(wanted)
    has_key = _LOOKS_LIKE_A_KEY.fullmatch(place or wanted) or (
        place and _KEY_AS_MODEL.search(model)
    )
    if has_key or not _WANTED.fullmatch(wanted):
        raise OptionError(  # which must not repeat the text
            f"{LOGIN} takes only [MODEL from] PROVIDER_OR_URL, and asks for the key in a form. "
            "A key in a cell is saved with the notebook, so remove any key, flag or comment."
        )
    options = session.options({})
    if not place:
        model, place = "", wanted or _current_place(options)
    target = route_to(place, options)
    if not target.base_url:
        raise OptionError(f"{place} has no address of its own. {target.missing}")
    form = _KeyForm(target, place, _colab_secret(target))
    if model or (place and not _leads_to(target, options)):
        form.default_model = f"{model or _portable_model(target, options)} from {place}".strip()
    if not form.key:
        session.run_cell(form, {"prompt": True, "quiet": True}, CellSettings())
    url = target.base_url.rstrip("/")
    keys = {other: key for other, key in options.logins.keys.items() if other != url}
    keys[url if place else ""] = form.key
    session.logins = Logins(keys, options.logins.default)
    if model or not _leads_to(target, session.options({})):
        model = model or _portable_model(target, options)
        session.logins = Logins(keys, f"{model} from {place}".strip())
        for name in _RIVAL_SETTINGS:
            is_overruled = not _leads_to(target, session.options({}), model)
            if is_overruled and getattr(session.config, name):
                setattr(session.config, name, None)
                print(f"This replaces %config GPTMagic.{name}.")
    model = choose_route("", session.options({})).model
    used = f"{model} from {target.destination}" if model else target.destination
    print(f"Cells now use {used}.\nTo try it, run %gptmagic doctor")


def login_names(logins: Logins) -> dict[str, str]:
    """The URL of each login, by its name among the credentials."""
    return {f"api-key:{public_url(url)}" if url else "api-key": url for url in logins.keys}


def log_out(session: "NotebookSession", url: str) -> None:
    """Forget the key of `url`, and that it was the default."""
    logins, default = session.logins, session.logins.default
    place = split_provider(default)[1]
    if place and route_to(place, session.options({})).base_url.rstrip("/") == url:
        default = ""
    session.logins = Logins({k: key for k, key in logins.keys.items() if k != url}, default)


def _colab_secret(route: Route) -> str:
    """On Colab, the secret that is named as the route's key variable is. Otherwise empty."""
    if "google.colab" not in sys.modules:
        return ""
    userdata, errors = map(import_module, ["google.colab.userdata", "google.colab.errors"])
    names = route.provider.key_variables if route.provider else [route.key_variable]
    for name in names:
        try:
            key = checked_key(userdata.get(name), f"Colab's secret {name}")
        except userdata.SecretNotFoundError:
            continue
        except errors.Error as error:  # the notebook has no access, or the page does not answer
            print(f"Colab gave no key. {error}")
            return ""
        if key:
            print(f"The key is Colab's secret {name}. It will go to {route.destination}")
            return key
    print(f"To skip this question next time, add {names[0]} to Colab's secrets (the key icon).")
    return ""


def _current_place(options: Options) -> str:
    route = choose_route("", options)
    if route.is_local:
        return "" if route.is_fallback else options.base_url or "openai"
    if route.is_default:
        return ""
    return route.provider.name if route.provider else route.base_url


def _leads_to(target: Route, options: Options, model: str = "") -> bool:
    try:
        route = choose_route("", options)
    except OptionError:
        return False
    return route.base_url.rstrip("/") == target.base_url.rstrip("/") and model in {"", route.model}


def _portable_model(target: Route, options: Options) -> str:
    """The model that is already named, if `target` has no default and no other server has it."""
    model, place = split_provider(options.default_model or "")
    is_taken = place or options.base_url or options.default_model_provider or local.is_local(model)
    return "" if is_taken or (target.provider and target.provider.default_model) else model
