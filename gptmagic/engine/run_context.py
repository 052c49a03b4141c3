"""What all calls of one run share: its options, budgets, approvals and stream of events."""

import asyncio
import itertools
import json
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar, cast

from gptmagic.engine import questions
from gptmagic.engine.events import CallConfirm, Event
from gptmagic.engine.journal import Entry, Journal, digest
from gptmagic.engine.questions import Verdict
from gptmagic.engine.workspace import Workspace
from gptmagic.errors import LimitError
from gptmagic.language.program import Tool
from gptmagic.language.sharing import Role, links_in_role
from gptmagic.models.gateway import Connections, Gateway
from gptmagic.models.messages import Reply, Request, Usage
from gptmagic.models.routing import api_keys
from gptmagic.options import Options
from gptmagic.runtime.masking import Secrets
from gptmagic.tools.base import Approval, Body, Pause, UserThread
from gptmagic.tools.services import Services

T = TypeVar("T")


class RunContext:
    """One run, which for a chat is one turn. Its calls take their places below `entry`."""

    def __init__(
        self,
        options: Options,
        services: Services,
        secrets: Secrets,
        workspace: Workspace,
        user_thread: UserThread,
        publish: Callable[[Event], None],
        journal: Journal,
        entry: Entry,
    ) -> None:
        self.journal = journal
        self.entry = entry
        self.is_stepping = options.step
        self.breaks = {name.casefold() for name in options.break_at}
        self.pausing = asyncio.Lock()
        self.options = options
        self.services = services
        self.secrets = secrets
        self.workspace = workspace
        self.user_thread = user_thread
        self.folder = Path.cwd()
        self.usage = Usage()
        for key in api_keys(options):
            secrets.add(key)
        self.models = Gateway(
            options,
            services.get(Connections),
            services.slots("requests", options.max_parallel_requests),
            secrets,
            {"workspace": workspace.path, "folder": self.folder, "home": Path.home()},
        )
        self._publish = publish
        self._call_numbers = itertools.count(1)
        self._requests: Counter[str] = Counter()
        self._locks: defaultdict[Hashable, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._results: dict[Hashable, Any] = {}
        self._fingerprints: dict[Tool, str] = {}
        self._tokens_spent = 0
        self._always_allowed: set[Tool] = set()
        self._confirmations: defaultdict[Tool, list[str]] = defaultdict(list)

    def emit(self, event: Event) -> None:
        self._publish(self.secrets.hide(event))

    def new_call_id(self) -> str:
        return str(next(self._call_numbers))

    def fingerprint(self, tool: Tool) -> str:
        """A digest of what defines `tool` and its contexts. The tools it names do not count."""
        if tool not in self._fingerprints:
            parts = [tool, *(link.tool for link in links_in_role(tool, Role.CONTEXT))]
            self._fingerprints[tool] = digest(json.dumps(list(map(_defining, parts)), default=str))
        return self._fingerprints[tool]

    async def once(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        """The result of `work`, which is done once in this run however many calls want it."""
        async with self._locks[key]:
            if key not in self._results:
                self._results[key] = await work()
        return cast(T, self._results[key])

    def admit_request(self, root_id: str) -> None:
        """Count a request that is about to be made, unless the run may make no more.

        Each row of `--each` is a root of its own, with its own allowance of requests.
        """
        self._requests[root_id] += 1
        if self._requests[root_id] > self.options.max_requests:
            limit = self.options.limit("max_requests")
            raise LimitError(f"The run has made too many model requests. {limit}")
        if self.options.token_budget and self._tokens_spent >= self.options.token_budget:
            limit = self.options.limit("token_budget")
            raise LimitError(f"The run has spent {self._tokens_spent:,} tokens. {limit}")

    def record(self, request: Request, reply: Reply) -> None:
        self.usage += reply.usage
        if self.options.token_budget and not reply.cached:
            # Some servers count nothing. A token is about four characters.
            self._tokens_spent += reply.usage.total_tokens or len(f"{request}{reply}") // 4

    def must_ask(self, tool: Tool, approval: Approval) -> bool:
        confirm = self.options.confirm
        wanted = approval.risky if confirm == "risky" else bool(confirm)
        return wanted and tool not in self._always_allowed

    async def confirm(self, tool: Tool, question: CallConfirm) -> Verdict:
        is_approval = not isinstance(question.approval, Pause)
        if is_approval:
            self._confirmations[tool].append(question.id)
        verdict = await questions.wait_for_answer(question.id, Verdict, lambda: self.emit(question))
        if is_approval and verdict.accept and verdict.always:
            self._always_allowed.add(tool)
            for other in self._confirmations.pop(tool, ()):
                questions.answer(other, Verdict(accept=True))
        return verdict


def _defining(tool: Tool) -> list[object]:
    definition, source = (
        tool.definition,
        tool.native.source if isinstance(tool.native, Body) else "",
    )
    return [definition.instructions, definition.args, definition.stdin, definition.metadata, source]
