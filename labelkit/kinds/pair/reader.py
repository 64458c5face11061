"""Assemble comparisons from files: tables that name both candidates, and exports that name only the winning side."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from labelkit.core.errors import InputError, format_values, prefix_errors
from labelkit.data.annotations import Annotations
from labelkit.data.codes import to_index
from labelkit.data.forms import Form
from labelkit.io.annotations.assembly import (
    EncodedRows,
    ParseOptions,
    build_annotations,
    concat_frames,
    encode_annotators,
)
from labelkit.io.annotations.batches import merge_case_variants
from labelkit.io.exports.label_studio.keys import ITEM_KEY, extract_task_data
from labelkit.io.formats.sources import Source
from labelkit.io.layouts.extract import ExtractedVotes
from labelkit.io.layouts.roles import MAX_SAMPLE_ROWS, sample_non_empty_cells
from labelkit.io.parsing.cells import to_text
from labelkit.io.parsing.ids import encode_ids
from labelkit.io.parsing.labels import match_spelling, normalize_label, parse_single_choice
from labelkit.kinds.pair.layout import find_side_columns
from labelkit.kinds.pair.outcomes import (
    OUTCOMES,
    encode_pairs,
    extract_prompt_ids,
    is_graded_preference,
    parse_outcome,
)
from labelkit.kinds.pair.rankings import RANKING_COLUMN, expand_rankings, has_rankings

MAX_SAMPLE_FILES = 20


def assemble_comparisons(extracts: list[ExtractedVotes], options: ParseOptions) -> Annotations | None:
    """Combine the votes of one pairwise question from all files.

    Args:
        extracts: The question's votes by file, which are modified in place.
        options: How to parse the cells.

    Returns:
        Annotations whose `compared` table holds the candidates; None if `options` has no kind, and the labels are
        neither rankings nor graded preferences.
    """
    plain = [each for each in extracts if not each.answer_columns and each.task_source is None]
    head = concat_frames(
        [each.votes[["item", "label"]][:MAX_SAMPLE_ROWS] for each in plain[:MAX_SAMPLE_FILES]]
    )
    notes = []
    if has_rankings(head["label"], head["item"], is_stated=options.kind is not None):
        for extract in plain:
            expand_rankings(extract)
    elif options.kind is None and not is_graded_preference(sample_non_empty_cells(head["label"]).unique()):
        return None
    if is_ranked := any(RANKING_COLUMN in extract.votes for extract in extracts):
        notes.append(
            "Each ranking, best first, was read as the pairs that it implies, and is one observation."
        )
    elif is_graded_preference(sample_non_empty_cells(extracts[0].votes["label"]).unique()):
        notes.append(
            "The strength of a preference is not used: strong and slight preferences each count as one win."
        )
    annotations = _build_comparisons(extracts, replace(options, kind="pair"))
    return replace(annotations, is_ranked=is_ranked, notes=(*annotations.notes, *notes))


def _build_comparisons(extracts: list[ExtractedVotes], options: ParseOptions) -> Annotations:
    if not any(extract.answer_columns for extract in extracts):
        target = Form.from_forms("", [extract.form for extract in extracts]).target
        return _attach_candidates(build_annotations(extracts, options), target)
    has_context = any("item" in extract.votes for extract in extracts if extract.task_source is None)
    for extract in extracts:
        if extract.task_source is not None:
            with prefix_errors(extract.task_source.path):
                votes = _convert_task_votes(extract.votes, extract.task_source, options.missing)
            extract.votes = votes if has_context else votes.drop(columns="item")
    sides = extracts[0].answer_columns or ("left", "right")
    return build_annotations(extracts, options, partial(_encode_comparisons, sides))


def _encode_comparisons(
    sides: tuple[str, ...], rows: pd.DataFrame, content: pd.DataFrame, options: ParseOptions
) -> EncodedRows:
    row_numbers, typed = pd.RangeIndex(1, len(rows) + 1), options.typed
    candidates = encode_ids(
        pd.concat([rows["left"], rows["right"]], ignore_index=True), "candidate", typed=typed
    )
    winner_codes, winners = encode_ids(rows["label"], "label", typed=typed)
    candidate_notes: list[str] = []
    if not options.exact:
        candidates, candidate_notes = merge_case_variants(*candidates, "candidates")
        if winners.inferred_type == "string":
            winners = to_index(match_spelling(winners, candidates[1]))
    is_marker = [normalize_label(name) == normalize_label(options.missing) for name in winners]
    is_missing = np.array([*is_marker, options.missing == ""])[winner_codes]
    context = encode_ids(rows["item"], "item", typed=typed) if "item" in rows else None
    # Answers to labelkit's tasks name a side, however the table names its winners.
    is_task = (rows["side"] != "").to_numpy(dtype=bool) if "side" in rows else np.zeros(len(rows), dtype=bool)
    items, outcomes, compared = encode_pairs(
        candidates, (winner_codes, winners), context, sides, row_numbers, is_missing | is_task
    )
    codes = outcomes.codes
    if is_task.any():
        codes = np.where(is_task, OUTCOMES.get_indexer(pd.Index(rows["side"], dtype=object)), codes)
    annotators, annotator_notes = encode_annotators(rows, options)
    labels = outcomes._replace(codes=codes, notes=(*outcomes.notes, *candidate_notes, *annotator_notes))
    # Without a context column, an annotator's repeated comparisons are assumed to be of different prompts.
    repeats = options.repeats if context else "count"
    annotations = Annotations.from_codes(items, annotators, labels, repeats, row_numbers)
    annotations = replace(
        annotations, compared=compared.loc[annotations.items] if (codes < 0).any() else compared
    )
    content_items = items[1].take(items[0][~is_task])  # answers to tasks have no content
    content = content.assign(item=content_items) if len(content) == len(content_items) else content[:0]
    return EncodedRows(annotations, items, annotators, content)


def _convert_task_votes(votes: pd.DataFrame, source: Source, missing: str | None) -> pd.DataFrame:
    """Convert answers to labelkit's tasks to rows of a comparison table, whose `item` is only the context."""
    tasks = extract_task_data(source.frame, [ITEM_KEY, "left", "right"])
    assert tasks is not None
    if (tasks == "").any(axis=None):
        raise InputError("The earlier votes compare two candidates, and these tasks have no left and right.")
    ids = to_text(votes["item"])
    candidates = tasks.drop_duplicates(ITEM_KEY).set_index(ITEM_KEY).loc[ids].set_axis(votes.index)
    context = extract_prompt_ids(candidates.set_axis(ids)).tolist()
    sides = [
        _parse_side(parse_single_choice(cell, keep_lists=True), missing) for cell in to_text(votes["label"])
    ]
    return votes.assign(
        item=context, left=candidates["left"], right=candidates["right"], label="", side=sides
    )


def _parse_side(answer: str, missing: str | None) -> str:
    """Return the name of the outcome. An empty task is not a tie, because it offers "tie"."""
    if normalize_label(answer) in ("", normalize_label(missing)):
        return "no answer"
    if (outcome := parse_outcome(answer)) < 0:
        raise InputError(
            f"An answer to a comparison must be left, right or tie, not {format_values([answer])}."
        )
    return str(OUTCOMES[outcome])


def _attach_candidates(annotations: Annotations, target: str | None) -> Annotations:
    """Fill `compared` from `content`. `target` names the two objects of the tool's control, joined by a comma."""
    content = pd.DataFrame(annotations.content).reindex(annotations.items).fillna("")
    content = content.loc[:, (content != "").all()]
    targets = tuple(name.strip() for name in (target or "").split(","))
    key_pairs: list[tuple[str, ...]] = [*find_side_columns(content)]
    if targets[::-1] in key_pairs:  # the configuration shows the second field on the left
        key_pairs = [keys[::-1] for keys in key_pairs]
    if len(targets) == 2 and set(targets) <= set(content):
        key_pairs.append(targets)
    # Of model_a and response_a, the models are ranked, because they recur.
    keys = min(key_pairs, key=lambda keys: pd.concat([content[key] for key in keys]).nunique(), default=None)
    if keys is None:
        compared = pd.DataFrame(dict.fromkeys(["left", "right"]), annotations.items, dtype=object)
        note = "No ranking: the task data has no two fields named alike, such as left and right or model_a and model_b."
    else:
        compared = content[list(keys)].astype(object).set_axis(["left", "right"], axis=1)
        note = f"The compared candidates, left and right, are {format_values(keys)}."
    return replace(annotations, compared=compared, notes=(*annotations.notes, note))
