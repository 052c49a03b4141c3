"""Numbers and rows reach the model, and come back, as the user has them."""

import json
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pydantic
import pytest

from gptmagic import Agent, GPTScriptError

PRICE = "Param: price: a price\n\nIs ${price} fair?"
LONG = "12345678901234567890.123456789"


def inputs(model):
    return [json.loads(request["messages"][-1]["content"]) for request in model.requests]


@pytest.mark.parametrize(
    ("value", "sent"),
    [
        (np.float32(19.99), 19.99),
        (np.float16(0.1), 0.1),
        (np.array([[19.99]], "float32"), [[19.99]]),
        (pd.array([19.99], "Float32"), [19.99]),
        (pd.Series([0.1], dtype="float16"), [0.1]),
        (pl.Series([[19.99]], dtype=pl.List(pl.Float32)), [[19.99]]),
        (pl.Series([{"a": 19.99}], dtype=pl.Struct({"a": pl.Float32})), [{"a": 19.99}]),
        (np.array([19.989999771118164]), [19.989999771118164]),
    ],
)
def test_a_narrow_float_goes_as_it_is_printed(scripted, value, sent):
    model = scripted("Yes.")
    Agent(PRICE)(price=value)
    assert inputs(model) == [{"price": sent}]


@pytest.mark.parametrize("library", [pd, pl])
def test_a_row_has_a_narrow_float_as_it_is_printed(scripted, library):
    model = scripted("Yes.")
    Agent(PRICE).each(library.DataFrame({"price": np.array([19.99], "float32")})).wait()
    assert inputs(model) == [{"price": 19.99}]


class Bill(pydantic.BaseModel):
    sums: list[Decimal | None]
    other: Any


def test_a_decimal_answer_keeps_its_digits(scripted):
    scripted(LONG, f'{{"sums": [{LONG}, 0.1, null], "other": {LONG}}}')
    assert Agent("Sum it.", schema=Decimal)() == Decimal(LONG)
    bill = Agent("Bill it.", schema=Bill)()
    assert (bill.sums, bill.other) == ([Decimal(LONG), Decimal("0.1"), None], float(LONG))


def test_a_dask_frame_gives_its_rows(scripted):
    pytest.importorskip("pyarrow")
    import dask.dataframe

    model = scripted(lambda _: "Yes.")
    frame = dask.dataframe.from_pandas(pd.DataFrame({"price": [3, 4]}), npartitions=2)
    Agent(PRICE, force_sequential=True).each(frame).wait()
    assert inputs(model) == [{"price": 3}, {"price": 4}]


def test_a_frame_that_would_give_its_column_names_is_refused():
    class Frame:
        columns = ("price", "shop")

        def __iter__(self):
            return iter(self.columns)

    with pytest.raises(GPTScriptError, match="only the names of its columns"):
        Agent(PRICE).each(Frame())


@pytest.mark.parametrize("text", ["sep=,\nprice,a;b\n3,4", '\ufeff"sep=;"\r\nprice;a,b\r\n3;4'])
def test_excels_first_line_names_the_delimiter(command, scripted, text):
    model = scripted("Yes.")
    Path("rows.csv").write_bytes(text.encode())
    Path("fair.gpt").write_text(PRICE)
    assert command(["--each", "rows.csv", "fair.gpt"])[0] == 0
    assert inputs(model) == [{"price": "3"}]
