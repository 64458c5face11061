import numpy as np
import pandas as pd
import pytest

from labelkit.io.parsing.cells import TEXT_DTYPE, format_cell, to_text

COLUMNS = {
    "strings": pd.Series(["a", None, "é"], dtype="string"),
    "string objects": pd.Series(["a", None, np.nan, pd.NA], dtype=object),
    "strings and a float32 NaN": pd.Series(["a", np.float32("nan")], dtype=object),
    "missing objects": pd.Series([None, np.nan], dtype=object),
    "mixed objects": pd.Series(["a", 1, True, 2.5, [1], None], dtype=object),
    "integer objects": pd.Series([-1, None, np.nan, np.int8(3)], dtype=object),
    "large integer objects": pd.Series([2**70, np.uint64(2**63)], dtype=object),
    "integer and boolean objects": pd.Series([1, True], dtype=object),
    "no objects": pd.Series([], dtype=object),
    "nullable integers": pd.Series([-1, None], dtype="Int64"),
    "large integers": pd.Series([2**64 - 1], dtype="uint64"),
    "integral floats": pd.Series([-0.0, 3.0, np.nan, 2.0**53]),
    "large floats": pd.Series([1e30, 2.0**63]),
    "fractions": pd.Series([1.0, 1e-7, np.inf]),
    "categories": pd.Series(["a", None], dtype="category"),
    "booleans": pd.Series([True, False]),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_to_text_equals_format_cell_on_each_cell(name):
    column = COLUMNS[name].rename("cells").set_axis(COLUMNS[name].index + 5)
    expected = pd.Series(list(map(format_cell, column)), column.index, TEXT_DTYPE, "cells")
    pd.testing.assert_series_equal(to_text(column), expected)
