"""Every option, declared once for the cell, `%config`, the command line and the SDK."""

import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from os import PathLike, fspath
from typing import Any, Literal, Self

from gptmagic.errors import OptionError
from gptmagic.wording import suggestion

Location = str | PathLike[str]
Environment = Mapping[str, str] | Iterable[str]

QUESTION_OPTIONS = frozenset({"confirm", "prompt", "step", "break_at"})
_OF_AN_ENDPOINT = {"api_key", "default_model", "default_model_provider", "logins", "request", "env"}
_MAY_BE_ZERO = {"shots", "temperature"}
_OF_ONE_RUN = {
    *("input", "chat_state", "sub_tool", "vars", "attach"),
    *("examples", "shots", "votes", "temperature"),
    *("quiet", "resume", "save_state", "given"),
}


@dataclass(frozen=True)
class Spec:
    """How an option is spelled outside Python. A switch's flag reverses its default."""

    kind: type
    help: str
    flags: tuple[str, ...]
    variable: str | None
    metavar: str | None


def _option(
    default: object,
    kind: type,
    help: str,
    *flags: str,
    variable: str | None = None,
    metavar: str | None = None,
) -> Any:
    return field(default=default, metadata={"spec": Spec(kind, help, flags, variable, metavar)})


@dataclass(frozen=True, repr=False)
class Logins:
    """The keys and default model from `%gptmagic login`. Commands do not inherit them."""

    keys: Mapping[str, str] = field(default_factory=dict)  # by URL; "" is the default endpoint
    default: str = ""  # as `[MODEL] from PROVIDER_OR_URL`


@dataclass(frozen=True, repr=False)
class Given:
    """What a run's options came from: its session's `defaults` at the time, and its `own`."""

    defaults: Mapping[str, Any] = field(default_factory=dict)
    own: Mapping[str, Any] = field(default_factory=dict)

    def updated(self, changes: Mapping[str, Any]) -> Self:
        return replace(self, own=combine(self.own, changes))


@dataclass(frozen=True, kw_only=True, repr=False)  # a repr would show the key and the environment
class Options:
    """The settings of one run."""

    input: str | Mapping[str, object] = ""
    chat_state: str | Mapping[str, object] | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    confirm: bool | Literal["risky"] = False
    prompt: bool = False
    logins: Logins = field(default_factory=Logins)
    resume: object = None  # a file that `save_state` wrote, or a `Run`
    save_state: Location | None = None
    vars: Mapping[str, object] = field(default_factory=dict)  # what `sys.python` starts with
    attach: Sequence[Any] = ()  # images and PDFs, which a `Session` turns into `data:` URLs
    examples: Any = None  # a frame, a list or a file, which a `Session` turns into `ExampleRows`
    leave_one_out: bool = False  # an example with the very same input is passed over
    sample: int = 0  # equal runs with different numbers do not share their stored replies
    given_variables: frozenset[str] = frozenset()  # no option: the names that `env` has added
    given: Given = field(default_factory=Given)  # no option: a fork or a next turn starts from it

    # fmt: off
    default_model: str | None = _option(
        None, str, "The model to use when a tool does not name a model.",
        "--default-model", "--model", variable="GPTSCRIPT_DEFAULT_MODEL", metavar="NAME")
    default_model_provider: str | None = _option(
        None, str, "The provider's name or URL to use when a model has no provider.",
        "--default-model-provider", variable="GPTSCRIPT_DEFAULT_MODEL_PROVIDER", metavar="PLACE")
    base_url: str | None = _option(
        None, str, "The URL of an OpenAI-compatible server.",
        "--openai-base-url", variable="OPENAI_BASE_URL", metavar="URL")
    api_key: str | None = _option(
        None, str, "The API key for the model's server.",
        "--openai-api-key", variable="OPENAI_API_KEY", metavar="KEY")
    reasoning: str | None = _option(
        None, str, "How hard the model thinks: none, minimal, low, medium, high, xhigh or max.",
        "--reasoning", metavar="LEVEL")
    temperature: float | None = _option(
        None, float, "Override the first prompt's temperature.",
        "--temperature", metavar="X")
    votes: int = _option(
        1, int, "Ask the first prompt N times, and keep the most common answer.", "--votes")
    shots: int = _option(
        5, int, "How many of the nearest examples each request gets.", "--shots")
    request: Mapping[str, Any] | None = _option(
        None, dict, "Add a field, such as stop or seed, to each request to a model.",
        "--request", metavar="KEY=JSON")
    prices: Mapping[str, Mapping[str, float]] | None = _option(
        None, dict, "Set a model's price, in US dollars per million input and output tokens.",
        "--price", metavar="MODEL=[IN,OUT]")
    cache: bool = _option(
        True, bool, "Replies are stored and reused by default. The flag turns this off.",
        "--disable-cache")
    cache_dir: Location | None = _option(
        None, str, "Store replies in this folder.",
        "--cache-dir", variable="GPTMAGIC_CACHE_DIR", metavar="FOLDER")
    recording: Location | None = _option(
        None, str, "Replay the replies in this folder. New replies go to the cache.",
        "--recording", metavar="FOLDER")
    replay: bool = _option(
        False, bool, "Answer from stored replies only, and never contact a model.",
        "--replay", variable="GPTMAGIC_REPLAY")
    name_files: bool = _option(
        False, bool, "Send each Context file's name too, so that the model can cite the file.",
        "--name-files")
    sub_tool: str | None = _option(
        None, str, "Start at this tool, not at the first tool.", "--sub-tool", metavar="NAME")
    workspace: Location | None = _option(
        None, str, "Keep the run's workspace in this folder, not in a temporary folder.",
        "--workspace", metavar="FOLDER")
    sandbox: bool = _option(
        False, bool, "Run sys.python and sys.exec in a sandbox, without asking for approval.",
        "--sandbox", variable="GPTMAGIC_SANDBOX")
    sandbox_read: Sequence[Location] = _option(
        (), list, "Use the sandbox, and let it read this file or folder.",
        "--sandbox-read", metavar="PATH")
    quiet: bool = _option(
        False, bool, "Show the answer and any notices, without the trace.", "--quiet", "-q")
    step: bool = _option(
        False, bool, "Pause before each request and each call.", "--step")
    break_at: Sequence[str] = _option(
        (), list, "Pause before each call of this tool.", "--break", metavar="TOOL")
    force_sequential: bool = _option(
        False, bool, "Run tool calls one at a time, not in parallel.", "--force-sequential")
    otel: bool = _option(
        False, bool, "Emit OpenTelemetry spans for the run, its requests and its calls.", "--otel")
    otel_content: bool = _option(
        False, bool, "Include messages, arguments and results in the spans.", "--otel-content")
    credential_override: Sequence[str] = _option(
        (), list, "Skip a credential tool and use these variables.",
        "--credential-override", metavar="NAME:VAR=VALUE,VAR2")

    timeout: float = _option(
        300.0, float, "Seconds that a model may stay silent.",
        "--timeout", variable="GPTMAGIC_TIMEOUT")
    service_timeout: float = _option(
        30.0, float,
        "Seconds that a server other than the model's may stay silent, or take to start.",
        "--service-timeout", variable="GPTMAGIC_SERVICE_TIMEOUT")
    command_timeout: float | None = _option(
        None, float, "Seconds that a command may run.",
        "--command-timeout", variable="GPTMAGIC_COMMAND_TIMEOUT")
    sandbox_timeout: float = _option(
        60.0, float, "Seconds that one piece of code or one command may run in the sandbox.",
        "--sandbox-timeout", variable="GPTMAGIC_SANDBOX_TIMEOUT")
    sandbox_memory: int = _option(
        4_000_000_000, int, "Bytes of memory for one process in the sandbox.",
        "--sandbox-memory", variable="GPTMAGIC_SANDBOX_MEMORY")
    max_rounds: int = _option(
        50, int, "Rounds of tool calls in one turn.",
        "--max-rounds", variable="GPTSCRIPT_MAX_CONSECUTIVE_TOOL_CALLS")
    max_retries: int = _option(
        3, int, "Times in one turn that Retry may make the model answer again.",
        "--max-retries", variable="GPTMAGIC_MAX_RETRIES")
    max_depth: int = _option(
        64, int, "Levels of calls nested inside other calls.",
        "--max-depth", variable="GPTMAGIC_MAX_DEPTH")
    max_requests: int = _option(
        1_000, int, "Model requests in one run.",
        "--max-requests", variable="GPTMAGIC_MAX_REQUESTS")
    token_budget: int | None = _option(
        None, int, "Tokens that one run may spend.",
        "--token-budget", variable="GPTMAGIC_TOKEN_BUDGET")
    cost_budget: float | None = _option(
        None, float, "US dollars that one run may spend.",
        "--cost-budget", variable="GPTMAGIC_COST_BUDGET", metavar="DOLLARS")
    max_parallel_requests: int = _option(
        64, int, "Model requests that may run at once. Further requests wait.",
        "--max-parallel-requests", variable="GPTMAGIC_MAX_PARALLEL_REQUESTS")
    max_parallel_commands: int = _option(
        16, int, "Commands that may run at once. Further commands wait.",
        "--max-parallel-commands", variable="GPTMAGIC_MAX_PARALLEL_COMMANDS")
    max_tool_output: int = _option(
        200_000, int, "Bytes of a tool's output that the model gets. The middle is cut out.",
        "--max-tool-output", variable="GPTMAGIC_MAX_TOOL_OUTPUT")
    max_result: int = _option(
        20_000_000, int, "Bytes of a result that cannot be shortened, such as a filter's.",
        "--max-result", variable="GPTMAGIC_MAX_RESULT")
    max_attachment: int = _option(
        20_000_000, int, "Bytes of one image or PDF for a model.",
        "--max-attachment", variable="GPTMAGIC_MAX_ATTACHMENT")
    max_reply: int = _option(
        100_000_000, int, "Bytes of the stream that carries one reply.",
        "--max-reply", variable="GPTMAGIC_MAX_REPLY")
    max_read: int = _option(
        1_000_000_000, int, "Bytes read from one command, file, response or download.",
        "--max-read", variable="GPTMAGIC_MAX_READ")
    max_source_size: int = _option(
        20_000_000, int, "Bytes of one script, text or API description.",
        "--max-source-size", variable="GPTMAGIC_MAX_SOURCE_SIZE")
    max_cache_size: int = _option(
        500_000_000, int, "Bytes in the general cache. A full cache drops its oldest replies.",
        "--max-cache-size", variable="GPTMAGIC_MAX_CACHE_SIZE")
    max_sources: int = _option(
        1_000, int, "Files and URLs that one program loads.",
        "--max-sources", variable="GPTMAGIC_MAX_SOURCES")
    # fmt: on

    @classmethod
    def resolve(
        cls, given: Mapping[str, Any], environment: Mapping[str, str], layers: Given | None = None
    ) -> Self:
        """Take each option from `given`, else from its variable, else its default.

        A given `env` is added to `environment`. `layers` are what `given` was merged from.
        """
        given = checked_options(given)
        added = variables(given.get("env") or {})
        env = {**environment, **added}
        values = {name: value for name, value in given.items() if value is not None}
        _check_vars(values.get("vars", {}))
        for name, spec in SPECS.items():
            if name in values:
                values[name] = _convert(values[name], spec, name)
            elif spec.variable and env.get(spec.variable):
                values[name] = _convert(env[spec.variable], spec, spec.variable)
        values |= {"env": env, "given_variables": frozenset(added)}
        return cls(**values, given=layers or Given(own=given))

    def changed(self, **values: Any) -> Self:
        """With these values, which need no conversion, as if the run had been given them."""
        return replace(self, **values, given=self.given.updated(values))

    def within(self, parent: Self, own: Mapping[str, Any], *, takes_questions: bool) -> Self:
        """The options of a sub-call: the `parent`'s options, overridden by the call's `own`."""
        kept = own.keys() - {"env", "logins"}
        kept |= {name for name, spec in SPECS.items() if spec.variable in own["env"]}
        if "base_url" in kept and self.base_url != parent.base_url:
            kept |= _OF_AN_ENDPOINT  # or the parent's key would go to another server
        if not takes_questions:
            kept |= QUESTION_OPTIONS
        changes = {name: getattr(self, name) for name in kept | _OF_ONE_RUN}
        changes["given_variables"] = parent.given_variables | self.given_variables
        return replace(parent, **{"env": {**parent.env, **own["env"]}, **changes})

    def limit(self, name: str) -> str:
        """The sentence that ends a message about the limit `name`."""
        spec = SPECS[name]
        return (
            f"The limit is {getattr(self, name):,}; raise it with the option {name} "
            f"({spec.flags[0]}) or {spec.variable}."
        )


SPECS: dict[str, Spec] = {f.name: f.metadata["spec"] for f in fields(Options) if f.metadata}
_NAMES = frozenset(f.name for f in fields(Options)) - {"given", "given_variables"}


def checked_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `given` with each option under its own name. Unknown names are refused."""
    options = dict(given)
    if (model := options.pop("model", None)) is not None:
        if options.get("default_model") not in (None, model):
            raise OptionError("model and default_model are the same option. Give one of them.")
        options["default_model"] = model
    for name in ("disable_cache", "disableCache"):  # as GPTScript's SDKs have it
        if (is_disabled := options.pop(name, None)) is not None:
            options["cache"] = not is_disabled
    if isinstance(paths := options.get("sandbox"), list | tuple | set | PathLike):
        listed = [paths] if isinstance(paths, PathLike) else list(paths)
        options |= {"sandbox": True, "sandbox_read": listed}
    elif options.get("sandbox_read") and paths is None:
        options["sandbox"] = True
    for name in options:
        if name not in _NAMES:
            flag = f"--{name.replace('_', '-')}"
            meant = next((known for known, spec in SPECS.items() if flag in spec.flags), name)
            raise OptionError(f"There is no option {name!r}.{suggestion(meant, _NAMES)}")
    return options


def combine(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later options override earlier ones, but add to their `env`. `None` sets nothing."""
    options: dict[str, Any] = {}
    env: dict[str, str] = {}
    for layer in map(checked_options, layers):
        options |= {name: value for name, value in layer.items() if value is not None}
        env |= variables(layer.get("env") or {})
    return {**options, "env": env}


def approvals(*, yes: bool = False, confirm: bool = False) -> bool | Literal["risky"]:
    """Which calls ask first, as the option `confirm`: none, all, or by default the risky ones."""
    if yes or is_on(os.environ.get("GPTMAGIC_YES", "")):
        return False
    return confirm or "risky"


def variables(given: Environment) -> dict[str, str]:
    """A mapping as it is, or one made from `NAME=VALUE` texts."""
    if isinstance(given, Mapping):
        return {name: str(value) for name, value in given.items()}
    pairs = [item.partition("=") for item in ([given] if isinstance(given, str) else given)]
    for name, equals, _ in pairs:
        if not (name and equals):
            raise OptionError(f"Expected NAME=VALUE, but got {name!r}.")
    return {name: value for name, _, value in pairs}


def is_on(text: str) -> bool:
    """Whether an environment variable's value switches something on."""
    return text.strip().lower() not in {"", "0", "false", "no", "off"}


def _check_vars(given: object) -> None:
    if not (isinstance(given, Mapping) and all(str(name).isidentifier() for name in given)):
        raise OptionError('vars is a dict from Python names to values, as in vars={"df": df}.')


def _json_fields(given: Environment, option: str) -> dict[str, Any]:
    """A mapping that JSON can hold, or one made from `KEY=JSON` texts."""
    try:
        if not isinstance(given, Mapping):
            pairs = (item.split("=", 1) for item in ([given] if isinstance(given, str) else given))
            given = {key.strip(): json.loads(text) for key, text in pairs}
        return dict(json.loads(json.dumps(dict(given), allow_nan=False)))
    except (TypeError, ValueError, AttributeError, RecursionError):
        raise OptionError(
            f"{option} takes fields whose values are JSON, where text is in double quotes. Write "
            f"""--{option} seed=7 --{option} 'stop=["END"]', or {option}={{"seed": 7}}."""
        ) from None


def _prices(given: Environment) -> dict[str, dict[str, float]]:
    """Each model's prices by kind of token, from a dict or from a list in the kinds' order."""
    kinds = ("input", "output", "cache_read", "cache_write")
    with suppress(OptionError, TypeError, ValueError):
        prices = {
            model: p if isinstance(p, dict) else dict(zip(kinds[: len(p)], p, strict=True))
            for model, p in _json_fields(given, "prices").items()
        }
        required, known = set(kinds[:2]), set(kinds)
        if all(required <= p.keys() <= known and min(p.values()) >= 0 for p in prices.values()):
            return prices
    raise OptionError(
        "A price is the US dollars per million input and output tokens. Write --price "
        'MODEL=[0.5,1.5], or prices={"MODEL": (0.5, 1.5)}, or a dict of input, output and, '
        "if they differ, cache_read and cache_write."
    )


def _convert(value: Any, spec: Spec, name: str) -> object:
    if spec.kind is bool:
        return is_on(value) if isinstance(value, str) else bool(value)
    if spec.kind is list:
        return (value,) if isinstance(value, str) else tuple(value)
    if spec.kind is dict:
        return _prices(value) if name == "prices" else _json_fields(value, name)
    if spec.kind is str:
        if not isinstance(value, str | PathLike):
            raise OptionError(f"{name} must be text, not {type(value).__name__}.")
        return value.strip() if isinstance(value, str) else fspath(value)
    try:
        number = spec.kind(value)
        is_cut = name in {"shots", "votes"} and number != float(value)
        if not is_cut and (0 <= number < math.inf if name in _MAY_BE_ZERO else number > 0):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise OptionError(
        f"{name} must be {'0 or ' * (name in _MAY_BE_ZERO)}a positive number, not {value!r}."
    )
