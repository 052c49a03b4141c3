"""Running statements and the program's own functions."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gptmagic.agentscript import nodes
from gptmagic.agentscript.coercion import iterate, own_entries, truthy
from gptmagic.agentscript.evaluator import Evaluator
from gptmagic.agentscript.limits import Measured
from gptmagic.agentscript.operators import strictly_equal
from gptmagic.agentscript.scheduler import attempt, enter, spawn, unwrap, wait
from gptmagic.agentscript.scope import (
    Scope,
    function_declarations,
    lexical_names,
    scope_statements,
    var_names,
)
from gptmagic.agentscript.values import UNDEFINED, FunctionValue, Thrown, Value


@dataclass
class Jump(Measured):
    """A `break`, `continue` or `return` that has not reached its target yet."""

    keyword: str
    label: str | None = None
    value: Value = UNDEFINED


@dataclass(eq=False)
class Closure(FunctionValue):
    """A function that the program wrote, with the variables that it can see."""

    name: str
    node: nodes.Function
    scope: Scope
    interpreter: Interpreter

    def invoke(self, this: Value, args: Sequence[Value]) -> Awaitable[Value]:
        frame = self.interpreter.run_function(self, this, args)
        return spawn(frame) if self.node.is_async else enter(frame)


class _Hoisted(NamedTuple):
    """What exists from the very start of a scope."""

    names: list[str]
    functions: list[nodes.FunctionDeclaration]


class Interpreter(Evaluator):
    """Runs one program, and calls `on_line` before each top-level statement."""

    def __init__(self, program: nodes.Block, on_line: Callable[[int], None]) -> None:
        super().__init__(program)
        self._program = program
        self._on_line = on_line
        self._hoisted: dict[int, _Hoisted] = {}
        self._vars: dict[int, list[str]] = {}
        self._labels: dict[int, str] = {}
        for node in program.walk():
            self._prepare(node)
        self.handlers |= {
            nodes.Block: self._block,
            nodes.Break: self._jump,
            nodes.Continue: self._jump,
            nodes.Destructure: self._destructure,
            nodes.For: self._for,
            nodes.ForOf: self._for_of,
            nodes.FunctionDeclaration: self._already_declared,
            nodes.If: self._if,
            nodes.Labeled: self._labeled,
            nodes.Return: self._return,
            nodes.Switch: self._switch,
            nodes.Throw: self._throw,
            nodes.Try: self._try,
            nodes.Var: self._var,
            nodes.While: self._while,
        }

    def _prepare(self, node: nodes.Node) -> None:
        match node:
            case nodes.Block() | nodes.For() | nodes.Switch():
                body = scope_statements(node)
                hoisted = _Hoisted(list(lexical_names(body)), function_declarations(body))
                self._hoisted[id(node)] = hoisted
            case nodes.Function():
                self._vars[id(node)] = list(var_names(node))
            case nodes.Labeled(label, loop):
                self._labels[id(loop)] = label

    def open_program(self, given: Scope) -> Scope:
        """The scope of the top level. Its `var`s join the `given` variables."""
        _declare_vars(list(var_names(self._program)), given)
        return self._open(self._program, given)

    async def run_program(self, scope: Scope) -> None:
        for statement in self._program.body:
            self._on_line(statement.line)
            if jump := await self._run([statement], scope):
                if jump.value is not UNDEFINED:
                    scope.declare("result", jump.value)
                return

    async def run_function(self, closure: Closure, this: Value, args: Sequence[Value]) -> Value:
        node, scope = closure.node, Scope(closure.scope)
        if not node.arrow:
            scope.declare("this", this)
        if node.name:
            scope.declare(node.name, closure)
        _declare_vars(self._vars[id(node)], scope)
        await self.bind_items(node.params, list(args), scope, "let")
        jump = await self._block(node.body, scope)
        return jump.value if jump else UNDEFINED

    async def closure(self, node: nodes.Function, scope: Scope) -> FunctionValue:
        return Closure(node.name or "", node, scope, self)

    def _open(self, node: nodes.Node, outer: Scope) -> Scope:
        names, functions = self._hoisted[id(node)]
        if not names and not functions and node is not self._program:
            return outer
        self._meter.work(len(names) + len(functions))
        scope = Scope(outer, names)
        for declared in functions:
            scope.declare(declared.name, Closure(declared.name, declared.function, scope, self))
        return scope

    async def _run(self, body: Sequence[nodes.Statement], scope: Scope) -> Jump | None:
        for statement in body:
            try:
                outcome = await self.evaluate(statement, scope)
            except Thrown as thrown:
                raise thrown.at(statement) from None
            if isinstance(outcome, Jump):
                return outcome
        return None

    def _block(self, node: nodes.Block, scope: Scope) -> Awaitable[Jump | None]:
        return self._run(node.body, self._open(node, scope))

    async def _already_declared(self, node: nodes.FunctionDeclaration, scope: Scope) -> None:
        """Do nothing, since the function was hoisted when its scope was opened."""

    async def _var(self, node: nodes.Var, scope: Scope) -> None:
        value = await self.evaluate(node.value, scope) if node.value else UNDEFINED
        if node.kind != "var":
            scope.declare(node.name, value, constant=node.kind == "const")
        elif node.value:
            scope.set(node.name, value)

    async def _destructure(self, node: nodes.Destructure, scope: Scope) -> None:
        await self.bind(node.pattern, await self.evaluate(node.value, scope), scope, node.kind)

    async def _if(self, node: nodes.If, scope: Scope) -> Value:
        branch = node.then if truthy(await self.evaluate(node.test, scope)) else node.otherwise
        return branch and await self.evaluate(branch, scope)

    def _ends_loop(self, outcome: Value, loop: nodes.Node) -> bool:
        if not isinstance(outcome, Jump):
            return False
        is_for_this_loop = outcome.label in (None, self._labels.get(id(loop)))
        return not (outcome.keyword == "continue" and is_for_this_loop)

    async def _while(self, node: nodes.While, scope: Scope) -> Jump | None:
        skip_test = node.body_first
        while skip_test or truthy(await self.evaluate(node.test, scope)):
            skip_test = False
            if self._ends_loop(outcome := await self.evaluate(node.body, scope), node):
                return _after_break(outcome)
        return None

    async def _for(self, node: nodes.For, outer: Scope) -> Jump | None:
        scope = self._open(node, outer)
        await self._run(node.init, scope)
        while not node.test or truthy(await self.evaluate(node.test, scope)):
            if self._ends_loop(outcome := await self.evaluate(node.body, scope), node):
                return _after_break(outcome)
            if scope is not outer:
                scope = scope.copy()
            if node.update:
                await self.evaluate(node.update, scope)
        return None

    async def _for_of(self, node: nodes.ForOf, outer: Scope) -> Jump | None:
        items = await self.evaluate(node.items, outer)
        for item in [key for key, _ in own_entries(items)] if node.keys else iterate(items):
            scope = Scope(outer)
            await self.bind(
                node.target, await wait(item) if node.is_async else item, scope, node.kind
            )
            if self._ends_loop(outcome := await self.evaluate(node.body, scope), node):
                return _after_break(outcome)
        return None

    async def _switch(self, node: nodes.Switch, outer: Scope) -> Jump | None:
        value = await self.evaluate(node.value, outer)
        scope = self._open(node, outer)
        for case in node.cases[await self._first_case(node.cases, value, scope) :]:
            if jump := await self._run(case.body, scope):
                return _after_break(jump)
        return None

    async def _first_case(self, cases: list[nodes.Case], value: Value, scope: Scope) -> int:
        default = len(cases)
        for index, case in enumerate(cases):
            if case.test is None:
                default = index
            elif strictly_equal(value, await self.evaluate(case.test, scope)):
                return index
        return default

    async def _labeled(self, node: nodes.Labeled, scope: Scope) -> Jump | None:
        jump = await self._run([node.body], scope)
        return jump and _after_break(jump, node.label)

    async def _jump(self, node: nodes.Break | nodes.Continue, scope: Scope) -> Jump:
        return Jump(node.type, node.label)

    async def _return(self, node: nodes.Return, scope: Scope) -> Jump:
        value = await self.evaluate(node.value, scope) if node.value else UNDEFINED
        return Jump("return", value=value)

    async def _throw(self, node: nodes.Throw, scope: Scope) -> None:
        raise Thrown(await self.evaluate(node.value, scope), node)

    async def _try(self, node: nodes.Try, scope: Scope) -> Value:
        """Only a `Thrown` is seen here, so a limit or a stop skips `catch` and `finally`."""
        outcome = await attempt(self._block(node.body, scope))
        if isinstance(outcome, Thrown) and node.handler:
            outcome = await attempt(self._catch(node.param, node.handler, outcome.value, scope))
        if node.finalizer:
            outcome = await self._block(node.finalizer, scope) or outcome
        return unwrap(outcome)

    async def _catch(
        self, param: nodes.Expression | None, handler: nodes.Block, error: Value, outer: Scope
    ) -> Jump | None:
        scope = Scope(outer)
        if param:
            await self.bind(param, error, scope, "let")
        return await self._block(handler, scope)


def _declare_vars(names: list[str], scope: Scope) -> None:
    existing = scope.variables() if names else {}
    for name in names:
        scope.declare(name, existing.get(name, UNDEFINED))


def _after_break(jump: Jump, label: str | None = None) -> Jump | None:
    return None if (jump.keyword, jump.label) == ("break", label) else jump
