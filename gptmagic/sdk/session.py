"""Prepares and starts runs, and owns what they share. A notebook has a session that extends it."""

import asyncio
import atexit
import os
import threading
import weakref
from collections.abc import Coroutine, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from gptmagic.engine.call_base import CallBase
from gptmagic.engine.events import RunEventType
from gptmagic.engine.journal import Journal
from gptmagic.engine.journal_file import read_saved
from gptmagic.engine.journal_format import read_journal
from gptmagic.engine.program import KnownTools
from gptmagic.engine.run_context import Parent, RunContext
from gptmagic.engine.workspace import Workspace
from gptmagic.errors import GPTScriptError, OptionError, warn
from gptmagic.models.gateway import Connections, Gateway
from gptmagic.models.routing import api_keys
from gptmagic.options import (
    QUESTION_OPTIONS,
    Given,
    Options,
    approvals,
    checked_options,
    combine,
    variables,
)
from gptmagic.runtime.aborting import starts_runs
from gptmagic.runtime.forking import abandon, in_forked_child
from gptmagic.runtime.inbox import Inbox
from gptmagic.runtime.interrupts import uninterrupted
from gptmagic.runtime.masking import Secrets
from gptmagic.sdk.answering import Answers, answer_as_last_resort
from gptmagic.sdk.attaching import attachment_urls, with_urls
from gptmagic.sdk.example_rows import ExampleRows
from gptmagic.sdk.lifecycle import Lifecycle
from gptmagic.sdk.review import Review
from gptmagic.sdk.run import Run
from gptmagic.sdk.task import Task
from gptmagic.tools.functions.output import CallOutput
from gptmagic.tools.services import Services
from gptmagic.wording import count

T = TypeVar("T")
_QUESTIONS = {
    **dict.fromkeys(["confirm", "step", "break_at"], RunEventType.CALL_CONFIRM),
    "prompt": RunEventType.PROMPT,
}
_sessions: weakref.WeakSet["Session"] = weakref.WeakSet()
_nesting = threading.Lock()


class Session:
    """Starts runs. `settings` are options for all runs, and their `env` replaces the environment.

    With `is_client`, the user can answer events, and promises to by passing `confirm` or the like.
    With `warns`, a run's notices become Python warnings, since nothing else shows them.
    """

    def __init__(
        self,
        settings: Mapping[str, Any] | None = None,
        *,
        is_client: bool = False,
        warns: bool = True,
    ) -> None:
        self.warns = warns
        self.settings = checked_options(settings or {})
        env = self.settings.pop("env", None)
        self._environment = os.environ if env is None else variables(env)
        self._is_client = is_client
        self.services = Services()
        self.secrets = Secrets()
        self.running: set[Lifecycle] = set()
        self._workspaces: weakref.WeakSet[Workspace] = weakref.WeakSet()
        _sessions.add(self)
        # Servers and sockets must end even if nobody calls `close`.
        weakref.finalize(self, self.services.close_soon).atexit = False

    @property
    def known_tools(self) -> KnownTools:
        """The tools and functions that any program may name."""
        return KnownTools()

    @property
    def draws_progress(self) -> bool:
        """Whether a run that it watches has a view, so that no lines need tell of its progress."""
        return False

    @property
    def defaults(self) -> dict[str, Any]:
        """The options of a run that neither sets them nor has a parent to take them from."""
        return {"confirm": approvals(), "prompt": True}

    def options(self, given: Mapping[str, Any]) -> Options:
        """The options of a run by itself. The secrets in them are masked from now on."""
        return self._alone(Given(self.defaults, given))

    def read_options(self, given: Mapping[str, Any]) -> Options:
        """Like `options`, with the files and figures in them read as for a run."""
        return self._read(Given(self.defaults, given))

    @starts_runs
    def start(self, task: Task, given: Mapping[str, Any], label: object = "") -> Run:
        return Run(self, task, self.prepare(given), label)

    def resolve(self, given: Mapping[str, Any], base: Options) -> Options:
        """The options of a run that sets the `given` ones over those that `base` was given."""
        return self._within(self._read(base.given.updated(given)), calling_tool(), False)[0]

    def prepare(
        self,
        given: Mapping[str, Any],
        *,
        after: RunContext | None = None,
        workspace: Workspace | None = None,
        caller: CallBase | None = None,
    ) -> RunContext:
        """All that a run starts with. One that goes on `after` another has its options too.

        Within a tool function the run is a sub-call. So it is of a `caller`, which drives it.
        """
        layers = after.options.given.updated(given) if after else Given(self.defaults, given)
        call = caller or calling_tool()
        options, parent = self._within(self._read(layers), call, caller is not None)
        resumed = options.resume.lifecycle.context if isinstance(options.resume, Run) else None
        journal, workspace = (
            self._journal(options.resume),
            workspace or Workspace(options.workspace),
        )
        self._workspaces.add(workspace)
        if call:
            call.secrets.include(self.secrets)
        owner = call or self
        context = RunContext(options, owner.services, owner.secrets, workspace, parent)
        if after:
            context.row_label = after.row_label
        if self._is_client and context.owns_questions:
            own = {**self.settings, **options.given.own}
            context.asking.promised = {kind for name, kind in _QUESTIONS.items() if own.get(name)}
        if resumed:
            context.namespace.resume(resumed.namespace)
            context.earlier_turns = resumed.earlier_turns
        if call and not (options.resume or options.save_state):
            with _nesting:  # a function's threads may start runs at once, each in its own place
                context.use_journal(call.journal, call.entry.child("run"))
        else:
            context.use_journal(journal)
        return context

    @uninterrupted()
    def watch(self, run: Run, answers: Answers) -> None:
        """Show `run`, and have its questions asked while anyone waits for it. It does not block."""
        context = run.lifecycle.context
        if context.owns_questions:
            self.attend(run, answers, quiet=context.options.quiet or context.parent is not None)

    def attend(self, run: Run, answers: Answers, *, quiet: bool) -> None:
        """How this session watches a run: it shows nothing, and asks on the terminal."""
        last_resort = partial(answer_as_last_resort, run, answers)
        run.lifecycle.context.asking.last_resort = last_resort

    def show_fork(self, fork: Run) -> None:
        self.watch(fork, {})

    def show_review(self, review: Review) -> None:
        """Only a notebook has a table to work in. Here, the file's decisions just apply."""
        if review.elsewhere and self.warns:
            decisions = count(review.elsewhere, "decision")
            warn(f"{review.corrections.name} holds {decisions} on rows that this batch lacks.")

    def models(self, given: Mapping[str, Any]) -> Gateway:
        """A gateway for questions about models, outside any run."""
        options = self.options(given)
        connections = self.services.get(Connections)
        return Gateway(options, connections, asyncio.Semaphore(), self.secrets, {}, {})

    def wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        """Do `work` on the engine's thread, and return its result."""
        try:
            return Inbox().run(work)
        except GPTScriptError as error:
            raise self.secrets.hide_in_error(error) from None

    def close(self) -> None:
        """Stop all runs and servers, and remove temporary workspaces."""
        for lifecycle in list(self.running):
            lifecycle.abort()
        if self.services.are_in_use:
            self.wait_for(self.services.aclose())
        for workspace in list(self._workspaces):
            workspace.remove()

    def _alone(self, given: Given) -> Options:
        merged = combine(given.defaults, self.settings, given.own)
        options = Options.resolve(merged, self._environment, given)
        for key in api_keys(options):
            self.secrets.add(key)
        self.secrets.add_variables(options.env)
        self.secrets.add_fields(options.request)
        if merged["env"] or self._environment is not os.environ:
            self.secrets.add_variables(os.environ)  # which functions can read, whatever `env` is
        return options

    def _read(self, given: Given) -> Options:
        """Files and figures are read now, on the user's thread, and not again by a fork or row."""
        options = self._alone(given)
        if not isinstance(options.examples, ExampleRows | None):
            options = options.changed(examples=ExampleRows.of(options.examples, options))
        if options.attach is Options.attach and isinstance(options.input, str):
            return options
        urls = tuple(attachment_urls(options.attach, options))
        return options.changed(attach=urls, input=with_urls(options.input, options))

    def _within(
        self, alone: Options, call: CallBase | None, is_driven: bool
    ) -> tuple[Options, Parent | None]:
        """The options and the parent of a run that starts within `call`, if there is one."""
        if call is None:
            return alone, None
        own, asking = combine(self.settings, alone.given.own), call.run_context.asking
        if self._environment is not os.environ:
            own["env"] = {**self._environment, **own["env"]}
        # While a function waits, the user's loop over its run's events waits too.
        is_heard = asking.has_listener or not asking.is_read_by_a_loop
        takes_questions = is_driven or (is_heard and not any(map(own.get, QUESTION_OPTIONS)))
        parent = Parent(call.run_context, call, takes_questions, is_driven)
        return alone.within(call.options, own, takes_questions=takes_questions), parent

    def _journal(self, resume: object) -> Journal:
        match resume:
            case None | "":
                return Journal()
            case Journal():
                return resume
            case str() | PathLike():
                return read_journal(read_saved(Path(resume)))
            case Run():
                resume.wait()
                earlier = resume.lifecycle.context
                self.secrets.include(earlier.secrets)
                return earlier.journal.resumed(earlier.entry)
        raise OptionError("resume takes a Run, or the file that save_state wrote.")


def calling_tool() -> CallBase | None:
    """The call of the function that is running here. What a credential does stays unseen."""
    call = output.call if (output := CallOutput.origin()) else None
    return call if isinstance(call, CallBase) and call.credential_key is None else None


@in_forked_child
def _leave_runs_to_parent() -> None:
    global _nesting
    _nesting = threading.Lock()
    for session in _sessions:
        abandon(*session.running)
        session.running.clear()


@atexit.register
def _close_all() -> None:
    for session in list(_sessions):
        session.close()
