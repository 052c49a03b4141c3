"""Every error that gptmagic raises.

GPTScriptError
├── ScriptError       the program's text is wrong, at a known line
├── LoadError         something that the program names cannot be read
├── OptionError       an option or a saved state is wrong
├── ModelError        the model cannot be reached, or refuses
│   ├── ContextOverflowError
│   ├── UnansweredError
│   │   └── UnavailableError
│   │       └── UnreachableError
│   └── ReplayError
├── ToolError         a tool failed; a model that called it is told and goes on
│   ├── DeniedError
│   └── Retry
├── CaseError         an agent made a call that its test case does not have
├── QuestionError     nobody could answer a question
├── LimitError        the run went past one of its limits
└── AbortError        the run was stopped by its user or by `sys.abort`
"""

import sys
import warnings


class GPTScriptError(Exception):
    """The base of every error that gptmagic raises."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback through the engine's own code."""
        return [f"{type(self).__name__}: {self}"]


class GPTScriptWarning(UserWarning):
    """Reports a notice or a failed row when no cell or command is showing the run."""


class ScriptError(GPTScriptError):
    """A mistake in a program's text. Lines and columns count from 1."""

    def __init__(
        self, reason: str, line: int, text: str = "", source: str = "", column: int | None = None
    ) -> None:
        super().__init__(reason, line, text, source, column)
        self.reason = reason
        self.line = line
        self.text = text
        self.source = source
        self.column = column

    def __str__(self) -> str:
        place = f"{self.source}, line {self.line}" if self.source else f"line {self.line}"
        if self.column is not None:
            place += f", column {self.column}"
        quote = f"\n    {self.text.strip()[:200]}" if self.text.strip() else ""
        return f"{place}: {self.reason}{quote}"


class LoadError(GPTScriptError):
    """A file, URL or repository that a program names cannot be read."""


class OptionError(GPTScriptError):
    """An option or a saved state is not usable."""


class ModelError(GPTScriptError):
    """The model cannot be reached, refuses the request, or answers nonsense."""


class ContextOverflowError(ModelError):
    """The request is longer than the model can read."""


class UnansweredError(ModelError):
    """The server failed or stayed silent. The request itself may be fine."""


class UnavailableError(UnansweredError):
    """The model cannot be used for any request, as with a wrong key or a spent quota."""


class UnreachableError(UnavailableError):
    """No connection to the model's server can be made."""


class ReplayError(ModelError):
    """The recording has no reply to a request, and no model may be asked."""


class ToolError(GPTScriptError):
    """A tool failed. If a model called the tool, the model is told. Otherwise the run fails."""


class DeniedError(ToolError):
    """The user did not allow a call."""


class Retry(ToolError):
    """Makes the model answer again.

    Raise `Retry("what is wrong")` in an output filter or in a schema's validator. The model is
    sent your message, and writes a new answer.
    """


class CaseError(GPTScriptError):
    """An agent made a call that its test case does not have. The model is not told, and stops."""


class QuestionError(GPTScriptError):
    """Nobody could answer a question, or the answer does not fit the question."""


class LimitError(GPTScriptError):
    """The run went past a limit. The message names the option that raises the limit."""


class AbortError(GPTScriptError):
    """The run was stopped by its user or by `sys.abort`."""


def warn(message: str) -> None:
    """Issue a `GPTScriptWarning` at the user's own line."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("gptmagic."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, GPTScriptWarning, stacklevel=level)


class AttachmentError(OptionError):
    """A file cannot be sent to a model."""
