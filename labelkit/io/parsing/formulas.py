"""Escape cells that a spreadsheet would run as formulas with an apostrophe, and remove it on reading."""

import re

import pandas as pd

_FORMULA = r"'*[ \n]*[=+\-@\t\r]"
_NON_FORMULA = r"[+\-]+|[+\-]?(\d+[.,]?\d*|[.,]\d+)([eE][+\-]?\d+)?"


def escape_formulas(texts: pd.Series) -> pd.Series:
    """Prefix an apostrophe to each of `texts` that a spreadsheet would evaluate."""
    if not (has_operator := texts.str.match(_FORMULA)).any():
        return texts
    is_formula = (has_operator & ~texts.str.fullmatch(f"(?:{_NON_FORMULA})")).fillna(False)
    return texts.mask(is_formula, "'" + texts) if is_formula.any() else texts


def unescape_formulas(texts: pd.Series) -> pd.Series:
    """Reverse `escape_formulas` on `texts`."""
    if not texts.str.startswith("'").any():
        return texts
    return texts.mask(texts.str.match("'" + _FORMULA).fillna(False), texts.str.slice(1))


def unescape_formula(text: str) -> str:
    """Reverse `escape_formulas` on one `text`."""
    return text[1:] if re.match("'" + _FORMULA, text) else text
