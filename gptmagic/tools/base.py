"""The interface between the engine and the many things that a tool's body can be."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, Protocol, TypeVar

from gptmagic.language.program import Link, Tool
from gptmagic.models.messages import Channel, Json, Message
from gptmagic.options import Options
from gptmagic.runtime.inbox import Inbox
from gptmagic.runtime.masking import VERBATIM, Secrets
from gptmagic.tools.namespace import Namespace
from gptmagic.tools.sandbox.sandbox import Sandbox
from gptmagic.tools.services import Services

T = TypeVar("T")

UNCONFINED = (
    "This is not a sandbox: the code can do whatever you can, to your variables and files. "
    "With --sandbox it is confined, and does not ask."
)


class CallKind(StrEnum):
    """What a call is: the kind of its body, or the part that it plays for its caller."""

    PROMPT = "prompt"
    COMMAND = "command"
    FUNCTION = "function"
    BUILTIN = "built-in"
    TEXT = "text"
    SERVICE = "service"
    IMPORT = "import"
    PLAN = "plan"
    CONTEXT = "context"
    FILTER = "filter"
    CREDENTIAL = "credential"
    INVALID = "invalid"  # a call that the model asked for but that cannot be made


@dataclass(frozen=True)
class Approval:
    """What a call is about to do, exactly: an `action` and its `detail` in some `language`.

    `input` is what the code will be given, where `detail` does not show that.
    One that is not `risky` is the user's own code, which asks only under `confirm=True`.
    """

    action: str
    detail: str
    language: str = "text"
    input: str = ""
    risky: bool = True
    caution: str = field(default="", kw_only=True)


@dataclass(frozen=True)
class CodeApproval(Approval):
    """The approval of a call whose argument `code` is the `detail`, and is edited as text."""


@dataclass(frozen=True)
class Review(Approval):
    """The approval of a `plan`. `detail` is the program. `problem` says why an edit failed.

    `written_plan` and `written_code` are what the model wrote, if the user may go back to that.
    """

    plan: str = ""
    problem: str = ""
    is_editable: bool = True
    written_plan: str = field(default="", repr=False)
    written_code: str = field(default="", repr=False)


@dataclass(frozen=True)
class Pause(Approval):
    """A step that waits for the user. `detail` is its input. `problem` says why an edit failed."""

    is_request: bool = False
    problem: str = ""


@dataclass(frozen=True)
class Repeat(Approval):
    """A call of an earlier run that now follows a change. Denying it reuses its `result`."""

    result: str = ""


def provenance(tool: Tool) -> str:
    """The words that end an approval's action, if someone else wrote `tool`."""
    return f" from {tool.source.label}" if tool.source and tool.is_remote else ""


@dataclass(frozen=True)
class PromptField:
    """One field of a form: text, a password if `sensitive`, or a choice among `options`.

    A form is complete without its `optional` fields.
    """

    name: str = field(metadata=VERBATIM)
    description: str = ""
    sensitive: bool = False
    options: tuple[str, ...] = ()
    optional: bool = False


class JsonText(str):
    """A result that is the JSON of a value, as opposed to text that may merely look like it."""


class ChatFinished(Exception):
    """Ends the nearest chat, with `value` as its result."""

    def __init__(self, value: str) -> None:
        super().__init__(value)
        self.value = value


class Invocation(Protocol):
    """What a body knows of its call, and what it may ask of the engine."""

    id: str
    tool: Tool
    input: str
    env: Mapping[str, str]
    credential_names: frozenset[str]
    context: Sequence[str]
    history: list[Message]
    colleagues: list[Link]
    options: Options
    services: Services
    secrets: Secrets
    user_thread: Inbox
    folder: Path
    namespace: Namespace
    sandbox: Sandbox
    is_confined: bool

    @property
    def arguments(self) -> dict[str, Any]:
        """The fields of an input that is a JSON object."""

    @property
    def given(self) -> frozenset[str]:
        """Arguments that the engine itself supplied, such as a filter's `output`."""

    @property
    def part(self) -> CallKind | None:
        """The kind of this call, if it is a context, filter or credential of its `parent`."""

    @property
    def parent(self) -> "Invocation | None": ...

    @property
    def goes_to_model(self) -> bool:
        """Whether only a model reads the result, which may then be shortened."""

    @property
    def goes_to_plan(self) -> bool:
        """Whether a plan's program reads the result, which is then best as `JsonText`."""

    def workspace(self, *, create: bool = True) -> Path: ...

    def relocate(self, data: bytes) -> bytes:
        """`data`, in which the path of an earlier run's temporary workspace leads to this one."""

    def depends_on(self, files: Iterable[Path]) -> None:
        """Add files of code to the definition of this one call, before they are run."""

    def begin(self) -> None:
        """Note that the body starts to work, after which a kill leaves its effect in doubt."""

    async def on_user_thread(self, function: Callable[[], T], on_stuck: Callable[[], None]) -> T:
        """Begin the user's `function`, once the result of the one before it has been recorded."""

    def report(self, text: str, channel: Channel = Channel.OUTPUT) -> None:
        """Stream `text` to whoever watches."""

    def display(self, bundle: Mapping[str, str]) -> None:
        """Show a rich output, given by MIME type. Images are in base64."""

    def in_span(self) -> AbstractContextManager[object]:
        """Make the call's OpenTelemetry span the current one, if it has any."""

    async def approve(self, approval: Approval) -> str | None:
        """Ask the user if the run's options call for it. A denial raises `ToolError`.

        If the user edited the program of a `Review`, that is returned.
        """

    async def ask(
        self, message: str, fields: Sequence[PromptField], metadata: Mapping[str, str] | None = None
    ) -> dict[str, str]:
        """Show a form and return its values. Cancelling raises `ToolError`."""

    async def delegate(self, link: Link, input: str) -> str:
        """Call another tool and return its result."""


class Body(ABC):
    """One kind of tool body.

    One that `has_effects` is not run again by a run that can reuse its result. `source` is what
    defines it besides its tool's own text. One that `is_read_only` may run again with no question.
    """

    kind: CallKind
    has_effects = True
    is_read_only = False
    can_be_confined = False  # by the option `sandbox`, under which it asks for no approval
    waits_its_turn = (
        False  # and calls `begin` itself, so that a kill names no call that never began
    )
    source = ""

    @property
    def source_in_version_2(self) -> str:
        """What stands for `source` in a saved run of that version."""
        return self.source

    def uses(self, call: Invocation) -> dict[str, str]:
        """A digest of each helper, value and file that its result depends on, by a lasting name."""
        return {}

    @property
    def result_schema(self) -> Json:
        """The JSON schema of its result, as a plan gets it. A service may answer with any JSON."""
        return {} if self.kind is CallKind.SERVICE else {"type": "string"}

    def approval(self, call: Invocation) -> Approval | None:
        """What to show the user first, or `None` if there is never a need to ask."""
        return None

    @abstractmethod
    async def run(self, call: Invocation) -> str:
        """The result. A failure that a model could recover from raises `ToolError`."""
