"""The data of the review queue and the spot check, which the scripts in static/ render."""

import json
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import zip_longest
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from labelkit.charts.specs import truncate_middle
from labelkit.confident.flags import FlaggedPartition, Flags, get_flagged_partitions
from labelkit.core.arrays import FloatArray, IntArray
from labelkit.data.alignment import to_label_series
from labelkit.data.codes import find_id_indices, find_indices
from labelkit.data.gold import GoldLabels
from labelkit.data.votes import Votes
from labelkit.io.parsing.cells import format_cell, format_label_set, to_text
from labelkit.io.parsing.formulas import escape_formulas, unescape_formula
from labelkit.report.content import Content
from labelkit.report.findings.common import ItemList

MAX_QUEUE_ITEMS = 300
MIN_QUEUE_ITEMS = 50
MAX_SPOT_CHECK_ITEMS = 200
SPOT_CHECK_BATCH_ITEMS = 50
MAX_ENTRY_LABELS = 5
MAX_ENTRY_ANNOTATORS = 6
MAX_TEXT_BYTES = 1_000_000
MAX_IMAGE_BYTES = 1_800_000
MAX_QUEUE_BYTES = 3_700_000
MAX_REVIEW_BYTES = 4_200_000  # with the other items that findings list or that have a gold label
MAX_PREVIOUS_GOLD_BYTES = 1_000_000

type AnswerFormat = str
type Entry = dict[str, Any]


class ReviewEntries(NamedTuple):
    """The arguments of `build_queue` that depend on the kind."""

    entries: list[Entry]
    classes: pd.Index
    answer_format: AnswerFormat = "one"
    editor_options: Mapping[str, Any] = MappingProxyType({})

    def build_queue(
        self, spot_check: pd.DataFrame, previous_gold: pd.DataFrame, content: Content
    ) -> dict[str, Any]:
        """Call the function `build_queue` with these fields and arguments."""
        return build_queue(
            **self._asdict(), spot_check=spot_check, previous_gold=previous_gold, content=content
        )


def build_vote_evidence(votes: Votes, annotators: pd.Index, probabilities: FloatArray, row: int) -> Entry:
    """Build the vote tallies and the highest class probabilities of the item at index `row`.

    Args:
        annotators: Annotator ids, indexed by the codes in `votes`.
        probabilities: Consensus posterior of shape (item_count, class_count).
    """
    entry_slice = votes.get_entry_slice(slice(row, row + 1))
    labels, counts = (
        votes.label[entry_slice],
        np.bincount(votes.label[entry_slice], votes.weight[entry_slice]),
    )
    tallies = []
    for code in np.argsort(-counts, kind="stable")[: min(MAX_ENTRY_LABELS, np.count_nonzero(counts))]:
        voter_ids = annotators[votes.annotator[entry_slice][labels == code][:MAX_ENTRY_ANNOTATORS]]
        names = [truncate_middle(name) for name in voter_ids]
        tallies.append({"label": int(code), "count": round(counts[code], 1), "annotators": names})
    return {
        "votes": tallies,
        "voteCount": round(counts.sum()),
        "probabilities": select_top_probabilities(probabilities[row]),
    }


def select_top_probabilities(probabilities: FloatArray) -> dict[int, float]:
    """Select the highest of one item's class `probabilities`, by class code, to three significant digits."""
    codes = np.argsort(-probabilities, kind="stable")[: 2 * MAX_ENTRY_LABELS]
    return {int(code): float(f"{probabilities[code]:.3g}") for code in codes}


def find_item_rows(all_items: pd.Index, items: pd.Index) -> IntArray:
    """Return the indices of `items` in `all_items`, without unknown ones. Repeated ids in `all_items` match none."""
    rows = find_id_indices(all_items, items)
    return np.zeros(0, np.int64) if rows is None else rows[rows >= 0]


def select_queue_rows(
    flags: FlaggedPartition, order: pd.Index | None = None, items: pd.Index | None = None
) -> IntArray:
    """Select the indices of `items`. By default, those of the queue: the first of `order`, or of highest priority."""
    if items is not None:
        return find_item_rows(flags.given.items, items)
    priority, estimate = _compute_priority(flags), flags.estimate
    rows: IntArray = np.argsort(-priority, kind="stable")[: np.isfinite(priority).sum()]
    if order is not None:
        rows = find_indices(flags.given.items, order[:MAX_QUEUE_ITEMS])
    return rows[
        : compute_queue_length(int(estimate.flagged.sum()), float(np.nansum(estimate.error_probability)))
    ]


def build_label_entries(
    flags: Flags,
    content: Content,
    items: pd.Index | None,
    order: pd.Index | None = None,
    get_probabilities: Callable[[int], FloatArray] | None = None,
) -> ReviewEntries:
    """Build the entries of in-memory `flags` whose labels are classes.

    Args:
        items: As in `select_queue_rows`, like `order`.
        get_probabilities: Returns the class probabilities of the labeled item at an index. They rank the classes
            besides the given and the suggested one.
    """
    (partition,) = get_flagged_partitions(flags).gather(lambda partition: partition)
    rows = select_queue_rows(partition, order, items)
    suggested, suggestion_probability = partition.suggested, partition.suggestion_probability

    def build_evidence(row: int) -> Entry:
        probabilities = {} if get_probabilities is None else select_top_probabilities(get_probabilities(row))
        probabilities[int(suggested[row])] = round(float(suggestion_probability[row]), 3)
        probabilities[int(partition.given.codes[row])] = round(
            1 - float(partition.estimate.error_probability[row]), 3
        )
        return {"votes": [], "voteCount": 0, "probabilities": probabilities}

    return ReviewEntries(build_entries(partition, content, rows, len(rows), build_evidence), flags.classes)


def build_entries(
    flags: FlaggedPartition,
    content: Content,
    rows: IntArray,
    queue_length: int,
    build_evidence: Callable[[int], Entry],
) -> list[Entry]:
    """Build a queue entry for each of the indices `rows` into `flags`.

    Args:
        queue_length: Length of the whole queue, whose entries share the byte budget for texts and images.
        build_evidence: Returns the additional keys of the entry for a row index.
    """
    items = flags.given.items[rows]
    columns = {
        "label": flags.given.codes[rows].tolist(),
        "suggested": flags.suggested[rows].tolist(),
        "errorProbability": flags.estimate.error_probability[rows].astype(float).round(3).tolist(),
        "flagged": flags.estimate.flagged[rows].tolist(),
        "neighbors": content.describe_neighbors(items, flags.given.classes),
    }
    descriptions = build_content_entries(items, content, queue_length)
    return [
        dict(zip(columns, values, strict=True)) | build_evidence(row) | description
        for row, description, *values in zip(rows, descriptions, *columns.values(), strict=True)
    ]


def build_content_entries(
    items: pd.Index, content: Content, queue_length: int, *, hide_labels: bool = False
) -> list[Entry]:
    """Build the kind-independent keys of each item's entry: its id, CSV cell, texts, values and images."""
    descriptions = content.describe_items(
        items,
        MAX_TEXT_BYTES // max(queue_length, 1),
        MAX_IMAGE_BYTES // max(queue_length, 1),
        hide_labels=hide_labels,
    )
    return [
        {"id": truncate_middle(text), "cell": cell} | description
        for text, cell, description in zip(
            to_text(items.to_series()), format_csv_cells(items), descriptions, strict=True
        )
    ]


def build_entries_for_items(
    build_evidence_entries: Callable[[pd.Index, Content], ReviewEntries],
    items: pd.Index,
    content: Content,
    *,
    is_blind: bool,
) -> ReviewEntries:
    """Call `build_evidence_entries`; or, if `is_blind`, build the spot check's entries, which reveal no label."""
    if not is_blind:
        return build_evidence_entries(items, content)
    entries = build_content_entries(items, content, MAX_SPOT_CHECK_ITEMS, hide_labels=True)
    return build_evidence_entries(items[:0], content)._replace(entries=entries)


def build_queue(
    entries: list[Entry],
    classes: pd.Index,
    *,
    answer_format: AnswerFormat = "one",
    editor_options: Mapping[str, Any] = MappingProxyType({}),
    spot_check: pd.DataFrame | None = None,
    previous_gold: pd.DataFrame | None = None,
    content: Content | None = None,
) -> dict[str, Any]:
    """Build the page's review data, truncating the entries and the spot check to `MAX_QUEUE_BYTES`.

    Args:
        entries: In descending priority. Each has `id`, `cell` and `label`, and optionally `summary` (a line
            about the votes) and the keys from `build_entries` and `build_vote_evidence`. A vote tally
            identifies its answer by `label` or `text`.
        classes: The classes that the editor offers.
        answer_format: The key under which a kinds/<kind>/editor.js registers its editor in `EDITORS`. It
            defines the type of `label`; by default an index into `classes`.
        editor_options: JSON-serializable settings for that editor.
        spot_check: The random sample in draw order, indexed by item, with `label` (missing if unchecked)
            and `draw`.
        previous_gold: The item, label and draw of this run's gold labels, which the download repeats.
        content: The content of the spot check's items.

    Returns:
        JSON-serializable data for `Page.queue`.
    """
    if previous_gold is None:
        previous_gold = pd.DataFrame(columns=["label", "draw"])
    elif "item" in previous_gold:
        previous_gold = previous_gold.set_index("item")
    data = {
        "answerFormat": answer_format,
        "editorOptions": dict(editor_options),
        "classes": list(zip(to_text(classes.to_series()), format_csv_cells(classes), strict=True)),
        "previousGold": _build_previous_gold_rows(previous_gold),
        "previousCheckCount": int((previous_gold["draw"].notna() & previous_gold["label"].notna()).sum()),
    }
    available_bytes = MAX_QUEUE_BYTES - _count_json_bytes(data)
    sample_entries = (
        []
        if spot_check is None
        else _generate_spot_check_entries(spot_check, previous_gold.index, content or Content())
    )
    spot_check_entries = _limit_entries_to_bytes(
        sample_entries, max(available_bytes // 2, available_bytes - _count_json_bytes(entries))
    )
    return data | {
        "items": _limit_entries_to_bytes(entries, available_bytes - _count_json_bytes(spot_check_entries)),
        "spotCheck": spot_check_entries,
    }


def attach_item_lists(
    queue: dict[str, Any],
    item_lists: Sequence[ItemList],
    build_item_entries: Callable[[pd.Index], ReviewEntries],
) -> dict[str, Any]:
    """Add `item_lists` to `queue`, and as `otherItems` the entries that they and the previous gold lack.

    The lists take turns in filling `MAX_REVIEW_BYTES`.

    Args:
        queue: From `build_queue`.
        item_lists: Those of the findings.
        build_item_entries: Builds the entries of any items.
    """
    ids_by_cell = [
        dict(zip(format_csv_cells(_to_object_index(each.ids)), each.ids, strict=True)) for each in item_lists
    ]
    lists = {
        each.name: {"cells": list(ids), "totalCount": each.total_count}
        for each, ids in zip(item_lists, ids_by_cell, strict=True)
    }
    gold_ids: dict[str, Hashable] = {
        row[0]: unescape_formula(row[0]) for row in (queue["previousGold"] or [])[::-1][:MAX_QUEUE_ITEMS]
    }
    queued_cells = {entry["cell"] for entry in queue["items"]}
    candidates = (
        [pair for pair in ids.items() if pair[0] not in queued_cells] for ids in [*ids_by_cell, gold_ids]
    )
    missing_ids = dict(pair for pairs in zip_longest(*candidates) for pair in pairs if pair)
    entry_bytes = _count_json_bytes(queue["items"]) // max(len(queue["items"]), 1)
    available_bytes = MAX_REVIEW_BYTES - _count_json_bytes([queue, lists])
    ids = list(missing_ids.values())[: min(2 * MAX_QUEUE_ITEMS, max(available_bytes // entry_bytes, 0))]
    entries = build_item_entries(_to_object_index(ids)).entries if ids else []
    return queue | {"lists": lists, "otherItems": _limit_entries_to_bytes(entries, available_bytes)}


def _to_object_index(values: Iterable[Any]) -> pd.Index:
    return pd.Index(list(values), dtype=object, tupleize_cols=False)


def build_previous_gold_table(gold_labels: GoldLabels, items: pd.Index | None) -> pd.DataFrame:
    """Build `previous_gold` for `build_queue`. Gold labels without an index are aligned with `items`."""

    def index_by_item(labels: Any) -> pd.Series:
        if labels is None:
            return pd.Series(dtype=object)
        if isinstance(labels, np.ndarray | list | tuple):
            return pd.Series(list(labels), items, object).dropna()
        return to_label_series(labels, "gold labels").astype(object)

    selected, random_sample = (
        index_by_item(gold_labels.selected).dropna(),
        index_by_item(gold_labels.random_sample),
    )
    random_sample = random_sample[find_indices(selected.index.unique(), random_sample.index) < 0]
    draws = pd.array([*[None] * len(selected), *range(1, len(random_sample) + 1)], "Int64")
    ids = _to_object_index([*selected.index, *random_sample.index])
    return pd.DataFrame({"label": pd.Series([*selected, *random_sample], ids, object), "draw": draws})


def _generate_spot_check_entries(
    spot_check: pd.DataFrame, gold_items: pd.Index, content: Content
) -> Iterator[Entry]:
    """Yield the unchecked items that are not in `gold_items`, without any data that reveals a label."""
    unchecked = spot_check[spot_check["label"].isna()].head(MAX_SPOT_CHECK_ITEMS + len(gold_items))
    draws = unchecked["draw"][find_indices(gold_items.unique(), unchecked.index) < 0].head(
        MAX_SPOT_CHECK_ITEMS
    )
    for start in range(
        0, len(draws), SPOT_CHECK_BATCH_ITEMS
    ):  # the caller stops when its byte budget is spent
        batch = draws.iloc[start : start + SPOT_CHECK_BATCH_ITEMS]
        entries = build_content_entries(batch.index, content, MAX_SPOT_CHECK_ITEMS, hide_labels=True)
        yield from (entry | {"draw": int(draw)} for entry, draw in zip(entries, batch, strict=True))


def _build_previous_gold_rows(gold: pd.DataFrame) -> list[tuple[str, str, str]] | None:
    """Build (item, label, draw) rows of CSV cells, or None if they exceed `MAX_PREVIOUS_GOLD_BYTES`."""
    if len(gold) > MAX_PREVIOUS_GOLD_BYTES // len('["1","1",""],'):
        return None
    labels = _to_object_index(
        format_label_set(sorted(map(format_cell, label))) or "[]"
        if pd.api.types.is_list_like(label)
        else label
        for label in gold["label"]
    )
    rows = list(
        zip(format_csv_cells(gold.index), format_csv_cells(labels), to_text(gold["draw"]), strict=True)
    )
    return rows if _count_json_bytes(rows) <= MAX_PREVIOUS_GOLD_BYTES else None


def _limit_entries_to_bytes(entries: Iterable[Entry], remaining_bytes: int) -> list[Entry]:
    kept = []
    for entry in entries:
        if (remaining_bytes := remaining_bytes - _count_json_bytes(entry)) < 0:
            break
        kept.append(entry)
    return kept


def _count_json_bytes(value: Any) -> int:
    return len(serialize_json(value).encode(errors="replace"))


def build_priority_table(flags: FlaggedPartition) -> pd.DataFrame:
    """Build a `priority` column, indexed by the items that have no gold label."""
    return pd.DataFrame({"priority": _compute_priority(flags)}, flags.given.items).dropna()


def _compute_priority(flags: FlaggedPartition) -> FloatArray:
    """Compute error probability + 1 if flagged, or NaN for items with a gold label."""
    return np.where(
        flags.gold < 0, flags.estimate.error_probability.astype(np.float64) + flags.estimate.flagged, np.nan
    )


def compute_queue_length(flagged_count: int, error_count: float) -> int:
    """Compute twice the larger of `flagged_count` and the estimated `error_count`, within the queue limits."""
    return int(np.clip(2 * np.fmax(flagged_count, error_count), MIN_QUEUE_ITEMS, MAX_QUEUE_ITEMS))


def format_csv_cells(values: pd.Index) -> list[str]:
    """Format item ids or classes as the cells by which the review identifies them."""
    return list(escape_formulas(to_text(values.to_series().reset_index(drop=True))))


def serialize_json(value: Any) -> str:
    """Serialize `value` with NaN as null, and "<" escaped so that it cannot close the enclosing script element."""
    dump = partial(json.dumps, ensure_ascii=False, separators=(",", ":"))
    try:
        text = dump(value, allow_nan=False)
    except ValueError:
        text = dump(json.loads(dump(value), parse_constant=lambda _: None))
    return text.replace("<", "\\u003c")
