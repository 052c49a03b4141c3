"""Equal values are equal whatever types hold them, and no others are."""

import json
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from itertools import combinations, product
from pathlib import Path
from typing import NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pydantic import BaseModel, Field, RootModel, SecretStr

from gptmagic.evals.equality import as_label, is_equal, is_missing
from gptmagic.runtime.tables import Table
from gptmagic.runtime.values import Converter, Purpose

Team = Enum("Team", {"BILLING": "Payments", "BUG": 12})
Crossed = Enum("Crossed", {"LEFT": "right", "RIGHT": "left"})
ID = UUID("12345678-1234-5678-1234-56781234abcd")
AUTUMN = datetime(2026, 10, 25, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"))  # it comes twice


class Tagged(BaseModel):
    tags: set[str] = Field(serialization_alias="Labels")


@dataclass
class Tags:
    tags: frozenset[str]


class Point(NamedTuple):
    x: float
    y: float | None


# The values of a line are equal and have one label. Those of different lines are unequal.
GROUPS = [
    [date(2026, 3, 4), datetime(2026, 3, 4), pd.Timestamp("2026-03-04"), "2026-03-04 00:00"],
    [date(2026, 3, 1), np.datetime64("2026-03"), np.datetime64("2026-03-01", "ns"), "2026-03-01"],
    [datetime(2026, 3, 4, 9, 30), np.datetime64("2026-03-04T09:30"), "2026-03-04T09:30:00"],
    [datetime(2026, 3, 4, 9, 30, 0, 1), pd.Timestamp("2026-03-04 09:30:00.000001")],
    [
        datetime(2026, 3, 4, 9, 30, tzinfo=UTC),
        pd.Timestamp("2026-03-04 10:30", tz="Europe/Berlin"),
        "2026-03-04t09:30z",
        "2026-03-04T04:30:00-05:00",
    ],
    [AUTUMN, "2026-10-25T00:30:00Z"],
    [AUTUMN.replace(fold=1), "2026-10-25T01:30:00Z"],
    [time(9, 30), "09:30:00"],
    [timedelta(minutes=90), pd.Timedelta("90min"), np.timedelta64(90, "m"), "PT1H30M"],
    [timedelta(days=-400, microseconds=5)],
    [0.1, np.float32(0.1), np.float16(0.1), Decimal("0.10"), Fraction(1, 10), "0.1"],
    [Decimal("0.1000000000000000000001")],
    [Fraction(1, 3), 1 / 3],
    [1, 1.0, True, np.True_, np.uint8(1), np.longdouble(1), Decimal("1.00"), np.array(1)],
    [1.0000001],
    [0, -0.0, False, " False"],
    [2, "2"],
    [100, Decimal("1E+2"), 1e2],
    [2**53, float(2**53)],
    [2**53 + 1, Decimal(2**53 + 1), str(2**53 + 1)],
    [10**400],
    [float("inf"), Decimal("Infinity"), "inf"],
    [1 + 2j],
    ["7"],
    ["007"],
    ["caf\u00e9", "CAFE\u0301", "café".encode(), np.str_("Café ")],
    ["x²"],
    ["x2"],
    ["none"],
    [None, float("nan"), Decimal("NaN"), pd.NA, pd.NaT, np.datetime64("NaT", "s"), np.ma.masked],
    [ID, str(ID).upper()],
    [Path("notes.txt"), "notes.txt"],
    [Team.BILLING, "payments"],
    [Team.BUG, 12],
    [{"b", "A"}, frozenset("ab"), ["a", "b"], np.array(["a", "b"]), RootModel[set[str]]({*"ab"})],
    [["c", "d"], ("c", "d"), pd.Series(["c", "d"]), pl.Series(["c", "d"])],
    [["d", "c"]],
    [[], set(), np.array([])],
    [[0.1, None], np.array([0.1, np.nan], "f4"), np.array([np.float32(0.1), pd.NA], object)],
    [[date(2026, 3, 4)], np.array(["2026-03-04"], "M8[ns]"), pd.to_datetime(["2026-03-04"])],
    [[timedelta(hours=1)], np.array([1], "m8[h]")],
    [Tagged(tags={"b", "a"}), Tags(frozenset("ab")), {"tags": ["a", "b"]}],
    [Point(0.3, None), {"y": float("nan"), "x": np.float32(0.3)}],
    [{"x": 0.3}],
    [{1: "a", date(2026, 3, 4): "b"}, {"1": "a", "2026-03-04": "b"}],
]


@pytest.mark.parametrize("group", GROUPS)
def test_equal_values_are_equal_and_have_one_label(group):
    assert [pair for pair in product(group, group) if not is_equal(*pair)] == []
    assert len(set(map(as_label, group))) == 1


def test_no_other_values_are_equal():
    pairs = [pair for groups in combinations(GROUPS, 2) for pair in product(*groups)]
    assert [(a, b) for a, b in pairs if is_equal(a, b) or is_equal(b, a)] == []
    assert len({as_label(group[0]) for group in GROUPS}) == len(GROUPS)


@pytest.mark.parametrize("group", GROUPS)
def test_a_value_equals_its_json_form(group):
    for value in group:
        data = json.loads(json.dumps(Converter(Purpose.WHOLE, lambda _: "").convert(value)))
        assert is_equal(value, data), data
        assert is_equal(data, value), data


@pytest.mark.parametrize(
    ("one", "other", "verdict"),
    [
        (date(2026, 3, 4), datetime(2026, 3, 4, tzinfo=timezone(timedelta(hours=9))), True),
        (time(9, 30), "09:30", True),
        (timedelta(minutes=90), "1:30:00", True),
        (timedelta(seconds=90), "90", False),
        ("007", 7, True),
        ("4.50", Decimal("4.5"), True),
        ("1.10", "1.1", False),
        ("sNaN", 1, False),
        ("1e999999999", Fraction(1, 3), False),
        ("1/0", 1, False),
        (np.float32(0.1), float(np.float32(0.1)), True),
        (ID, ID.hex, True),
        (Path("a/b"), "a//b/", True),
        (Team.BUG, "bug", True),
        (Crossed.LEFT, "left", False),
        ({"a", "b"}, ["B", "a", "b"], True),
        ({"a", "b"}, ["a"], False),
        ({"a", "b"}, '["b", "a"]', True),
        ({"a"}, "a", False),
        ({7}, ["007"], True),
        (["a", "a"], ["a"], False),
        (Tagged(tags={"a", "b"}), {"tags": ["b", "a", "a"]}, True),
        (Tagged(tags={"a"}), {"Labels": ["a"]}, True),
        (Tags(frozenset("ab")), {"tags": np.array(["b", "a"])}, True),
        (Point(1, 2), [1, 2], True),
        (Tags(SecretStr("a")), Tags(SecretStr("b")), False),
    ],
)
def test_values_that_no_label_could_match(one, other, verdict):
    assert (is_equal(one, other), is_equal(other, one)) == (verdict, verdict)


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([0.1], dtype="float32").astype("category"),
        pd.Series([0.1], dtype="Float32").astype("category"),
        pd.Series([0.1], dtype="Sparse[float32]"),
        pd.Series([np.float32(0.1)], dtype=object),
        pl.Series([0.1], dtype=pl.Float32),
    ],
)
def test_a_narrow_float_in_any_column_is_the_number_that_it_prints(column):
    assert is_equal(Table(column.to_frame("x")).rows(), [{"x": 0.1}])


def test_what_is_missing():
    nulls = [None, np.nan, np.float16("nan"), np.longdouble("nan"), Decimal("sNaN"), pd.NA, pd.NaT]
    nulls += [
        np.timedelta64("NaT", "s"),
        np.ma.masked,
        np.array(np.nan),
        "",
        " \n",
        np.str_(""),
        b"",
    ]
    assert [value for value in nulls if not is_missing(value)] == []
    labels = [0, False, [], {}, set(), "none", "NA", "nan", np.array([np.nan]), timedelta()]
    assert [value for value in labels if is_missing(value)] == []


def test_arrow_values():
    arrow = pytest.importorskip("pyarrow")
    narrow = arrow.array([0.1, None], arrow.float32())
    record = arrow.struct({"x": arrow.list_(arrow.float32())})
    for column in (narrow, narrow.dictionary_encode(), narrow.cast(arrow.float16())):
        assert is_equal(column, [0.1, None])
        assert is_equal(arrow.table({"x": column}), [{"x": 0.1}, {"x": None}])
        assert list(map(is_missing, column)) == [False, True]
    assert is_equal(arrow.scalar({"x": [0.1]}, record), {"x": [0.1]})
    assert is_equal(arrow.scalar([("a", 1)], arrow.map_(arrow.utf8(), arrow.int8())), {"a": 1})
    assert is_equal(arrow.scalar(datetime(2026, 3, 4), arrow.timestamp("ns")), "2026-03-04")
    assert is_missing(arrow.scalar(None))
