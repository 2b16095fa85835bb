"""A file of prices as people save it, read by the tutorial's own code."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pymc_abcfc.series import read_series

TUTORIAL = (Path(__file__).parents[1] / "docs/tutorial.md").read_text()
(READING,) = (x for x in re.findall(r"```python\n(.*?)```", TUTORIAL, re.DOTALL) if "read_csv" in x)
PRICES = pd.DataFrame(
    {"date": pd.bdate_range("2024-01-02", periods=5), "close": [1000.5, 1010.25, 990, 995.75, 1001]}
)
CLEAN = PRICES.to_csv(index=False)


def read(text, folder, monkeypatch):
    monkeypatch.chdir(folder)
    Path("prices.csv").write_bytes(text.encode())
    namespace = {}
    exec(READING, namespace)
    return read_series(namespace["returns"], name="returns")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        *(PRICES.to_csv(index=False, sep=sep) for sep in ";\t"),
        *(PRICES.to_csv(index=False, date_format=x) for x in ("%Y/%m/%d", "%Y%m%d", "%Y-%m-%d %X")),
        PRICES[::-1].to_csv(index=False),
        PRICES.assign(volume=7).to_csv(),
        PRICES.to_csv(index=False, quoting=1),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n2024-01-04", "\n\n,\n2024-01-04") + ",\n\n",
    ],
)
def test_the_same_result(text, tmp_path, monkeypatch):
    series = read(text, tmp_path, monkeypatch)
    np.testing.assert_allclose(series.values[:, 0], 100 * np.log(PRICES["close"]).diff())
    assert (series.index == PRICES["date"]).all()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Closing prices\n" + CLEAN, "columns expected but not found"),
        (PRICES.to_csv(index=False, sep="|"), "columns expected but not found"),
        (PRICES.to_csv(index=False, date_format="%d/%m/%Y"), "02/01/2024 is not ISO8601"),
        (PRICES.to_csv(index=False, date_format="%d %b %Y"), "02 Jan 2024 is not ISO8601"),
        (PRICES.to_csv(index=False, sep=";", decimal=","), "convert string to float: '1000,5'"),
        (CLEAN.replace("990.0", "."), "convert string to float: '.'"),
        (CLEAN + "2024-01-08,1001\n", "repeats the date"),
    ],
)
def test_an_error_that_names_the_cause(text, cause, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match=cause):
        read(text, tmp_path, monkeypatch)
