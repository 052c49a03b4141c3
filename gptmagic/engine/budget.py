"""What a run has spent on requests, and whether it may make another."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager

from gptmagic.engine.forecast import CHARACTERS_PER_TOKEN, Cost, Forecast, Quote
from gptmagic.errors import LimitError
from gptmagic.models.gateway import Gateway
from gptmagic.models.messages import Listener, Reply, Request, Usage
from gptmagic.options import Options
from gptmagic.wording import dollars

_UNKNOWN_COST = (
    "The cost of a reply is unknown, so --cost-budget cannot be kept: its model has no price, or "
    "its server counts no tokens. Use --token-budget."
)


class Budget:
    """The spending of one run, which counts toward its `parent`'s too.

    A row of a batch has its own allowance of requests, and a share in the batch's budgets.
    """

    def __init__(self, options: Options, parent: "Budget | None", *, is_row: bool) -> None:
        self.usage = Usage()
        self._options = options
        self._parent = parent
        self._is_row = is_row
        self._requests = 0
        self._accounts: tuple[_Account, ...] = parent._accounts if parent else ()
        if _is_stricter(_limit(options), self._accounts):
            self._accounts = (_Account(options), *self._accounts)

    async def complete(
        self,
        models: Gateway,
        request: Request,
        script_model: str,
        listener: Listener,
        cache: bool,
        instructions: str,
    ) -> Reply:
        """The reply of `models`, unless the run or its parent may make no more requests.

        Requests that stem from the same `instructions` are expected to cost about the same.
        """
        self._count_request()
        claim = _Claim(self._accounts, request, instructions) if self._accounts else None
        reply = await models.complete(request, script_model, listener, cache=cache, permit=claim)
        if claim:
            claim.settle(reply)
        self._record(reply.usage)
        return reply

    @property
    def refusal(self) -> str:
        """Why a request has been refused for lack of tokens or money, if any request was."""
        return next((account.refusal for account in self._accounts if account.refusal), "")

    def has_raised(self, error: Exception | None) -> bool:
        """Whether `error` says that this budget, and no row's own, is spent."""
        return isinstance(error, LimitError) and any(
            str(error) == account.refusal for account in self._accounts
        )

    def _count_request(self, *, counts: bool = True) -> None:
        self._requests += counts
        if self._requests > self._options.max_requests:
            limit = self._options.limit("max_requests")
            raise LimitError(f"The run has made too many model requests. {limit}")
        if self._parent:
            self._parent._count_request(counts=counts and not self._is_row)

    def _record(self, usage: Usage) -> None:
        self.usage += usage
        if self._parent:
            self._parent._record(usage)


class _Account:
    """One run's `token_budget` and `cost_budget`, and the requests that draw on them.

    A request waits for room before it is `queued`, so that the wait blocks no other run. It is
    checked again before it is `sent`, since replies may have turned out dearer in the meantime.
    """

    def __init__(self, options: Options) -> None:
        self.limit = _limit(options)
        self.queued, self.sent = _Stage(self._has_room), _Stage(self._has_room)
        self._options = options
        self._spent = Cost()
        self._forecast = Forecast()
        self.refusal = ""

    def charge(self, quote: Quote, tokens: int, cost: float | None) -> None:
        amount = Cost(tokens, cost or 0)
        self._spent += amount
        self._forecast.learn(quote, amount)
        if cost is None and self._options.cost_budget:
            self.refusal = self.refusal or _UNKNOWN_COST

    def check(self) -> None:
        """Raise if the budget is spent. The words never change, so a batch reports them once."""
        spent, limit = self._spent, self._options.limit
        if not self.refusal and spent.tokens >= self.limit.tokens:
            self.refusal = f"The run has spent {spent.tokens:,} tokens. {limit('token_budget')}"
        if not self.refusal and spent.dollars >= self.limit.dollars:
            self.refusal = f"The run has spent {dollars(spent.dollars)}. {limit('cost_budget')}"
        if self.refusal:
            raise LimitError(self.refusal)

    def _has_room(self, quote: Quote, ahead: Iterable[Quote]) -> bool:
        """Whether some budget is likely to be left after those `ahead`. Raises if none is now."""
        self.check()
        # Caution with its own kind lets a few find out the price, while other kinds go on.
        likely = (self._forecast.likely(q, cautious=q.kind == quote.kind) for q in ahead)
        total = sum(likely, self._spent)
        has_dollars = total.dollars < self.limit.dollars or not self._options.cost_budget
        return has_dollars and total.tokens < self.limit.tokens


class _Stage:
    """The requests that have got this far. Others wait for room, in the order of their arrival."""

    def __init__(self, has_room: Callable[[Quote, Iterable[Quote]], bool]) -> None:
        self._has_room = has_room
        self._quotes: set[Quote] = set()
        self._line = asyncio.Lock()
        self._one_left = asyncio.Event()

    @asynccontextmanager
    async def entered(self, quote: Quote) -> AsyncIterator[None]:
        async with self._line:
            while not self._has_room(quote, self._quotes):
                self._one_left.clear()
                await self._one_left.wait()
        self._quotes.add(quote)
        try:
            yield
        finally:
            self._quotes.remove(quote)
            self._one_left.set()


class _Claim:
    """One request's `Permit`, from all the `accounts` that pay for it."""

    def __init__(self, accounts: Sequence[_Account], request: Request, instructions: str) -> None:
        self._accounts = accounts
        self._request = request
        self._instructions = instructions
        self._quote: Quote | None = None  # a reply from the cache has none

    def to_queue(
        self, model: str, price: Callable[[Usage], float | None]
    ) -> AbstractAsyncContextManager[None]:
        self._quote = Quote.of(self._request, self._instructions, model, price)
        return self._entered(account.queued for account in self._accounts)

    def to_send(self) -> AbstractAsyncContextManager[None]:
        return self._entered(account.sent for account in self._accounts)

    def settle(self, reply: Reply) -> None:
        """Call it with no `await` after the reply, or a waiting request would miss the cost."""
        if self._quote:
            tokens = reply.usage.total_tokens  # some servers count nothing
            tokens = tokens or len(f"{self._request}{reply}") // CHARACTERS_PER_TOKEN
            for account in self._accounts:
                account.charge(self._quote, tokens, reply.usage.cost)

    @asynccontextmanager
    async def _entered(self, stages: Iterable[_Stage]) -> AsyncIterator[None]:
        assert self._quote
        async with AsyncExitStack() as stack:
            for stage in stages:
                await stack.enter_async_context(stage.entered(self._quote))
            for account in self._accounts:  # one may have run out during the wait for the next
                account.check()
            yield


def _limit(options: Options) -> Cost:
    return Cost(options.token_budget or math.inf, options.cost_budget or math.inf)


def _is_stricter(limit: Cost, outer: Sequence[_Account]) -> bool:
    """Whether `limit` could be reached before those of the `outer` runs, which pay for it too."""
    tokens = min((account.limit.tokens for account in outer), default=math.inf)
    cost = min((account.limit.dollars for account in outer), default=math.inf)
    return limit.tokens < tokens or limit.dollars < cost
