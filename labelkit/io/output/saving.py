"""Save a workflow's tables and summary as one directory."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from labelkit.core.errors import InputError
from labelkit.io.output.files import Writer, write_directory
from labelkit.io.output.writers import write_table

type TableFormat = Literal["csv", "parquet"]


def save_result(
    directory: str | Path,
    tables: Mapping[str, pd.DataFrame],
    table_format: TableFormat,
    summary: dict[str, Any],
    inputs: Iterable[Path],
    other_files: Mapping[str, Writer],
) -> None:
    """Write a result's tables and other files atomically with `write_directory`.

    Args:
        directory: The destination, which is created if necessary.
        tables: The tables by file stem.
        table_format: "csv" or "parquet", which is also the tables' file extension.
        summary: The contents of `SUMMARY_FILE`, with the key "command".
        inputs: Paths that must not be replaced.
        other_files: The writer of each other file, by name.
    """
    if table_format not in ("csv", "parquet"):
        raise InputError(f'The table format must be "csv" or "parquet", not {table_format!r}.')
    files: dict[str, Writer] = {
        f"{name}.{table_format}": partial(write_table, table) for name, table in tables.items()
    }
    write_directory(Path(directory), files | dict(other_files), summary, inputs)
