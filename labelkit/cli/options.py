"""The options that several commands share."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Literal

from typer import BadParameter, Option

from labelkit.data.registry import get_kinds


def _parse_kind(name: str) -> str:
    if name not in get_kinds():
        raise BadParameter(f"{name!r} is not one of {', '.join(map(repr, get_kinds()))}.")
    return name


OutputDirectory = Annotated[Path, Option(help="The output directory.", metavar="DIR")]
Encoder = Annotated[
    str | None,
    Option(
        help="Embed text and images with a pretrained model: auto, a Hugging Face model id or a directory.",
        metavar="NAME",
    ),
]
Gold = Annotated[
    list[Path] | None,
    Option(help="Gold labels: a table of item and label. Repeatable; later files take precedence."),
]
Images = Annotated[
    Path | None, Option(help="The directory of the images, if it is not that of the input.", metavar="DIR")
]
Item = Annotated[
    list[str] | None, Option(help="The item id column, if it is not detected; repeatable.", metavar="COLUMN")
]
Annotator = Annotated[
    str | None, Option(help="The annotator column, or a wide table's columns.", metavar="COLUMN")
]
Layout = Annotated[
    Literal["long", "wide", "annotator-rows", "counts", "lists", "annotator-files"] | None,
    Option(help="The layout of the table. By default it is detected.", metavar="NAME"),
]
Header = Annotated[
    bool | None,
    Option("--header/--no-header", help="Whether the first row is a header. By default it is detected."),
]
Missing = Annotated[
    str | None, Option(help='A label that means no answer, such as -1 or NA. "" makes these classes.')
]
Kind = Annotated[
    str | None,
    Option(
        help="The kind of answer, if it is not detected.",
        parser=_parse_kind,
        metavar=f"<{'|'.join(get_kinds())}>",
    ),
]
DateOrder = Annotated[
    Literal["day-first", "month-first"] | None,
    Option(help="How to read dates such as 01/02/2024, if their column is ambiguous."),
]
LabelKind = Annotated[
    Literal["choice"] | None, Option(help="Treat labels that look like numbers or sets as classes.")
]
Encoding = Annotated[
    str | None, Option(help="The encoding of the text files. By default it is detected.", metavar="NAME")
]
Label = Annotated[
    str | None, Option(help="The label column, or the question in an export.", metavar="COLUMN")
]
ExactLabels = Annotated[
    bool, Option("--exact-labels", help="Do not merge labels that differ only in case or whitespace.")
]
Format = Annotated[
    Literal["csv", "parquet"], Option("--format", help="The file format of the output tables.")
]
RandomGold = Annotated[
    list[Path] | None,
    Option(help="Gold labels of a random sample, such as the spot check. Repeatable.", metavar="FILE"),
]
Require = Annotated[
    list[str] | None,
    Option(
        help='Exit with code 3 unless a condition such as "items>=100" holds. Repeatable.', metavar="RULE"
    ),
]
Tasks = Annotated[
    int | None,
    Option(min=1, help="Also write up to N Label Studio tasks of each list of items.", metavar="N"),
]
Seed = Annotated[
    int,
    Option(min=0, max=2**31, help="The random seed. The same seed gives the same result.", show_default=True),
]


def apply_date_order(order: Literal["day-first", "month-first"] | None) -> AbstractContextManager[None]:
    """Return a context in which ambiguous dates are parsed in `order`, if it is given."""
    if order is None:
        return nullcontext()
    from labelkit.models.dates import assume_date_order  # loads pandas

    return assume_date_order(order)


def split_names(joined: str | None) -> list[str] | None:
    """Split the comma-separated option value `joined` into stripped names."""
    return None if joined is None else [name.strip() for name in joined.split(",")]
