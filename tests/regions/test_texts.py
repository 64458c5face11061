import pandas as pd
import pytest

from labelkit import InputError
from labelkit.kinds.span.geometry import GEOMETRY
from labelkit.regions.cells import parse_cells
from labelkit.regions.texts import read_texts, tokenize_texts


def test_tokens_are_words_or_unspaced_characters():
    texts = pd.Series(["Zoe\u0308 met 😀 O'Neil\r\n", None, "在北京ABC", "ไทย"])
    tokens = tokenize_texts(texts)
    words = [tokens.vocabulary[word] for word in tokens.words]
    assert words == ["Zoe\u0308", "met", "😀", "O", "'", "Neil", "在", "北", "京", "ABC", "ไ", "ท", "ย"]
    assert tokens.offsets.tolist() == [0, 6, 6, 10, 13]


def test_token_ranges_cover_partial_words_and_stop_at_text_end():
    tokens = tokenize_texts(pd.Series(["in New York", "to Rome"]))
    cells = ['[{"start":4,"end":50,"label":"LOC"}]', '[{"start":3,"end":7,"label":"LOC"}]']
    first, stop = tokens.find_token_ranges(parse_cells(pd.Series(cells), GEOMETRY))
    assert tokens.get_coordinates(first, stop).tolist() == [[3, 11], [3, 7]]


def test_read_texts_aligns_by_id_and_rejects_ambiguous_columns():
    table = pd.DataFrame({"item": [2, 1], "text": ["b", " a "], "source": ["x", "y"]})
    assert read_texts(table, pd.Index([1, 3])).fillna("absent").tolist() == [" a ", "absent"]
    with pytest.raises(InputError, match="one text"):
        read_texts(table.rename(columns={"text": "first"}), pd.Index([1]))
