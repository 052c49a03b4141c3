"""Evaluating expressions."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from gptmagic.agentscript import nodes
from gptmagic.agentscript.assigner import Assigner
from gptmagic.agentscript.coercion import (
    own_entries,
    to_list,
    to_string,
    truthy,
)
from gptmagic.agentscript.concurrency import Concurrency, Overlapping, Tool
from gptmagic.agentscript.library.regexp import RegExp
from gptmagic.agentscript.limits import checkpoint, meter
from gptmagic.agentscript.nodes import Expression
from gptmagic.agentscript.operators import BINARY, SHORT_CIRCUITS, UNARY
from gptmagic.agentscript.properties import (
    delete_property,
    get_property,
    has_property,
)
from gptmagic.agentscript.scheduler import overlap, wait
from gptmagic.agentscript.scope import Scope
from gptmagic.agentscript.values import (
    UNDEFINED,
    Constructor,
    FunctionValue,
    Thrown,
    Value,
    is_nullish,
    to_units,
    type_error,
)

Handler = Callable[[Any, Scope], Awaitable[Value]]

_OPERATORS = {**BINARY, "in": has_property}
_CUT_SHORT = object()  # What the rest of a chain sees after `?.` has met null or undefined.


class Evaluator(Assigner):
    """The part of the interpreter that handles expressions."""

    def __init__(self, program: nodes.Block) -> None:
        self._concurrency = Concurrency(program)
        self._meter = meter()
        self.handlers: dict[type[nodes.Node], Handler] = {
            nodes.Arr: self._array,
            nodes.Assign: self.assign,
            nodes.Await: self._await,
            nodes.Binary: self._binary,
            nodes.Call: self._call,
            nodes.Function: self.closure,
            nodes.Ident: self._ident,
            nodes.Literal: self._literal,
            nodes.Member: self._member,
            nodes.New: self._new,
            nodes.Obj: self._object,
            nodes.Regex: self._regex,
            nodes.Sequence: self._sequence,
            nodes.Template: self._template,
            nodes.Ternary: self._ternary,
            nodes.Unary: self._unary,
            nodes.Update: self.update,
        }

    @abstractmethod
    async def closure(self, node: nodes.Function, scope: Scope) -> FunctionValue: ...

    def evaluate(self, node: nodes.Node, scope: Scope) -> Awaitable[Value]:
        if self._meter.step():
            return self._evaluate_after_checkpoint(node, scope)
        return self.handlers[type(node)](node, scope)

    async def _evaluate_after_checkpoint(self, node: nodes.Node, scope: Scope) -> Value:
        await checkpoint()
        return await self.handlers[type(node)](node, scope)

    async def _literal(self, node: nodes.Literal, scope: Scope) -> Value:
        value = node.value
        if isinstance(value, str):
            return to_units(value)
        return float(value) if type(value) is int else value

    async def _ident(self, node: nodes.Ident, scope: Scope) -> Value:
        try:
            return scope.get(node.name)
        except Thrown as thrown:
            raise thrown.at(node) from None

    async def _regex(self, node: nodes.Regex, scope: Scope) -> Value:
        return RegExp(to_units(node.pattern), node.flags)

    async def _template(self, node: nodes.Template, scope: Scope) -> Value:
        return self._meter.join(map(to_string, await self._items(node.parts, scope)))

    async def _array(self, node: nodes.Arr, scope: Scope) -> Value:
        return await self._items(node.items, scope)

    async def _sequence(self, node: nodes.Sequence, scope: Scope) -> Value:
        return (await self._items(node.items, scope))[-1]

    async def _items(self, items: Sequence[Expression | None], scope: Scope) -> list[Value]:
        values = []
        for item in items:
            if isinstance(item, nodes.Spread):
                values += to_list(await self.evaluate(item.value, scope))
                self._meter.check_items(len(values))
            else:
                values.append(await self.evaluate(item, scope) if item else UNDEFINED)
        return values

    async def _object(self, node: nodes.Obj, scope: Scope) -> Value:
        built: dict[str, Value] = {}
        for prop in node.props:
            if isinstance(prop, nodes.Spread):
                built.update(own_entries(await self.evaluate(prop.value, scope)))
            else:
                name = to_string(await self.key(prop.key, prop.computed, scope))
                built[name] = await self.evaluate(prop.value, scope)
        return built

    async def _await(self, node: nodes.Await, scope: Scope) -> Value:
        return await wait(await self.evaluate(node.value, scope))

    async def _ternary(self, node: nodes.Ternary, scope: Scope) -> Value:
        chosen = node.then if truthy(await self.evaluate(node.test, scope)) else node.otherwise
        return await self.evaluate(chosen, scope)

    async def _unary(self, node: nodes.Unary, scope: Scope) -> Value:
        match node.operator, node.value:
            case "typeof", nodes.Ident(name) if not scope.has(name):
                return "undefined"
            case "delete", nodes.Member() as member:
                target, key = await self.locate(member, scope)
                if not (member.optional and is_nullish(target)):
                    delete_property(target, key)
                return True
            case "delete", _:
                raise type_error("Only a property can be deleted")
        return UNARY[node.operator](await self.evaluate(node.value, scope))

    async def _binary(self, node: nodes.Binary, scope: Scope) -> Value:
        left = await self.evaluate(node.left, scope)
        if decides := SHORT_CIRCUITS.get(node.operator):
            return left if decides(left) else await self.evaluate(node.right, scope)
        return _OPERATORS[node.operator](left, await self.evaluate(node.right, scope))

    async def _link(self, node: Expression, scope: Scope, optional: bool) -> Value:
        """Evaluate what stands before a `.`, `[` or `(`, which is `optional` after `?.`."""
        if isinstance(node, nodes.Member):
            value = await self._member(node, scope, _CUT_SHORT)
        elif isinstance(node, nodes.Call):
            value = await self._call(node, scope, _CUT_SHORT)
        else:
            value = await self.evaluate(node, scope)
        return _CUT_SHORT if optional and is_nullish(value) else value

    async def _member(self, node: nodes.Member, scope: Scope, if_cut: Value = UNDEFINED) -> Value:
        target = await self._link(node.obj, scope, node.optional)
        return if_cut if target is _CUT_SHORT else await self._read(target, node, scope)

    async def _read(self, target: Value, node: nodes.Member, scope: Scope) -> Value:
        try:
            return get_property(target, await self.key(node.prop, node.computed, scope))
        except Thrown as thrown:
            raise thrown.at(node.prop) from None

    def _call(self, node: nodes.Call, scope: Scope, if_cut: Value = UNDEFINED) -> Awaitable[Value]:
        call = self._plain_call(node, scope, if_cut)
        return overlap(call) if id(node) in self._concurrency.calls else call

    async def _plain_call(self, node: nodes.Call, scope: Scope, if_cut: Value) -> Value:
        if isinstance(node.func, nodes.Member):
            this = await self._link(node.func.obj, scope, node.func.optional)
            callee = this if this is _CUT_SHORT else await self._read(this, node.func, scope)
        else:
            this, callee = UNDEFINED, await self._link(node.func, scope, optional=False)
        if callee is _CUT_SHORT or (node.optional and is_nullish(callee)):
            return if_cut
        args = await self._items(node.args, scope)
        if args and id(node.args[-1]) in self._concurrency.callbacks:
            args[-1] = Overlapping(args[-1])
        try:
            if not isinstance(callee, FunctionValue):
                raise type_error(f"{_spell(node.func)} is not a function")
            if isinstance(callee, Tool):
                return await callee.call(args, node.line)
            return await callee.invoke(this, args)
        except Thrown as thrown:
            raise thrown.at(node) from None

    async def _new(self, node: nodes.New, scope: Scope) -> Value:
        constructor = await self.evaluate(node.func, scope)
        if not isinstance(constructor, Constructor):
            raise type_error(f"{_spell(node.func)} is not a constructor")
        return await constructor.new(await self._items(node.args, scope))


def _spell(node: Expression) -> str:
    match node:
        case nodes.Ident(name):
            return name
        case nodes.Member(target, nodes.Ident(name), computed=False):
            return f"{_spell(target)}.{name}"
    return "(intermediate value)"
