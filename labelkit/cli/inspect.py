"""Print the output of `labelkit inspect`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from labelkit.cli.terminal import print_line, print_table
from labelkit.core.errors import format_count, format_values
from labelkit.data.registry import get_kind

if TYPE_CHECKING:
    from labelkit.workflows.inspect import Preview

MAX_DISPLAYED_CLASSES = 12
MAX_CELL_CHARACTERS = 60


def print_inspection(previews: Mapping[str, Preview]) -> None:
    """Print the sizes, kind, classes, notes and first rows of each question in `previews`."""
    for name, preview in previews.items():
        print_line(
            f"{name}: {', '.join(format_count(size, noun) for noun, size in preview.sizes.items())}", "bold"
        )
        print_line(f"Kind: {preview.kind} (each answer is {get_kind(preview.kind).description})")
        print_line(_format_classes(preview))
        if preview.content:
            print_line(f"Content: {format_values(preview.content, MAX_DISPLAYED_CLASSES)}")
        if preview.skipped:
            print_line(
                "Not votes: "
                + ", ".join(f"{reason} ({count:,})" for reason, count in preview.skipped.items())
            )
        for note in preview.notes:
            print_line(note)
        print_line()
        print_table(
            list(preview.first_rows),
            ([_format_cell(cell) for cell in row] for row in preview.first_rows.itertuples(index=False)),
        )
        print_line()


def _format_classes(preview: Preview) -> str:
    counts, codec = preview.class_counts, get_kind(preview.kind).codec
    if codec.accepts_order and len(counts) > MAX_DISPLAYED_CLASSES:
        return f"Ratings: {len(counts):,} values, from {counts.index[0]} to {counts.index[-1]}"
    if not codec.accepts_order:
        counts = counts.sort_values(ascending=False, kind="stable")
    listed = ", ".join(
        f"{_format_cell(name)} ({count:,})" for name, count in counts.head(MAX_DISPLAYED_CLASSES).items()
    )
    suffix = (
        f" and {len(counts) - MAX_DISPLAYED_CLASSES:,} more" if len(counts) > MAX_DISPLAYED_CLASSES else ""
    )
    is_numeric = codec.is_categorical and len(counts) > 2 and counts.index.dtype.kind in "iuf"
    advice = ". If these numbers are a scale, pass --kind rating." if is_numeric else ""
    return f"{'Levels' if codec.accepts_order else 'Classes'}: {listed}{suffix}{advice}"


def _format_cell(value: object) -> str:
    text = (", ".join(map(str, value)) or "(empty set)") if isinstance(value, tuple) else str(value)
    return text if len(text) <= MAX_CELL_CHARACTERS else text[: MAX_CELL_CHARACTERS - 3] + "..."
