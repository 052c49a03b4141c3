"""Promise."""

from collections.abc import Callable

from gptmagic.agentscript.coercion import to_list
from gptmagic.agentscript.limits import meter
from gptmagic.agentscript.scheduler import Promise, attempt, spawn, to_promise, unwrap, wait
from gptmagic.agentscript.values import (
    UNDEFINED,
    Constructor,
    Error,
    FunctionValue,
    Native,
    Table,
    Thrown,
    Value,
    as_function,
)

METHODS = Table(Promise)
_STATICS = Table()
_STATICS.add("resolve", to_promise)
_STATICS.add("reject", lambda reason: to_promise(Thrown(reason)))


async def _construct(executor: Value) -> Promise:
    promise, decided = Promise(), False

    def decide(outcome: Value) -> Value:
        nonlocal decided
        if not decided:
            decided = True
            promise.resolve(outcome)
        return UNDEFINED

    resolve, reject = Native("resolve", decide), Native("reject", lambda why: decide(Thrown(why)))
    if isinstance(outcome := await attempt(as_function(executor)(resolve, reject)), Thrown):
        decide(outcome)
    return promise


PROMISE = Constructor("Promise", lambda v: isinstance(v, Promise), _construct, None, _STATICS)


@METHODS.define
async def then(promise: Promise, on_value: Value, on_error: Value) -> Promise:
    async def react() -> Value:
        outcome = await attempt(wait(promise))
        if isinstance(outcome, Thrown) and isinstance(on_error, FunctionValue):
            return await on_error(outcome.value)
        value = unwrap(outcome)
        return await on_value(value) if isinstance(on_value, FunctionValue) else value

    return await spawn(react())


METHODS.add("catch", lambda promise, on_error: then(promise, UNDEFINED, on_error))


@METHODS.define
async def finally_(promise: Promise, callback: Value) -> Promise:
    async def react() -> Promise:
        await attempt(wait(promise))
        await wait(await as_function(callback)())
        return promise

    return await spawn(react())


async def _combine(
    source: Value, decides: Callable[[Value], bool], conclude: Callable[[list[Value]], Value] | None
) -> Promise:
    """Settle with the first outcome that `decides`, or else with the result of all of them."""
    items, combined = to_list(source), Promise()
    outcomes: list[Value] = [UNDEFINED] * len(items)
    remaining = len(items)

    async def watch(index: int) -> None:
        nonlocal remaining
        outcomes[index] = await attempt(wait(items[index]))
        remaining -= 1
        if decides(outcomes[index]):
            combined.resolve(outcomes[index])
        elif not remaining and conclude:
            combined.resolve(conclude(outcomes))

    for index in range(len(items)):
        meter().work(20)
        await spawn(watch(index))
    if not items and conclude:
        combined.resolve(conclude([]))
    return combined


def _failed(outcome: Value) -> bool:
    return isinstance(outcome, Thrown)


def _reports(outcomes: list[Value]) -> list[Value]:
    return [
        {"status": "rejected", "reason": outcome.value}
        if _failed(outcome)
        else {"status": "fulfilled", "value": outcome}
        for outcome in outcomes
    ]


def _all_failed(outcomes: list[Value]) -> Thrown:
    error = Error("AggregateError", "All promises were rejected")
    error.details["errors"] = [outcome.value for outcome in outcomes]
    return Thrown(error)


_STATICS.add("all", lambda items: _combine(items, _failed, list))
_STATICS.add("allSettled", lambda items: _combine(items, lambda _: False, _reports))
_STATICS.add("any", lambda items: _combine(items, lambda one: not _failed(one), _all_failed))
_STATICS.add("race", lambda items: _combine(items, lambda _: True, None))
