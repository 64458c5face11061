"""JSON and JSON Lines as a table whose cells keep their values."""

import gc
import json
import re
from typing import Any

import pandas as pd

from labelkit.core.errors import InputError
from labelkit.io.formats.limits import MAX_NESTING_DEPTH, validate_expansion
from labelkit.io.layouts.names import has_role_name

_NOT_SPACE = re.compile(r"\S")


def read_json(text: bytes) -> pd.DataFrame:
    """Parse `text`, which is one JSON document or one per line, holding records or columns by name."""
    decoder, documents, position, source = json.JSONDecoder(), [], 0, text.decode()
    try:
        while start := _NOT_SPACE.search(source, position):
            document, position = decoder.raw_decode(source, start.start())
            documents.append(document)
        is_too_deep = _is_too_deep(documents)
    except json.JSONDecodeError as error:
        raise InputError(f"It is not valid JSON at line {error.lineno}: {error.msg}.") from error
    except RecursionError:
        is_too_deep = True
    if is_too_deep:
        raise InputError(f"It nests more than {MAX_NESTING_DEPTH} levels deep, which no export does.")
    records = documents if len(documents) > 1 else _extract_records(documents[0])
    if records and all(isinstance(record, list) for record in records):  # a matrix, or each item's votes
        is_matrix = len(set(map(len, records))) == 1
        records = [
            {f"column{index}": cell for index, cell in enumerate(row, 1)} if is_matrix else {"values": row}
            for row in records
        ]
    if not records or not all(isinstance(record, dict) for record in records):
        raise InputError("It must hold a list of objects, or one object on each line.")
    validate_expansion(8 * len(records) * len({key for record in records for key in record}), len(text))
    frame = pd.DataFrame(records, dtype=object)
    return frame.where(frame.notna(), None)


def _is_too_deep(values: list[Any]) -> bool:
    """Return whether `values` nest beyond the limit, which keeps later recursion over a cell within the stack."""
    for _ in range(MAX_NESTING_DEPTH):
        values = gc.get_referents(*values)  # the elements of each list and dict, without a loop in Python
    return any(isinstance(value, list | dict) for value in values)


def _extract_records(document: Any) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else []
    if {"images", "annotations"} <= document.keys():  # COCO, whose lists are not columns
        return [document]
    values = list(document.values())
    is_api_page = isinstance(document.get("data"), list) and isinstance(document.get("meta"), dict)
    if is_api_page:
        return list(document["data"])
    if len(values) == 1 and isinstance(values[0], list) and "answers" not in document:
        return values[0]
    has_column_names = any(
        has_role_name(key, "item", "annotator", "label", "gold") for key in list(document)[:100]
    )
    if len(values) > 1 and all(isinstance(value, list) for value in values):
        has_records = all(isinstance(cell, dict) for value in values for cell in value[:1])
        is_table = len(set(map(len, values))) == 1 and (has_column_names or len(values[0]) > len(values))
        if is_table and not has_records:
            return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
        if not has_column_names:
            return [{"id": key, "values": value} for key, value in document.items()]
    if values and all(isinstance(value, dict) for value in values):
        rows = list(values[0])  # pandas' default is {column: {row: value}}
        is_numbered = rows == list(map(str, range(len(rows)))) and len(rows) > len(values)
        has_scalars = not any(isinstance(cell, dict) for cell in values[0].values())
        is_frame = (has_column_names and all(map(str.isdigit, rows))) or (is_numbered and has_scalars)
        if is_frame and all(list(value) == rows for value in values):
            return [{name: column[row] for name, column in document.items()} for row in rows]
        if all(isinstance(value, dict) for record in values for value in record.values()):
            return [{"id": key, "values": record} for key, record in document.items()]
        return [{"id": key} | record for key, record in document.items()]
    if (
        len(values) > 1
        and not has_column_names
        and not any(isinstance(value, list | dict) for value in values)
    ):
        return [{"id": key, "value": value} for key, value in document.items()]
    return [document]
