"""The Python by which a notebook's own variables reach a run, and the line that repeats a fork."""

import itertools
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any
from weakref import WeakKeyDictionary

from gptmagic.evals.improving.improvement import Improvement
from gptmagic.evals.report import Report
from gptmagic.runtime.attachments import URL
from gptmagic.sdk.batch import Batch
from gptmagic.sdk.run import Run
from gptmagic.sdk.steps import Step

_HISTORY = ("In", "Out")
_MOST_ITEMS = 10_000  # that are looked at in one list or dict
_undefined: WeakKeyDictionary[Run, str] = WeakKeyDictionary()  # names that no cell defines


def parts_of(run: Run) -> Iterator[tuple[str, Run]]:
    """`run` and the runs within it, each after the Python that leads there from `run`."""
    yield "", run
    if isinstance(run, Improvement) and run.report:
        yield from ((f".report{path}", part) for path, part in parts_of(run.report))
    elif isinstance(run, Batch):
        rows = run.runs if isinstance(run, Report) and run.done else run.progress.started
        yield from ((f".runs[{position}]", row) for position, row in enumerate(rows))


class Names:
    """Reads the variables in `namespace`. It adds to them, and changes none."""

    def __init__(self, namespace: MutableMapping[str, Any]) -> None:
        self._namespace = namespace

    def bind(self, run: Run, stem: str) -> str:
        free = (name for n in itertools.count(1) if (name := f"{stem}{n}") not in self._namespace)
        self._namespace[name := next(free)] = run
        return name

    def find(self, run: Run, shown: Run) -> tuple[str, str]:
        """An expression for `run`, which is `shown` or a part of it, and any advice on using that.

        If no variable leads to the run, `shown` is bound to a new one.
        """
        held = sorted(self._held_runs(), key=lambda pair: pair[1] not in (run, shown))
        found = (
            (name, path, root) for name, root in held for path, r in parts_of(root) if r is run
        )
        if not (first := next(found, None)):
            stem = "report" if isinstance(shown, Report) else type(shown).__name__.lower()
            _undefined[shown] = self.bind(shown, stem)
            return self.find(run, shown)
        name, path, root = first
        return name + path, _advice(name, root) if _undefined.get(root) == name else ""

    def _held_runs(self) -> Iterator[tuple[str, Run]]:
        """The runs in variables, and then those in lists and dicts."""
        public = {n: v for n, v in self._namespace.items() if n[:1] != "_" and n not in _HISTORY}
        items = (
            (f"{name}[{key!r}]", item)
            for name, value in public.items()
            for key, item in itertools.islice(_items(value), _MOST_ITEMS)
            if issubclass(type(item), Run) and type(key) in (int, str)
        )
        yield from ((name, v) for name, v in public.items() if issubclass(type(v), Run))
        yield from items


def fork_call(parent: str, position: int, step: Step, changes: Mapping[str, object]) -> str:
    """The call that forks `parent` at `step`, which has this `position` among its steps."""
    place = f"{parent}.steps[{position}]"
    arguments = (f"{name}={_literal(value, step, place)}" for name, value in changes.items())
    return f"{parent}.fork({', '.join([place, *arguments])})"


def _literal(value: object, step: Step, place: str) -> str:
    """`value` as Python, which reads any image of the step from the step's `place`."""
    if not isinstance(value, str):
        return repr(value)
    sources = {n: t for n in ("output", "input") if isinstance(t := getattr(step, n), str)}
    terms, end = [], 0
    for url in URL.finditer(value):
        if name := next((name for name, text in sources.items() if url[0] in text), None):
            start = sources[name].index(url[0])
            terms += [repr(value[end : url.start()])] * (url.start() > end)
            terms.append(f"{place}.{name}[{start}:{start + len(url[0])}]")
            end = url.end()
    terms += [repr(value[end:])] * (end < len(value) or not terms)
    return " + ".join(terms)


def _items(value: Any) -> Iterator[tuple[object, Any]]:
    if type(value) is dict:
        return iter(value.items())
    return enumerate(value if type(value) in (list, tuple) else ())


def _advice(name: str, run: Run) -> str:
    how = f"assign the result to {name}"
    if not isinstance(run, Improvement):
        python = how if isinstance(run, Batch) else f"write {name} = agent.start(...)"
        how = f"add --run {name} to the magic, or in Python {python}"
    return f"No cell defines {name}. To run this line in a new kernel, {how}."
