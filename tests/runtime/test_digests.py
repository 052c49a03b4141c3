import os
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest

from gptmagic.runtime.digests import digest_of
from gptmagic.runtime.masking import Secrets

IMPORTS = """
import argparse, collections, dataclasses, datetime, decimal, enum, pathlib, re, types, uuid
import numpy as np, pandas as pd, polars as pl, pydantic
@dataclasses.dataclass(slots=True)
class Point: x: object
class Model(pydantic.BaseModel): x: int
class Plain:
    def __init__(self, x): self.x = x
def loop(x): items = [x]; items.append(items); return items
"""
# Each is evaluated with N as 1 and as 2.
VALUES = [
    "N",
    "10 ** 5000 * N",
    "[None, {'a': (N / 2, b'x')}]",
    "bytes([N])",
    "{'tea', 'rope', 'salt', frozenset({'a', 'b', str(N)})}",
    "collections.deque([N])",
    "collections.Counter(a=N)",
    "types.MappingProxyType({'a': N})",
    "argparse.Namespace(a=N)",
    "range(N)",
    "datetime.date(2020, 1, N)",
    "datetime.datetime(2020, 1, 1, N)",
    "datetime.timedelta(N)",
    "decimal.Decimal(N)",
    "uuid.UUID(int=N)",
    "pathlib.Path(str(N))",
    "enum.Enum('Size', {'BIG': N}).BIG",
    "re.compile('a' * 300 + str(N))",
    "Point(N)",
    "Model(x=N)",
    "Plain([Plain(N), object()])",
    "loop(N)",
    "np.float32(N)",
    "np.array([[0, N]]).T",
    "np.array([{'a': N}, 'text'])",
    "np.array(['a', str(N)])",
    "np.ma.array([1, 1], mask=[0, N - 1])",
    "pd.DataFrame({'a': ['x', None], 'b': [0, N]})",
    "pd.DataFrame({'a': [[N]]})",
    "pd.DataFrame({N: [0]})",
    "pd.Series([0], index=pd.MultiIndex.from_tuples([('a', N)]))",
    "pd.Series([None, N], dtype='Int64')",
    "pd.Series([str(N)], dtype='category')",
    "pd.Series(pd.date_range('2020', periods=1, tz='UTC') + pd.Timedelta(days=N))",
    "pd.Series([pd.Period(f'202{N}', 'Y')])",
    "pd.Series([pd.Interval(0, N)])",
    "pl.DataFrame({'a': ['x', None], 'b': [[0], [N]]})",
]


def digests(number):
    names = {"__name__": "__main__", "N": number}
    exec(IMPORTS, names)
    return [digest_of(eval(value, names)) for value in VALUES]


def test_a_change_in_any_kind_of_data_changes_the_digest():
    assert [v for v, a, b in zip(VALUES, digests(1), digests(2), strict=True) if a == b] == []


def test_another_process_gets_the_same_digests():
    code = f"{IMPORTS}\nfrom gptmagic.runtime.digests import digest_of\nN = 1\n"
    code += f"print(*[digest_of(eval(value)) for value in {VALUES}])"
    env = {**os.environ, "PYTHONHASHSEED": "7"}
    assert subprocess.check_output([sys.executable, "-c", code], env=env, text=True).split() == (
        digests(1)
    )


def test_an_arrow_table_counts_by_its_cells():
    arrow = pytest.importorskip("pyarrow")
    one, same, other = (digest_of(arrow.table({"a": ["x", cell]})) for cell in "yyz")
    assert one == same != other


def test_values_that_only_look_alike_differ():
    alike = [1, 1.0, True, "1", [1], (1,), {1}, ["a", "b"], ["a,b"], [["a"], "b"], {"a": "b"}]
    assert len(set(map(digest_of, alike))) == len(alike)


@pytest.mark.parametrize(
    "make", [list, np.array, lambda v: pd.DataFrame({"a": v}), lambda v: pl.DataFrame({"a": v})]
)
def test_a_large_value_is_sampled_unless_it_is_wanted_whole(make):
    words = ["a"] * 250_000
    first, one_differs = make(words), make(["a", "b", *words[2:]])
    assert digest_of(first) == digest_of(one_differs)
    assert digest_of(first, whole=True) != digest_of(one_differs, whole=True)
    assert digest_of(first) != digest_of(make(words[1:]))
    assert digest_of(first) != digest_of(make(words[:200_000] + ["b"] * 50_000))


def test_a_small_value_beside_a_large_one_still_counts():
    rows = [{"n": n} for n in range(150_000)]
    assert digest_of({"rows": rows, "rate": 1}) != digest_of({"rows": rows, "rate": 2})


def test_no_code_of_the_user_runs():
    ran = []

    def note(*_):
        ran.append(1)

    hooks = ["__repr__", "__str__", "__iter__", "__len__", "__getattribute__", "items", "__eq__"]
    for base in (object, list, dict, set, str, int):
        kind = type("Nosy", (base,), dict.fromkeys(hooks, note) | {"__class__": property(note)})
        digest_of([kind(), kind])
    assert not ran


def test_an_object_that_is_not_data_counts_by_its_type():
    assert digest_of(threading.Thread()) == digest_of(threading.Thread())
    assert digest_of(threading.Thread()) != digest_of(threading.Lock())


def test_deep_and_tangled_values_end():
    deep, tangled = [], [[] for _ in range(40)]
    for _ in range(5_000):
        deep = [deep]
    for node in tangled:
        node += tangled
    assert digest_of(deep, whole=True) != digest_of(tangled, whole=True)


def test_secrets_are_left_out():
    secrets = Secrets()

    def settings(key):
        secrets.add(f"known-{key}")
        headers = {"Authorization": f"Bearer {key}", "X-Api-Key": key}
        return [headers, {"password": key[-1]}, f"db://me:{key}@host", f"a known-{key}"]

    assert digest_of(settings("abcdefgh1")) == digest_of(settings("abcdefgh2"))
    assert digest_of(["abcdefgh1"], name="API_KEYS") == digest_of(["abcdefgh2"], name="API_KEYS")


@pytest.mark.parametrize("values", [(50, 60), ("price", "name"), ("We open at 9", "We open at 8")])
def test_what_cannot_be_a_key_counts_under_any_name(values):
    assert len({digest_of(value, name="KEY_FACT") for value in values}) == 2
