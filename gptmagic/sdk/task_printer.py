"""Prints a task as it goes: each call and its result, the final message and the tokens."""

from functools import partial

from rich.console import Console
from rich.table import Table
from rich.text import Text

from gptmagic.engine.events import CallFinish, CallStart, Event, RunFinish
from gptmagic.engine.trace import CallRecord
from gptmagic.models.messages import split_attachments
from gptmagic.sdk.answering import answer_at_terminal
from gptmagic.sdk.follower import Follower
from gptmagic.sdk.run import Run
from gptmagic.tools.functions.output import CallOutput
from gptmagic.wording import visible

_LONGEST = 2_000


class TaskPrinter(Follower):
    """Everything is printed as `Text`, so that no word of a model's is read as markup."""

    def __init__(self, run: Run) -> None:
        super().__init__(run, partial(answer_at_terminal, answers={}))
        self._console = Console()

    def show(self, event: Event, call: CallRecord | None) -> None:
        match event:
            case CallStart() if call and call.depth:
                self._print(f"> {call.name}", _start_of(call.input), "bold cyan")
            case CallFinish() if call and call.depth:
                self._show_ending(call)
            case RunFinish():
                for notice in self.trace.notices:
                    self._print("Note:", notice, "yellow")
                if event.error is None:
                    self._print("Final message:", event.output, "bold green")
                self._console.print(self._usage())

    def _show_ending(self, call: CallRecord) -> None:
        for printed in filter(None, ["".join(call.stdout), "".join(call.stderr)]):
            self._print(f"  {call.name}:", printed.rstrip(), "dim")
        if CallOutput.screen:
            for bundle in call.displays:
                CallOutput.screen.show(bundle)
        if call.error is None:
            self._print(f"< {call.name}", _start_of(split_attachments(call.output)[0]), "cyan")
        else:
            self._print(f"< {call.name} {call.state}:", _start_of(call.error), "red")

    def _usage(self) -> Table:
        usage = self.trace.usage
        counts = (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens)
        table = Table("Model", "Prompt tokens", "Completion tokens", "Total tokens")
        table.title = "Token usage"
        model = visible(", ".join(self.trace.models))
        if any(call.cached for call in self.trace.roots):
            model += " (cached)"
        table.add_row(Text(model), *(Text(f"{n:,}", justify="right") for n in counts))
        return table

    def _print(self, label: str, text: str, style: str) -> None:
        line = Text.assemble((visible(label), style), " ", visible(text))
        self._console.print(line, soft_wrap=not self._console.is_jupyter)


def _start_of(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}… ({len(text):,} characters)"
