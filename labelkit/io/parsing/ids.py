"""Parse cells as ids, keeping `007` distinct from `7`."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from labelkit.core.arrays import IntArray
from labelkit.core.arrow import to_arrow
from labelkit.data.codes import encode_values, sort_codes
from labelkit.io.parsing.cells import WHOLE_NUMBER, factorize_text, to_text
from labelkit.io.parsing.formulas import unescape_formulas
from labelkit.io.parsing.labels import UNAMBIGUOUS_MISSING_MARKERS

_POWERS_OF_TEN = 10 ** np.arange(1, 19)


def encode_ids(column: pd.Series, name: str, *, typed: bool = False) -> tuple[IntArray, pd.Index]:
    """Encode a column of ids.

    Args:
        column: The cells.
        name: The name of the returned index.
        typed: Whether to keep the cells' type.

    Returns:
        The codes and the sorted ids: integers if every cell is a canonical integer, otherwise stripped text.
    """
    if typed:
        return encode_values(column, name)
    text = to_text(column)
    if (numbers := _parse_canonical_integers(text)) is not None:
        return encode_values(pd.Series(numbers, copy=False), name)
    # Only the distinct values are cleaned, which is what keeps large files fast.
    codes, distinct = factorize_text(text)
    texts = pd.Series(distinct)
    ids = _normalize_ids(texts)
    if not ids.equals(texts):
        merged, distinct = pd.factorize(ids)
        codes = merged[codes]
    return sort_codes(codes, pd.Index(pa.array(distinct).to_pandas()), name)


def parse_item_index(column: pd.Series, *, typed: bool = False) -> pd.Index:
    """Parse a column of item ids as `encode_ids` does.

    Args:
        column: The cells.
        typed: Whether to keep the cells' type.

    Returns:
        An index named "item" with an id per row. A blank cell is a missing value.
    """
    if not typed:
        # These ids seldom repeat, so codes would only cost time and memory.
        text = to_text(column)
        if (numbers := _parse_canonical_integers(text)) is not None:
            return pd.Index(numbers, name="item", copy=False)
        if not (cleaned := _normalize_ids(text.reset_index(drop=True))).hasnans:
            return pd.Index(to_arrow(cleaned).to_pandas(), name="item")
    codes, ids = encode_ids(column, "item", typed=typed)
    if codes.min(initial=0) < 0:
        ids = pd.Index([*ids, None], dtype=object, name=ids.name)
    return ids.take(codes)


def _normalize_ids(texts: pd.Series) -> pd.Series:
    ids = unescape_formulas(texts).str.strip()
    is_present = ~ids.isin(["", *UNAMBIGUOUS_MISSING_MARKERS])
    present = ids if is_present.all() else ids[is_present]
    if all(sample.str.fullmatch(WHOLE_NUMBER.pattern).all() for sample in (present.head(20), present)):
        present = present.str.replace(r"[.,]0+$", "", regex=True).astype(pd.ArrowDtype(pa.int64()))
    return present if len(present) == len(ids) else present.reindex(ids.index)


def _parse_canonical_integers(text: pd.Series) -> np.ndarray | None:
    cells = to_arrow(text)
    try:
        cells[:100].cast(pa.int64())
        numbers = np.asarray(cells.cast(pa.int64()))
    except pa.ArrowInvalid:
        return None
    if not len(numbers) or numbers.min() < 0 or pc.any(pc.starts_with(cells, "0x", ignore_case=True)).as_py():
        return None
    # No spelling is shorter than the canonical one, so equal total lengths mean that all are canonical.
    digit_count = len(numbers) + sum(
        np.count_nonzero(numbers >= power) for power in _POWERS_OF_TEN[numbers.max() >= _POWERS_OF_TEN]
    )
    return numbers if digit_count == pc.sum(pc.binary_length(cells)).as_py() else None
