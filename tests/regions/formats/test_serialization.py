import json

import pandas as pd
import pytest

from labelkit.regions.formats.serialization import format_strings


@pytest.mark.parametrize("convert", [list, pd.Series])
def test_format_strings_equals_json_dumps(convert):
    texts = [*(f"a{chr(code)}" for code in range(130)), "", "😀\u2028"]
    expected = [json.dumps(text, ensure_ascii=False) for text in texts]
    assert format_strings(convert([*texts, None])).to_pylist() == [*expected, None]
