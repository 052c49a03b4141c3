"""The call of a credential tool, whose output no reader of the run may see."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gptmagic.engine.call import Call
from gptmagic.engine.events import CallState
from gptmagic.engine.state import Outcome
from gptmagic.errors import GPTScriptError, ToolError
from gptmagic.language.program import Link
from gptmagic.models.messages import Channel
from gptmagic.runtime.masking import MASK
from gptmagic.tools.base import Body, CallKind, PromptField
from gptmagic.tools.credentials import Credential
from gptmagic.tools.credentials.builtins import BuiltinCredential
from gptmagic.tools.credentials.form import take_remember_choice, with_remember_choice


@dataclass
class Attempt:
    """One attempt to get a credential, and what its user did with the forms on the way."""

    key: Hashable
    may_remember: bool
    remember: bool = False
    cancellation: ToolError | None = None


class CredentialCall(Call):
    """Runs a credential tool, or one of the tools that its output passes through."""

    def __init__(self, attempt: Attempt, link: Link, input: str, parent: Call, **how: Any) -> None:
        super().__init__(parent.run_context, link, input, parent, **how)
        self.attempt = attempt
        self._unshown = {Channel.OUTPUT: "", Channel.STDERR: ""}
        self._built_in: Credential | None = None

    async def obtain(self) -> Credential:
        try:
            if self.tool.is_prompt:
                raise ToolError("It is a prompt, and no model may see a credential. Use a command.")
            output = (await self.run()).text
            if self.attempt.cancellation:
                raise self.attempt.cancellation
        except ToolError as error:
            reason = self.secrets.hide(str(error))
            raise GPTScriptError(f"The credential {self.name} stopped the run. {reason}") from None
        try:
            credential = self._built_in or Credential.parse(output)
        except ValueError as error:
            raise GPTScriptError(
                f"The credential {self.name} stopped the run: {error}. "
                'It must print {"env": {"NAME": "value"}}, and nothing else.'
            ) from None
        credential.register(self.secrets)
        return replace(credential, remembered=self.attempt.remember)

    def report(self, text: str, channel: Channel = Channel.OUTPUT) -> None:
        if channel in self._unshown:
            self._unshown[channel] += text
        else:
            super().report(text, channel)

    def display(self, bundle: Mapping[str, str]) -> None:
        """Show nothing: a picture of a secret cannot be masked."""

    def finished(self, state: CallState, output: str = "", error: str | None = None) -> None:
        if state is not CallState.STOPPED:
            super().report(self._unshown[Channel.STDERR], Channel.STDERR)
        super().finished(state, output and MASK, error)

    async def ask(
        self, message: str, fields: Sequence[PromptField], metadata: Mapping[str, str] | None = None
    ) -> dict[str, str]:
        if self.attempt.may_remember and not self.attempt.remember:
            fields = await with_remember_choice(fields)
        try:
            values = await super().ask(message, fields, metadata)
        except ToolError as error:
            self.attempt.cancellation = error  # a script may go on, and print an empty value
            raise
        self.attempt.remember |= take_remember_choice(fields, values)
        return values

    async def run_child(self, link: Link, input: str, **how: Any) -> Outcome:
        is_output_filter = how.get("part") is CallKind.FILTER and "output" in how["given"]
        if "part" in how and not is_output_filter:
            return await super().run_child(link, input, **how)
        return await CredentialCall(self.attempt, link, input, self, **how).run()

    async def _run_body(self, body: Body | None) -> Outcome:
        if isinstance(body, BuiltinCredential) and self.part is CallKind.CREDENTIAL:
            self._built_in = await body.obtain(self)
            return Outcome(MASK)
        try:
            outcome = await super()._run_body(body)
        except GPTScriptError:
            self._register(self._unshown[Channel.OUTPUT])  # a failure quotes it
            raise
        self._register(outcome.text)
        return outcome

    def _register(self, output: str) -> None:
        try:
            Credential.parse(output).register(self.secrets)
        except ValueError:
            self.secrets.add(output)
