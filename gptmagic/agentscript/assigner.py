"""Assignment to variables, properties and destructuring patterns."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Sequence

from gptmagic.agentscript import nodes
from gptmagic.agentscript.coercion import (
    iterate,
    own_entries,
    to_number,
    to_string,
)
from gptmagic.agentscript.limits import meter
from gptmagic.agentscript.nodes import Expression
from gptmagic.agentscript.operators import BINARY, SHORT_CIRCUITS
from gptmagic.agentscript.properties import (
    get_property,
    set_property,
)
from gptmagic.agentscript.scope import Scope
from gptmagic.agentscript.values import (
    UNDEFINED,
    Value,
    is_nullish,
    to_units,
    type_error,
)


class Assigner(ABC):
    """The part of the interpreter that handles the left-hand side."""

    @abstractmethod
    def evaluate(self, node: nodes.Node, scope: Scope) -> Awaitable[Value]: ...

    async def key(self, node: Expression, computed: bool, scope: Scope) -> Value:
        if isinstance(node, nodes.Ident) and not computed:
            return to_units(node.name)
        return await self.evaluate(node, scope)

    async def locate(self, node: Expression, scope: Scope) -> tuple[Value, Value]:
        """Where a variable or a property lives: a scope and a name, or an object and a key."""
        if isinstance(node, nodes.Ident):
            return scope, node.name
        assert isinstance(node, nodes.Member), "the parser allows no other target"
        return await self.evaluate(node.obj, scope), await self.key(node.prop, node.computed, scope)

    async def assign(self, node: nodes.Assign, scope: Scope) -> Value:
        if isinstance(node.left, nodes.Arr | nodes.Obj):
            value = await self.evaluate(node.right, scope)
            await self.bind(node.left, value, scope, None)
            return value
        holder, key = await self.locate(node.left, scope)
        old = _load(holder, key) if node.operator else UNDEFINED
        if node.operator in SHORT_CIRCUITS and SHORT_CIRCUITS[node.operator](old):
            return old
        value = await self.evaluate(node.right, scope)
        if node.operator in BINARY:
            value = BINARY[node.operator](old, value)
        _store(holder, key, value)
        return value

    async def update(self, node: nodes.Update, scope: Scope) -> Value:
        holder, key = await self.locate(node.target, scope)
        old = to_number(_load(holder, key))
        new = old + 1 if node.operator == "++" else old - 1
        _store(holder, key, new)
        return new if node.prefix else old

    async def bind(
        self, pattern: Expression, value: Value, scope: Scope, kind: nodes.Kind | None
    ) -> None:
        """Give `value` to a pattern. `let` and `const` declare its names; the others assign."""
        match pattern:
            case nodes.Ident(name) if kind in ("let", "const"):
                scope.declare(name, value, constant=kind == "const")
            case nodes.Assign(target, default):
                value = await self.evaluate(default, scope) if value is UNDEFINED else value
                await self.bind(target, value, scope, kind)
            case nodes.Arr(items):
                await self.bind_items(items, value, scope, kind)
            case nodes.Obj():
                await self._bind_props(pattern, value, scope, kind)
            case _:
                _store(*await self.locate(pattern, scope), value)

    async def bind_items(
        self,
        items: Sequence[Expression | None],
        value: Value,
        scope: Scope,
        kind: nodes.Kind | None,
    ) -> None:
        values = iterate(value)
        meter().work(len(items))
        for item in items:
            if isinstance(item, nodes.Spread):
                await self.bind(item.value, meter().collect(values), scope, kind)
            elif item:
                await self.bind(item, next(values, UNDEFINED), scope, kind)
            else:
                next(values, None)

    async def _bind_props(
        self, pattern: nodes.Obj, value: Value, scope: Scope, kind: nodes.Kind | None
    ) -> None:
        if is_nullish(value):
            raise type_error(f"Cannot destructure {to_string(value)}")
        taken = set()
        for prop in pattern.props:
            if isinstance(prop, nodes.Spread):
                part = {name: item for name, item in own_entries(value) if name not in taken}
            else:
                name = to_string(await self.key(prop.key, prop.computed, scope))
                taken.add(name)
                part = get_property(value, name)
            await self.bind(prop.value, part, scope, kind)


def _load(holder: Value, key: Value) -> Value:
    return holder.get(key) if isinstance(holder, Scope) else get_property(holder, key)


def _store(holder: Value, key: Value, value: Value) -> None:
    if isinstance(holder, Scope):
        holder.set(key, value)
    else:
        set_property(holder, key, value)
