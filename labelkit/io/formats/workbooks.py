"""A sheet of an xlsx workbook as a table of text."""

import io

import pandas as pd
from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from labelkit.core.errors import InputError, format_values
from labelkit.io.formats.grid import build_frame_from_rows, find_header, generate_header
from labelkit.io.formats.limits import validate_workbook
from labelkit.io.parsing.cells import format_cell


def read_workbook(data: bytes, sheet: str | None, header: bool | None) -> dict[str, tuple[pd.DataFrame, int]]:
    """Read sheets of an xlsx workbook as tables of text.

    Args:
        data: The file's contents.
        sheet: The sheet's name, or None for each visible sheet that holds a table.
        header: Whether the sheets have a header row, or None to detect that.

    Returns:
        By sheet name, the table and the number of rows above its header.
    """
    validate_workbook(data)
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    sheets = {name: workbook.get_sheet_by_name(name, load_merged_cells=True) for name in workbook.sheet_names}
    visible = [each.name for each in workbook.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
    tables = [name for name in visible if sheets[name].width > 1 and sheets[name].height > 1]
    names = [sheet] if sheet is not None else tables or visible[:1] or [""]
    if names[0] not in sheets:
        raise InputError(f"It has no sheet {names[0]!r}, only {format_values(sheets, 10)}.")
    return {name: _read_sheet(sheets[name], header) for name in names}


def _read_sheet(sheet: CalamineSheet, header: bool | None) -> tuple[pd.DataFrame, int]:
    rows = [[format_cell(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    # A merged cell fills all its rows.
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or []:
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    if names := generate_header(rows, header):
        return build_frame_from_rows(names, rows), 0
    header_index = find_header(rows)
    return build_frame_from_rows(rows[header_index], rows[header_index + 1 :]), header_index
