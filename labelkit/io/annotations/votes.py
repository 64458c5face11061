"""`read_annotations` and `read_questions`: votes from any number of files, in any supported layout."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from labelkit.core.arrow import release_arrow_memory
from labelkit.core.errors import InputError, format_values, prefix_errors
from labelkit.core.progress import report_progress
from labelkit.data.annotations import Annotations, Repeats
from labelkit.data.forms import Form
from labelkit.data.kinds import LevelOrder, resolve_stated_kind
from labelkit.data.registry import load_file_formats
from labelkit.io.annotations.assembly import ParseOptions, assemble_annotations
from labelkit.io.annotations.questions import CollectedQuestions, collect_questions
from labelkit.io.annotations.task_exports import select_user_prefix
from labelkit.io.formats.sources import is_table_name
from labelkit.io.layouts.extract import ReadOptions, build_multiple_questions_error
from labelkit.io.layouts.names import ColumnNames, resolve_column
from labelkit.io.output.decision_log import is_decision_log
from labelkit.io.output.files import SUMMARY_FILE, list_generated_files
from labelkit.io.output.staging import DECISION_LOG_FILE, STAGE_PREFIX

type Paths = str | Path | Sequence[str | Path]


@report_progress("Reading votes")
def read_annotations(
    paths: Paths,
    *,
    item: ColumnNames = None,
    annotator: str | None = None,
    label: str | None = None,
    missing: object = None,
    repeats: Repeats = "share",
    exact_labels: bool = False,
    kind: str | None = None,
    order: LevelOrder = None,
    encoding: str | None = None,
    layout: str | None = None,
    header: bool | None = None,
    keep: Sequence[str] = (),
) -> Annotations:
    """Read votes from tables or from an annotation tool's export. `notes` on the result says how.

    Ids and labels are integers where every one is written as a plain integer, and text otherwise.

    In a directory, zip archives and SageMaker manifests are read only if there is no table. Exports of Label Studio,
    Mechanical Turk, Toloka, Appen, SageMaker and Zooniverse also give working times, as `seconds`; items that shared
    a page share its time equally. If every export has one annotator with the same id, each file is another annotator.
    A lone checkbox in Mechanical Turk or Appen has two classes, so leaving it empty is an answer.

    Args:
        paths: A file, a directory, a zip archive, or several, such as batches or one file per annotator.
        item: The item id column, or several. A nested field is a dotted path, and "" numbers the rows.
        annotator: The annotator id column; or a wide table's columns, joined by commas. "" means no names.
        label: The column with the answer, or the question, if the files have several.
        missing: A label that means "no answer", such as -1 or "NA". "" states that such labels are classes.
        repeats: An annotator's answers to one item "share" one vote, or each "count" as one.
        exact_labels: Distinguish labels that differ only in case, surrounding space or Unicode form.
        kind: A kind such as "choice", "rating", "multilabel" or "pair", where the file does not show it.
        order: The levels of a rating, from lowest to highest.
        encoding: The encoding of text files, such as "cp1252". By default it is detected.
        layout: The table's shape: "long", "wide", "annotator-rows", "counts", "lists" or "annotator-files".
            By default it is detected.
        header: Whether the first row names the columns. By default it is detected.
        keep: Columns of item attributes to keep in `content`. They are never taken for answers.

    Returns:
        The validated votes, with any gold labels and item text that the files held.

    Examples:
        >>> import pathlib, tempfile, labelkit as lk
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     _ = pathlib.Path(directory, "votes.csv").write_text("task,worker,answer\\n1,ann,oak\\n1,bob,elm")
        ...     lk.read_annotations(directory)
        Annotations(2 votes, 1 item, 2 annotators, 2 classes)
    """
    marker = None if missing is None else str(missing)
    read_options = ReadOptions(
        item, annotator, label, marker, resolve_stated_kind(kind, order), encoding, layout, header, keep
    )
    collected = collect_questions(list_files(paths), read_options)
    if len(collected.questions) > 1:
        with prefix_errors(collected.source_name):
            raise build_multiple_questions_error(list(collected.questions))
    (annotations,) = _assemble_questions(collected, read_options, kind, order, repeats, exact_labels).values()
    return annotations


@report_progress("Reading votes")
def read_questions(
    paths: Paths,
    *,
    item: ColumnNames = None,
    annotator: str | None = None,
    label: ColumnNames = None,
    missing: object = None,
    repeats: Repeats = "share",
    exact_labels: bool = False,
    kind: str | Mapping[str, str] | None = None,
    order: LevelOrder | Mapping[str, Sequence[Hashable]] = None,
    encoding: str | None = None,
    layout: str | None = None,
    header: bool | None = None,
    keep: Sequence[str] = (),
) -> dict[str, Annotations]:
    """Read every question in the files: the values of a question column, several answer columns, or a tool's fields.

    Args:
        paths: As in `read_annotations`.
        item: As in `read_annotations`.
        annotator: As in `read_annotations`.
        label: The questions to read, if not all.
        missing: As in `read_annotations`.
        repeats: As in `read_annotations`.
        exact_labels: As in `read_annotations`.
        kind: The kind of every question, or of some by name.
        order: The levels of every question, or of some by name.
        encoding: As in `read_annotations`.
        layout: As in `read_annotations`.
        header: As in `read_annotations`.
        keep: As in `read_annotations`.

    Returns:
        Each question's votes by its name, in the order of the files.

    Examples:
        >>> import pathlib, tempfile, labelkit as lk
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     rows = "item,rater,tree,height\\n1,ann,oak,9.5\\n1,bob,elm,8\\n2,ann,elm,4\\n2,bob,oak,4.5"
        ...     _ = pathlib.Path(directory, "votes.csv").write_text(rows)
        ...     {name: votes.kind for name, votes in lk.read_questions(directory).items()}
        {'tree': 'choice', 'height': 'rating'}
    """
    common_kind = resolve_stated_kind(
        None if isinstance(kind, Mapping) else kind, None if isinstance(order, Mapping) else order
    )
    marker = None if missing is None else str(missing)
    read_options = ReadOptions(item, annotator, label, marker, common_kind, encoding, layout, header, keep)
    collected = collect_questions(list_files(paths), read_options)
    return _assemble_questions(collected, read_options, kind, order, repeats, exact_labels)


def _assemble_questions(
    collected: CollectedQuestions,
    read_options: ReadOptions,
    kind: str | Mapping[str, str] | None,
    order: LevelOrder | Mapping[str, Sequence[Hashable]],
    repeats: Repeats,
    exact: bool,
) -> dict[str, Annotations]:
    names, questions = list(collected.questions), {}
    kinds: dict[str, str | None] = expand_option_by_question(kind, names)
    orders: dict[str, LevelOrder] = expand_option_by_question(order, names)
    for name in names:
        extracts, notes = collected.questions.pop(name)
        parse_options = ParseOptions(
            resolve_stated_kind(kinds[name], orders[name]),
            orders[name],
            read_options.missing,
            repeats,
            collected.typed,
            exact,
        )
        form = replace(
            Form.from_forms(name, [extract.form for extract in extracts]),
            user_prefix=select_user_prefix(extracts),
        )
        with prefix_errors(
            collected.source_name if len(names) == 1 else f"{collected.source_name}, question {name!r}"
        ):
            annotations = assemble_annotations(extracts, parse_options)
        questions[name] = replace(annotations, notes=(*notes, *annotations.notes), _form=form)
        del extracts
    release_arrow_memory()  # or Arrow keeps as much as the files' text took
    return questions


def expand_option_by_question[Option](
    option: Option | Mapping[str, Option], names: list[str]
) -> dict[str, Option | None]:
    """Return the value of `option` for each question in `names`. A mapping sets it only for the questions it names."""
    if not isinstance(option, Mapping):
        return dict.fromkeys(names, option)
    return dict.fromkeys(names) | {
        resolve_column(names, name, "question"): value for name, value in option.items()
    }


def list_files(paths: Paths, excluded_paths: Collection[Path] = ()) -> list[Path]:
    """Expand directories in `paths` to the tables in them, without labelkit's own results and `excluded_paths`."""
    path_list = _to_paths(paths)
    files = [
        file
        for path in path_list
        for file in (_list_directory(path, excluded_paths) if path.is_dir() else [path])
    ]
    if not files:
        raise InputError(
            f"There is no file of votes in {format_values([str(path) for path in path_list]) or 'the list'}."
        )
    return list({file.resolve(): file for file in files}.values())


def _list_directory(directory: Path, excluded_paths: Collection[Path]) -> list[Path]:
    descendants = sorted(directory.rglob("*"))
    omitted = {
        file.parent / name
        for file in descendants
        if file.name == SUMMARY_FILE
        for name in list_generated_files(file.parent)
    }
    omitted.update(
        file
        for file in descendants
        if file.name.startswith(STAGE_PREFIX)
        or (file.name == DECISION_LOG_FILE and is_decision_log(file))
        or (excluded_paths and file.resolve() in excluded_paths)
    )
    for file in descendants:  # a directory precedes its contents
        if omitted and file.parent in omitted:
            omitted.add(file)
    files = [file for file in descendants if file not in omitted and file.is_file()]
    kind_paths = {path for formats in load_file_formats() for path in formats.list_paths(directory, files)}
    tables = [file for file in files if is_table_name(file) and kind_paths.isdisjoint(file.parents)]
    # Beside tables, an archive is mostly their own download or the images, and a manifest their summary.
    return sorted([*tables, *kind_paths]) or [
        file for file in files if file.suffix.lower() in (".zip", ".manifest")
    ]


def _to_paths(paths: Paths) -> list[Path]:
    # A table would yield its column names, which pass for paths.
    is_sequence = isinstance(paths, Iterable) and not isinstance(paths, str) and not hasattr(paths, "columns")
    path_list: list[Any] = [*paths] if is_sequence else [paths]  # type: ignore[misc]
    if others := [path for path in path_list if not isinstance(path, str | PathLike)]:
        raise InputError(
            f"Votes are read from the paths of files, not from {type(others[0]).__name__}. "
            "For a table in memory, use lk.Annotations.from_long or lk.Annotations.from_wide."
        )
    return [Path(path) for path in path_list]
