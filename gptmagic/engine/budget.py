"""What a run has spent on requests, and whether it may make another."""

from gptmagic.errors import LimitError
from gptmagic.models.gateway import Gateway
from gptmagic.models.messages import Listener, Reply, Request, Usage
from gptmagic.options import Options
from gptmagic.wording import dollars


class Budget:
    """The spending of one run, which counts toward its `parent`'s too.

    A row of a batch has its own allowance of requests, and a share in the batch's budgets.
    """

    def __init__(self, options: Options, parent: "Budget | None", *, is_row: bool) -> None:
        self.usage = Usage()
        self._options = options
        self._parent = parent
        self._is_row = is_row
        self._requests = self._tokens_spent = 0

    async def complete(
        self, models: Gateway, request: Request, script_model: str, listener: Listener, cache: bool
    ) -> Reply:
        """The reply of `models`, unless the run or its parent may make no more requests."""
        self._admit(counts=True)
        reply = await models.complete(request, script_model, listener, cache=cache)
        self._record(request, reply)
        return reply

    def _admit(self, *, counts: bool) -> None:
        options = self._options
        self._requests += counts
        if self._requests > options.max_requests:
            limit = options.limit("max_requests")
            raise LimitError(f"The run has made too many model requests. {limit}")
        if self._parent:
            self._parent._admit(counts=counts and not self._is_row)
        if options.token_budget and self._tokens_spent >= options.token_budget:
            limit = options.limit("token_budget")
            raise LimitError(f"The run has spent {self._tokens_spent:,} tokens. {limit}")
        if budget := options.cost_budget:
            if (cost := self.usage.cost) is None:
                raise LimitError(
                    "The cost of a reply is unknown, so --cost-budget cannot be kept: its model "
                    "has no price, or its server counts no tokens. Use --token-budget."
                )
            if cost >= budget:
                limit = options.limit("cost_budget")
                raise LimitError(f"The run has spent {dollars(cost)}. {limit}")

    def _record(self, request: Request, reply: Reply) -> None:
        if self._parent:
            self._parent._record(request, reply)
        self.usage += reply.usage
        if self._options.token_budget and not reply.cached:
            # Some servers count nothing. A token is about four characters.
            self._tokens_spent += reply.usage.total_tokens or len(f"{request}{reply}") // 4
