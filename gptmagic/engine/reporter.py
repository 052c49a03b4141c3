"""The events of one call: what it streams, sends to its model and asks of the user."""

from collections import deque
from collections.abc import Mapping, Sequence

from gptmagic.engine import questions
from gptmagic.engine.events import (
    CallChat,
    CallConfirm,
    CallContinue,
    CallFinish,
    CallProgress,
    CallState,
    Prompt,
)
from gptmagic.engine.questions import FormValues
from gptmagic.engine.run_context import RunContext
from gptmagic.errors import DeniedError, QuestionError, ToolError
from gptmagic.language.program import Tool
from gptmagic.models.messages import Channel, Json, Reply, Request, Usage
from gptmagic.tools.base import Approval, PromptField

_STREAMS = (Channel.OUTPUT, Channel.REASONING, Channel.STDERR)


class Reporter:
    """The side of a call that faces outward, to its model and its user."""

    def __init__(self, run_context: RunContext, tool: Tool, name: str, input: str) -> None:
        self.run_context = run_context
        self.id = self.root_id = run_context.new_call_id()
        self.tool = tool
        self.name = name
        self.input = input
        self.was_cut_short = False
        self._usage = Usage()
        self._sent: Json = {}
        self._latest_requests: deque[Request] = deque(maxlen=2)
        self._held_back: dict[Channel, str] = {}

    def report(self, text: str, channel: Channel = Channel.OUTPUT) -> None:
        if channel in _STREAMS:
            text = self._held_back.get(channel, "") + text
            text, self._held_back[channel] = self.run_context.secrets.split_safe(text)
        if text:
            self.run_context.emit(CallProgress(self.id, text, channel))

    def display(self, bundle: Mapping[str, str]) -> None:
        self.run_context.emit(CallProgress(self.id, "", display=bundle))

    def announce(self, request: Json, body: str, model: str) -> None:
        # One search of the body spares a walk through the whole history in every round.
        secrets = self.run_context.secrets
        self._sent = secrets.hide(request) if secrets.found_in(body) else request
        self.run_context.emit(CallChat(self.id, model, self._sent))

    async def complete(self, request: Request) -> Reply:
        """Send `request` to the tool's model, streaming and counting the reply."""
        definition = self.tool.definition
        self.run_context.admit_request(self.root_id)
        reply = await self.run_context.models.complete(
            request, definition.model_name, self, cache=definition.cache is not False
        )
        self._flush()
        self._latest_requests.append(request)
        self._usage += reply.usage
        self.run_context.record(request, reply)
        self.run_context.emit(CallChat(self.id, reply.model, self._sent, reply))
        for notice in reply.notices:
            self.report(notice, Channel.NOTICE)
        if reply.is_cut_short:
            self.was_cut_short = True
            cause = "Max Tokens" if definition.max_tokens else "the model's own limit"
            self.report(f"The reply was cut short by {cause}.", Channel.NOTICE)
        return reply

    def forget_replies(self) -> None:
        """Take the last reply and the one that it mended out of the cache, as both were useless."""
        for request in self._latest_requests:
            self.run_context.models.forget(request, self.tool.definition.model_name)

    def finished(self, state: CallState, output: str = "", error: str | None = None) -> None:
        if state is not CallState.STOPPED:  # a stream cut short may end within a secret
            self._flush()
        self.run_context.emit(CallFinish(self.id, state, output, error, self._usage))

    async def approve(self, approval: Approval) -> str | None:
        if not self.run_context.must_ask(self.tool, approval):
            return None
        question = CallConfirm(self.id, questions.new_id(), self.name, self.input, approval)
        verdict = await self.run_context.confirm(self.tool, question)
        self.run_context.emit(CallContinue(self.id, question.id))
        if not verdict.accept:
            raise DeniedError(f"The user denied the call to {self.name}. {verdict.message}".strip())
        return verdict.code

    async def ask(
        self, message: str, fields: Sequence[PromptField], metadata: Mapping[str, str] | None = None
    ) -> dict[str, str]:
        if not self.run_context.options.prompt:
            raise QuestionError(
                f"The program asks {message!r}, but this run takes no questions. "
                "Pass prompt=True, and answer its prompt events."
            )
        form = Prompt(self.id, questions.new_id(), message, tuple(fields), metadata or {})
        reply = await questions.wait_for_answer(
            form.id, FormValues, lambda: self.run_context.emit(form)
        )
        self.run_context.emit(CallContinue(self.id, form.id))
        if reply.values is None:
            raise ToolError("The user cancelled the form.")
        values = {name: str(value) for name, value in reply.values.items()}
        for field in fields:
            if field.sensitive:
                self.run_context.secrets.add(values.get(field.name, ""))
        return values

    def _flush(self) -> None:
        while self._held_back:
            channel, text = self._held_back.popitem()
            if text:
                self.run_context.emit(CallProgress(self.id, text, channel))
