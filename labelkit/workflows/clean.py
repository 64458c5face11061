"""`clean`: from a table with one label per row to the same table with fewer wrong labels."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import pandas as pd

from labelkit.charts.display import Plottable
from labelkit.charts.specs import Chart
from labelkit.cleaning.actions import Policy
from labelkit.cleaning.policies import Cleaned, recount_corrections, validate_policy
from labelkit.confident.flags import Flags
from labelkit.confident.result import LabelIssues
from labelkit.core.errors import InputError
from labelkit.core.progress import report_progress
from labelkit.core.seeds import RandomState, resolve_seed
from labelkit.correction.progress import CheckProgress
from labelkit.data.protocols.codec import AnswerCodec
from labelkit.data.protocols.target import CleaningInputs, TargetAdapter, TargetReport
from labelkit.data.registry import get_kind
from labelkit.data.tables import to_pandas
from labelkit.diagnostics.checks import Checks, run_checks
from labelkit.encoders.features import embed_features
from labelkit.io.item_tables.labelled_table import LabelledTable, build_labelled_table
from labelkit.io.layouts.extract import ReadOptions
from labelkit.io.layouts.names import ColumnNames, resolve_column
from labelkit.io.output.files import Writer
from labelkit.io.output.saving import TableFormat
from labelkit.io.output.writers import write_table
from labelkit.regions.cleaning.tables import LabelledRegions
from labelkit.report import review
from labelkit.report.content import Content, has_image_names
from labelkit.report.findings.common import Finding, generate_check_findings, sort_findings
from labelkit.report.page import Page, compute_data_id
from labelkit.report.sections import generate_check_sections
from labelkit.workflows.decisions import GoldDomain, load_decision_logs, merge_decisions
from labelkit.workflows.image_inputs import (
    list_image_directories,
    read_raw_features,
    select_image_directory,
)
from labelkit.workflows.inputs import InputReader, LabelsInput, TableInput, format_gold_notes, is_path
from labelkit.workflows.label_columns import find_label_columns
from labelkit.workflows.labelling import parse_region_labelling, read_labelling, read_region_inputs
from labelkit.workflows.results import TaskExportingResult
from labelkit.workflows.runs import record_run
from labelkit.workflows.target import (
    list_distinct_labels,
    read_model_predictions,
    validate_target_kind,
    validate_tolerance,
)
from labelkit.workflows.tasks import TaskExporter, build_table_task_exporter

SLICE_HEADLINE = (
    "More labels are flagged in the slice {slice}: {error:.0%} of {items}, against {elsewhere:.0%} elsewhere."
)


@dataclass(frozen=True, eq=False, repr=False)
class Cleaning[Issues: Flags = LabelIssues](TaskExportingResult, Plottable):
    """The result of `clean`: the label issues, and the policy's action on each row.

    Attributes:
        issues: The label issues.
        cleaned: What was done to each row, and an `explanation` of why.
        policy: The requested policy.
        checks: Duplicates, outliers and slices, or None if they were not computed.
        input_paths: The files that were read, which `save` never replaces.
        ignored_columns: Those of `ignore` and `groups`. Training on this result leaves them out.

    Examples:
        >>> import labelkit as lk
        >>> from sklearn.datasets import load_iris
        >>> cleaning = lk.clean(load_iris(as_frame=True).frame, "target")
        >>> cleaning.cleaned.explanation
        'Kept every row: there is not enough evidence to identify wrong labels.'
    """

    issues: Issues
    cleaned: Cleaned
    policy: Policy
    checks: Checks | None
    input_paths: tuple[Path, ...]
    ignored_columns: tuple[Hashable, ...]
    _source: LabelledTable
    _visible_columns: list[Hashable]
    _content: Content
    _gold_free_notes: tuple[str, ...]
    _previous_gold: pd.DataFrame
    _target: TargetAdapter[Issues]

    @property
    def kind(self) -> str:
        """The kind of the labels, as stated or detected."""
        return self._source.kind

    @property
    def _codec(self) -> AnswerCodec:
        return get_kind(self.kind).codec

    @property
    def spot_check(self) -> pd.DataFrame:
        """Up to 100,000 items in a random order, with a `label` to fill in from the top and pass as `random_gold`."""
        return self.issues.spot_check

    @property
    def probabilities(self: Cleaning[LabelIssues]) -> pd.DataFrame:
        """As `LabelIssues.probabilities`: items × classes, with certainty on the gold labels."""
        return self.issues.probabilities

    @property
    def next_to_check(self: Cleaning[LabelIssues]) -> pd.DataFrame:
        """As `LabelIssues.next_to_check`."""
        return self.issues.next_to_check

    @property
    def progress(self: Cleaning[LabelIssues]) -> CheckProgress:
        """As `LabelIssues.progress`. If the policy relabels, `corrected_count` is the count in `table`."""
        return recount_corrections(self.issues.progress, self.cleaned)

    @report_progress("Refitting")
    def refit(self, gold: LabelsInput | None = None, random_gold: LabelsInput | None = None) -> Self:
        """Clean again with other gold labels, without training the model again.

        Args:
            gold: As in `clean`. They replace the earlier ones, so pass all checks so far.
            random_gold: Likewise.

        Returns:
            A new result. Its `checks` are those of this one.
        """
        run, (items, classes, _) = self._run, self._gold_domain
        assert run is not None
        inputs, sources = InputReader(*run.read_options), load_decision_logs(gold)
        (decisions := merge_decisions(sources)).validate_row_hashes(self._numbered_rows)
        gold_labels = inputs.read_gold(
            sources, random_gold, items, classes, self.kind, [self._source.features]
        )
        issues, cleaned = self._target.refit_labels(self.issues, gold_labels, self.policy)
        notes = *self._gold_free_notes, *inputs.notes, *format_gold_notes(issues.is_gold.sum()), *issues.notes
        return replace(
            self,
            issues=replace(issues, notes=tuple(dict.fromkeys(notes))),
            cleaned=cleaned,
            input_paths=tuple(dict.fromkeys((*self.input_paths, *inputs.paths))),
            _previous_gold=review.build_previous_gold_table(gold_labels, items),
            _run=run.replace_gold(gold, random_gold, decisions),
        )

    @property
    def _gold_domain(self) -> GoldDomain:
        labels = self._source.labels
        return GoldDomain(
            labels.index, self.issues.classes if self._codec.is_categorical else list_distinct_labels(labels)
        )

    @property
    def _numbered_rows(self) -> pd.DataFrame | None:
        source = self._source
        has_id_column = source.raw_table.shape[1] > source.features.shape[1] + len(source.label_columns)
        return None if has_id_column or source.features.columns.empty else source.features

    @cached_property
    def table(self) -> pd.DataFrame:
        """The input table, with only labels changed or rows removed; under "reweight", with weights."""
        return self._source.apply_actions(self.cleaned.table, self.weight_column)

    @property
    def weight_column(self) -> str | None:
        """The column that "reweight" adds to `table`."""
        name = "weight"
        while name in self._source.raw_table:
            name = f"label_{name}"
        return name if self.policy == "reweight" else None

    @cached_property
    def _report(self) -> TargetReport:
        return self._target.build_cleaning_report(self.issues, self.cleaned)

    @cached_property
    def _exports(self) -> tuple[dict[str, Writer], list[str]]:
        """The writers of the cleaned labels in tools' formats, and notes on what those cannot hold."""
        return self._source.build_export_writers(
            self.cleaned.table, self._content.tables[0], self._content.image_directories
        )

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The contents of summary.json."""
        return {
            "command": "clean",
            "kind": self.kind,
            "policy": self.policy,
            "explanation": self.cleaned.explanation,
            "label_columns": [str(name) for name in self._source.label_columns],
            "weight_column": self.weight_column,
            "ignored_columns": [str(name) for name in self.ignored_columns],
            "items": len(self.issues.table),
            **self._report.summary,
            "actions": self.cleaned.table["action"].value_counts().to_dict(),
            "checks": None if self.checks is None else self.checks.summary,
            "notes": [*self.issues.notes, *self._exports[1]],
        }

    @cached_property
    def findings(self) -> list[Finding]:
        """What the result means, most important first. Each has a `headline` and a next `step`."""
        findings = [*self._report.findings, *generate_check_findings(self.checks, SLICE_HEADLINE)]
        return sort_findings(*findings) if findings else []

    @property
    def charts(self) -> dict[str, Chart]:
        """The charts for `plot`, which are those of `issues`."""
        return dict(self._report.charts)

    def _format_flagged(self, limit: int) -> pd.DataFrame:
        """Format the first `limit` flags for the terminal: `given`, `suggested` and `error_probability`, by item."""
        if self._report.format_flagged is not None:
            return self._report.format_flagged(limit)
        table = self.issues.to_review.head(limit)
        return table.assign(
            **{name: self._codec.format_answers(table[name]) for name in ("given", "suggested")}
        )

    def _build_page(self) -> Page:
        issues = self.issues
        sizes = {"Items": len(issues.table), **self._report.sizes, "Flagged": len(issues.to_review)}
        sections = [
            *self._report.sections,
            *generate_check_sections(
                self.checks, self._codec.format_answers(self._source.labels), self._content, "Flagged"
            ),
        ]
        content = self._get_review_content(None)
        queue = review.attach_item_lists(
            self._build_evidence_entries(None, content).build_queue(
                self.spot_check, self._previous_gold, content
            ),
            [finding.items for finding in self.findings if finding.items],
            self._build_review_entries,
        )
        data_id = compute_data_id(self._source.labels)
        return Page(
            "Label cleaning",
            self.input_paths,
            sizes,
            self.findings,
            sections,
            issues.notes,
            queue,
            data_id=data_id,
        )

    def _build_review_entries(
        self, items: pd.Index, link_image: Callable[[Path], str] | None = None, *, is_blind: bool = False
    ) -> review.ReviewEntries:
        """Build the entries of `items`, as `review.build_entries_for_items` does. `link_image` is as in `Content`."""
        content = self._get_review_content(link_image)
        return review.build_entries_for_items(self._build_evidence_entries, items, content, is_blind=is_blind)

    def _get_review_content(self, link_image: Callable[[Path], str] | None) -> Content:
        content, extend_content = replace(self._content, link_image=link_image), self._report.extend_content
        return content if extend_content is None else extend_content(content)

    def _build_evidence_entries(self, items: pd.Index | None, content: Content) -> review.ReviewEntries:
        """Build the entries of `items`, or for None those of the queue."""
        if self._report.build_review is None:
            return review.build_label_entries(self.issues, content, items)
        return self._report.build_review(content, items)

    @property
    def _non_feature_columns(self) -> list[Hashable]:
        """Read by `training.targets`, which cannot import this layer."""
        return [*self._source.label_columns, self.weight_column, *self.ignored_columns]

    def _build_task_exporter(self) -> TaskExporter:
        exporter = build_table_task_exporter(
            self._source, self._visible_columns, self.issues, self.spot_check
        )
        form = replace(exporter.form, control=self._report.task_control)
        return replace(exporter, form=form, is_multilabel=self._codec.is_set_valued)

    def _get_tables(self) -> dict[str, pd.DataFrame]:
        tables = {
            "issues": self.issues.table.rename_axis("item"),
            "changes": self.cleaned.log.rename_axis("item"),
            "spot_check": self.spot_check,
            **self._report.tables,
        }
        for name in ("issues", "changes", "spot_check"):
            columns = tables[name].columns.intersection(["given", "suggested", "label"])
            cells = {column: self._codec.format_answers(tables[name][column]) for column in columns}
            tables[name] = tables[name].assign(**cells)
        return tables | ({} if self.checks is None else self.checks.tables)

    def _get_file_writers(self, table_format: TableFormat) -> dict[str, Writer]:
        table = self.table
        if table.index.name is None and not self._source.raw_table.index.equals(
            pd.RangeIndex(len(self._source.raw_table))
        ):
            table = table.rename_axis("item")
        return {
            f"cleaned.{table_format}": partial(write_table, table, dialect=self._source.dialect)
        } | self._exports[0]

    def __repr__(self) -> str:
        return f"Cleaning({self.issues!r}, policy {self.policy!r})"


@report_progress("Cleaning")
@record_run
def clean(
    table: TableInput,
    label: ColumnNames = None,
    *,
    policy: Policy = "auto",
    method: str = "auto",
    encoder: str | Path | None = None,
    features: TableInput | None = None,
    pred_probs: TableInput | None = None,
    gold: LabelsInput | None = None,
    random_gold: LabelsInput | None = None,
    item: ColumnNames = None,
    encoding: str | None = None,
    groups: str | None = None,
    ignore: list[str] | None = None,
    exact_labels: bool = False,
    kind: str | None = None,
    tolerance: float | None = None,
    missing: object = None,
    images: str | Path | None = None,
    random_state: RandomState = 0,
) -> Cleaning:
    """Find label issues, with the table's other columns as features, and correct them from gold labels.

    Inputs may be paths. Clean only training data: a model-cleaned test set is biased toward similar models.

    Args:
        table: A row per item: a pandas, polars or Arrow table, a Hugging Face dataset, or a path. A directory of
            class directories of images is a table too, in which an item is an image's path. Spans and boxes have a row
            per region, or a tool's format.
        label: The label column, where its name is unusual; or a 0/1 column for each class of a label set.
        policy: As in `apply_policy`.
        method: As in `find_label_issues`.
        encoder: Embeds the columns of text and of image paths, as in `embed`.
        features: A row per item, such as your own embeddings, to use in place of the other columns. For spans,
            the texts.
        pred_probs: Out-of-fold probabilities, or predicted numbers, to use in place of the other columns.
            For spans and boxes, a model's regions with a `score`.
        gold: As in `audit`.
        random_gold: As in `audit`.
        item: The id column. Without one, items are the index of a DataFrame or a file's rows from 0.
        encoding: The encoding of the text files. By default it is detected.
        groups: A column, such as a patient id, whose groups each stay in one fold.
        ignore: Columns that the model must not see. Of these, the report and the tasks show only images.
        exact_labels: Distinguish labels in a file that differ only in case, space or Unicode form.
        kind: "choice" for classes, "rating" for numbers, "multilabel" for label sets, "span" or "box". By default
            it is detected.
        tolerance: For numbers, the largest difference from the true value that is not an error.
        missing: The label that means "no label" in a file, such as "NA". "" states that it is a class.
        images: As in `audit`.
        random_state: The seed for the folds and the default model.

    Returns:
        The findings as `issues`, and the cleaned `table` under the input's index.

    Examples:
        >>> import labelkit as lk
        >>> from sklearn.datasets import load_iris
        >>> lk.clean(load_iris(as_frame=True).frame, "target").table.shape
        (150, 5)
    """
    validate_policy(policy)
    validate_target_kind(kind)
    inputs, random_state = InputReader(item, encoding), resolve_seed(random_state)
    options = ReadOptions(
        item=item,
        label=label,
        missing=None if missing is None else str(missing),
        kind=kind,
        encoding=encoding,
    )
    if isinstance(table, str | Path):
        source = read_labelling(inputs.register_path(table), options, exact_labels)
    elif exact_labels:
        raise InputError(
            "`exact_labels` only applies to files. Labels in a table are always taken as they are."
        )
    elif missing is not None:
        raise InputError("`missing` only applies to files. In a table, use NaN or None for a missing label.")
    else:
        table = to_pandas(table)
        source = parse_region_labelling(table, options) or build_labelled_table(
            table, label, item, kind, any_kind=True
        )
    labels, group_ids = source.labels, None if groups is None else source.get_column(groups, "group")
    hidden_columns = [
        resolve_column(source.raw_table, name, "feature")
        for name in [*(ignore or []), *([groups] if groups else [])]
    ]
    validate_tolerance(tolerance, source.kind)
    items, label_kind = labels.index, get_kind(source.kind)
    visible_features = source.features.drop(columns=hidden_columns, errors="ignore")
    images = select_image_directory(images, features, table)
    image_directories = list_image_directories(images, features, table)
    if features is not None and ignore:
        raise InputError("With features given, the model sees no column of the table. Leave out `ignore`.")
    if isinstance(source, LabelledRegions):
        visible_features, predictions = read_region_inputs(inputs, source, features, pred_probs, encoder)
        features, source = visible_features, replace(source, features=visible_features)
    else:
        features = visible_features if features is None else _read_user_features(inputs, features, items)
        if encoder is not None or pred_probs is None:
            embedded = embed_features(features, encoder, image_directories)
            features = embedded.features
            inputs.notes += embedded.notes
        predictions = read_model_predictions(inputs, pred_probs, labels, source.kind)
    feature_notes = tuple(inputs.notes)
    gold_labels = inputs.read_gold(
        gold, random_gold, items, list_distinct_labels(labels), source.kind, [source.features]
    )
    cleaning_inputs = CleaningInputs(
        labels=labels,
        features=features,
        predictions=predictions,
        gold=gold_labels,
        groups=group_ids,
        method=method,
        seed=random_state,
        tolerance=tolerance,
    )
    issues, cleaned = label_kind.target.clean_labels(cleaning_inputs, policy)
    has_no_features = isinstance(features, pd.DataFrame) and features.columns.empty
    checks, check_notes = run_checks(
        None if has_no_features or isinstance(source, LabelledRegions) else features,
        label_kind.codec.format_answers(labels),
        issues.table["flagged"],
        items,
        random_state,
    )
    notes = (
        *source.notes,
        *inputs.notes,
        *format_gold_notes(issues.is_gold.sum()),
        *issues.notes,
        *check_notes,
    )
    issues = replace(issues, notes=notes, _seed=random_state)
    image_columns = [
        name for name in source.features if name in hidden_columns and has_image_names(source.features[name])
    ]
    content = inputs.build_content(images, visible_features, source.features[image_columns]).attach_neighbors(
        checks, labels
    )
    content = replace(content, label_columns=find_label_columns([visible_features], labels))
    return Cleaning(
        issues,
        cleaned,
        policy,
        checks,
        tuple(inputs.paths),
        tuple(hidden_columns),
        source,
        [name for name in [*visible_features, *image_columns] if name not in content.label_columns],
        content,
        (*source.notes, *feature_notes, *check_notes),
        review.build_previous_gold_table(gold_labels, items),
        label_kind.target,
    )


def _read_user_features(inputs: InputReader, features: Any, items: pd.Index) -> Any:
    """Read `features`. A .npy matrix follows the table's rows; it is refused if the ids are permuted row numbers."""
    if not (is_path(features) and Path(features).suffix.lower() == ".npy"):
        return read_raw_features(inputs, features, items)
    if set(items) == set(range(len(items))) and not items.is_monotonic_increasing:
        raise InputError(
            f"The rows of {features} could follow the table's order or its ids. "
            "Save it with numpy.savez(path, items=ids, values=matrix)."
        )
    return inputs.read_features(features, None).to_numpy()
