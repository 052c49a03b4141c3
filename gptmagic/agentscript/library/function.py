"""The methods of functions."""

from gptmagic.agentscript.coercion import to_list
from gptmagic.agentscript.values import Function, Native, Table, Value, is_nullish

METHODS = Table(Function)


@METHODS.define
async def call(function: Function, this: Value, *args: Value) -> Value:
    return await function.invoke(this, args)


@METHODS.define
async def apply(function: Function, this: Value, args: Value) -> Value:
    return await function.invoke(this, [] if is_nullish(args) else to_list(args))


@METHODS.define
def bind(function: Function, this: Value, *first: Value) -> Function:
    return Native(function.name, lambda *rest: call(function, this, *first, *rest))
