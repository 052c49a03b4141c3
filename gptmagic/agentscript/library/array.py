"""Array. There are no holes: a slot that was never set holds undefined."""

from collections.abc import Iterator
from functools import partial

from gptmagic.agentscript import coercion
from gptmagic.agentscript.coercion import (
    to_index,
    to_integer,
    to_list,
    to_number,
    to_slice,
    to_string,
    truthy,
)
from gptmagic.agentscript.limits import meter
from gptmagic.agentscript.operators import strictly_equal
from gptmagic.agentscript.values import (
    UNDEFINED,
    Constructor,
    Cursor,
    FunctionValue,
    Table,
    Value,
    as_function,
    is_primitive,
    range_error,
    type_error,
)

Array = list[Value]

METHODS = Table(list)
_STATICS = Table()

METHODS.add("keys", lambda items: Cursor(float(index) for index, _ in enumerate(items)))
METHODS.add("values", lambda items: Cursor(iter(items)))
METHODS.add("entries", lambda items: Cursor([float(i), item] for i, item in enumerate(items)))
METHODS.add("pop", lambda items: items.pop() if items else UNDEFINED)
METHODS.add("shift", lambda items: items.pop(0) if items else UNDEFINED)
METHODS.add("toReversed", lambda items: meter().collect(reversed(items)))
_STATICS.add("isArray", lambda value: isinstance(value, list))
_STATICS.add("of", lambda *items: list(items))


def resize(items: Array, length: Value) -> Array:
    size = to_index(to_number(length))
    if size is None:
        raise range_error("Invalid array length")
    meter().check_items(size)
    meter().reserve_items(max(size - len(items), 0))
    items[size:] = []
    items += [UNDEFINED] * (size - len(items))
    return items


def _construct(*args: Value) -> Array:
    return resize([], args[0]) if len(args) == 1 and isinstance(args[0], float) else list(args)


@_STATICS.define
async def from_(source: Value, convert: Value) -> Array:
    if isinstance(source, dict):
        items = resize([], float(max(to_integer(source.get("length")), 0)))
        for key, value in coercion.own_entries(source):
            if (index := to_index(key)) is not None and index < len(items):
                items[index] = value
    else:
        items = [] if isinstance(source, float | bool) else to_list(source)
    return items if convert is UNDEFINED else await map_(items, convert)


ARRAY = Constructor("Array", lambda v: isinstance(v, list), _construct, _construct, _STATICS)


@METHODS.define
def at(items: Array | str, position: Value) -> Value:
    index = to_integer(position)
    return items[index] if -len(items) <= index < len(items) else UNDEFINED


@METHODS.define
def push(items: Array, *added: Value) -> int:
    meter().check_items(len(items) + len(added))
    items += added
    return len(items)


@METHODS.define
def unshift(items: Array, *added: Value) -> int:
    splice(items, 0.0, 0.0, *added)
    return len(items)


@METHODS.define
def slice_(items: Array, start: Value, end: Value) -> Array:
    return meter().collect(items[to_slice(start, end, len(items))])


@METHODS.define
def splice(items: Array, *args: Value) -> Array:
    start = to_slice(args[0], UNDEFINED, len(items)).start if args else len(items)
    end = start + max(to_integer(args[1]), 0) if len(args) > 1 else len(items)
    removed = meter().collect(items[start:end])
    items[start:end] = args[2:]
    meter().check_items(len(items))
    return removed


@METHODS.define
def to_spliced(items: Array, *args: Value) -> Array:
    splice(copy := to_list(items), *args)
    return copy


@METHODS.define
def with_(items: Array, position: Value, value: Value) -> Array:
    if not -len(items) <= (index := to_integer(position)) < len(items):
        raise range_error(f"Invalid index : {index}")
    copy = to_list(items)
    copy[index] = value
    return copy


@METHODS.define
def fill(items: Array, value: Value, start: Value, end: Value) -> Array:
    span = to_slice(start, end, len(items))
    items[span] = meter().collect(value for _ in items[span])
    return items


@METHODS.define
def reverse(items: Array) -> Array:
    items[:] = meter().collect(reversed(items))
    return items


@METHODS.define
def concat(items: Array, *others: Value) -> Array:
    return flat([items, *others], 1.0)


@METHODS.define
def flat(items: Array, depth: Value) -> Array:
    return meter().collect(_flatten(items, to_integer(depth, 1)))


def _flatten(items: Array, depth: int) -> Iterator[Value]:
    meter().work(1 + len(items) // 16)
    for item in items:
        if depth > 0 and isinstance(item, list):
            yield from _flatten(item, depth - 1)
        else:
            yield item


@METHODS.define
def join(items: Array, separator: Value) -> str:
    return coercion.join(items, "," if separator is UNDEFINED else to_string(separator))


def _search(items: Array, wanted: Value, positions: range) -> int:
    for passed, index in enumerate(positions, 1):
        if strictly_equal(items[index], wanted):
            return index
        if passed % 64 == 0:
            meter().work(8)
    return -1


@METHODS.define
def index_of(items: Array, wanted: Value, start: Value) -> int:
    return _search(items, wanted, range(len(items))[to_integer(start) :])


@METHODS.define
def last_index_of(items: Array, wanted: Value, start: Value) -> int:
    return _search(items, wanted, range(len(items))[to_integer(start, -1) :: -1])


@METHODS.define
def includes(items: Array, wanted: Value, start: Value) -> bool:
    if wanted != wanted:
        return any(item != item for item in slice_(items, start, UNDEFINED) if is_primitive(item))
    return index_of(items, wanted, start) >= 0


def _visits(items: Array, backwards: bool = False) -> Iterator[tuple[Value, float, Array]]:
    """The arguments of each call of a callback. Items that it adds are not visited."""
    for index in range(len(items))[:: -1 if backwards else 1]:
        if index < len(items):
            yield items[index], float(index), items


@METHODS.define
async def map_(items: Array, callback: Value) -> Array:
    convert = as_function(callback)
    return [await convert(*visit) for visit in _visits(items)]


@METHODS.define
async def for_each(items: Array, callback: Value) -> Value:
    await map_(items, callback)
    return UNDEFINED


@METHODS.define
async def flat_map(items: Array, callback: Value) -> Array:
    return flat(await map_(items, callback), 1.0)


@METHODS.define
async def filter_(items: Array, callback: Value) -> Array:
    test = as_function(callback)
    return [visit[0] for visit in _visits(items) if truthy(await test(*visit))]


async def _first(
    items: Array, callback: Value, backwards: bool = False, verdict: bool = True
) -> tuple[Value, float]:
    test = as_function(callback)
    for visit in _visits(items, backwards):
        if truthy(await test(*visit)) is verdict:
            return visit[:2]
    return UNDEFINED, -1.0


async def _find(items: Array, callback: Value, *, backwards: bool, index: bool) -> Value:
    return (await _first(items, callback, backwards))[index]


METHODS.add("find", partial(_find, backwards=False, index=False))
METHODS.add("findIndex", partial(_find, backwards=False, index=True))
METHODS.add("findLast", partial(_find, backwards=True, index=False))
METHODS.add("findLastIndex", partial(_find, backwards=True, index=True))


@METHODS.define
async def some(items: Array, callback: Value) -> bool:
    return (await _first(items, callback))[1] >= 0


@METHODS.define
async def every(items: Array, callback: Value) -> bool:
    return (await _first(items, callback, verdict=False))[1] < 0


async def _reduce(items: Array, callback: Value, *initial: Value, backwards: bool) -> Value:
    combine, visits = as_function(callback), _visits(items, backwards)
    if not initial and not items:
        raise type_error("Reduce of empty array with no initial value")
    total = (initial or next(visits))[0]
    for visit in visits:
        total = await combine(total, *visit)
    return total


METHODS.add("reduce", partial(_reduce, backwards=False))
METHODS.add("reduceRight", partial(_reduce, backwards=True))


@METHODS.define
async def sort(items: Array, compare: Value) -> Array:
    items[:] = await to_sorted(items, compare)
    return items


@METHODS.define
async def to_sorted(items: Array, compare: Value) -> Array:
    meter().work(len(items))
    defined = meter().collect(item for item in items if item is not UNDEFINED)
    if compare is UNDEFINED:
        defined.sort(key=to_string)
    else:
        defined = await _merge_sort(defined, as_function(compare))
    return resize(defined, float(max(len(items), len(defined))))


async def _merge_sort(items: Array, compare: FunctionValue) -> Array:
    """Sort with an async comparison, which Python's own sort cannot await."""
    if len(items) < 2:
        return items
    left = await _merge_sort(items[: len(items) // 2], compare)
    right = await _merge_sort(items[len(items) // 2 :], compare)
    merged: Array = []
    taken = 0
    for item in left:
        while taken < len(right) and to_number(await compare(right[taken], item)) < 0:
            merged.append(right[taken])
            taken += 1
        merged.append(item)
    return merged + right[taken:]
