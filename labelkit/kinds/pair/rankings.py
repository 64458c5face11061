"""Parse rankings and best-of-N choices, and break them into pairs."""

import math
import re
from collections import Counter
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from labelkit.core.errors import InputError, format_values
from labelkit.io.layouts import roles
from labelkit.io.layouts.extract import ExtractedVotes
from labelkit.io.parsing.cells import factorize_text, format_cell, to_text
from labelkit.io.parsing.labels import parse_literal
from labelkit.kinds.pair.outcomes import parse_outcome

# The rank by candidate, lowest best. None is below every finite rank, and implies no order or tie among its holders.
type Ranks = dict[str, float | None]

RANKING_COLUMN = "is_ranking"  # marks the votes that `expand_rankings` derived
MAX_RANKING_LENGTH = 200
_UNRANKED = 1e300
_NAME_KEYS = ("value", "model", "system", "name", "id")


def parse_ranking(text: str) -> Ranks | None:
    """Parse `text` as a ranking of two or more distinct candidates, or return None.

    It may be a list, best first, with nested lists for ties; ranks by name; a list of objects with a "rank";
    text such as "a > b = c"; or names joined by commas, semicolons or vertical bars.
    """
    text = text.strip()
    if text.startswith(("[", "{", "(")):
        entries = _list_entries(parse_literal(text))
    elif re.search("[>=]", text):
        entries = _list_entries([tier.split("=") for tier in re.split(">+", text)])
    else:
        entries = _list_entries(re.split("[,;|]", text.rstrip(";")))
    ranks = {format_cell(name).strip(): rank for name, rank in entries}
    is_valid = all(
        not isinstance(name, list | dict) and type(rank) in (int, float, type(None)) for name, rank in entries
    )
    return ranks if is_valid and len(ranks) == len(entries) > 1 and "" not in ranks else None


def _list_entries(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, dict):
        return list(value.items())
    if not isinstance(value, list | tuple):
        return []
    if all(isinstance(entry, dict) and "rank" in entry for entry in value):
        return [
            (next((entry[key] for key in _NAME_KEYS if key in entry), ""), entry["rank"]) for entry in value
        ]
    tiers = (tier if isinstance(tier, list | tuple) else [tier] for tier in value)
    return [(name, rank) for rank, tier in enumerate(tiers) for name in tier]


def has_rankings(labels: pd.Series, items: pd.Series, *, is_stated: bool) -> bool:
    """Return whether the first of `labels` are rankings.

    Args:
        labels: The cells.
        items: The item id of each label.
        is_stated: Whether the kind was stated. Otherwise the labels must order the same candidates differently.
    """
    head = roles.sample_non_empty_cells(labels[:200]).loc[lambda cells: cells != "[]"]
    if head.empty or not all(map(parse_ranking, head[:20])) or all(parse_outcome(cell) >= 0 for cell in head):
        return False
    if is_stated:
        return True
    cells = roles.sample_non_empty_cells(labels.reset_index(drop=True)).loc[lambda cells: cells != "[]"]
    rankings = {cell: parse_ranking(cell) or {} for cell in cells.unique()}
    if not all(1 < len(ranks) <= MAX_RANKING_LENGTH for ranks in rankings.values()):
        return False
    outcomes = {pair for ranks in rankings.values() for pair in _list_pairs(ranks)}
    if len({pair[:2] for pair in outcomes}) == len(outcomes):
        return False
    if cells.str.contains(r'^[^\[{]*>|"rank":').any():
        return True
    # Label sets in the order of clicking also vary in order, but they differ between annotators too.
    sets = cells.map({cell: format_cell(sorted(ranks)) for cell, ranks in rankings.items()})
    set_counts = sets.groupby(to_text(items.iloc[cells.index]).to_numpy()).agg(["nunique", "size"])
    if (is_shared := set_counts["size"] > 1).any():
        return bool((set_counts["nunique"][is_shared] == 1).mean() >= 0.9)
    return len(set(map(len, rankings.values()))) == 1


def _list_pairs(ranks: Ranks) -> list[tuple[str, str, str]]:
    """Return the left candidate, the right one and the winner or "tie", with the sides in alphabetical order."""
    keys = sorted(
        (name, _UNRANKED if rank is None or math.isnan(rank) else rank) for name, rank in ranks.items()
    )
    return [
        (left, right, left if left_rank < right_rank else right if right_rank < left_rank else "tie")
        for (left, left_rank), (right, right_rank) in combinations(keys, 2)
        if not left_rank == right_rank == _UNRANKED
    ]


def expand_rankings(extract: ExtractedVotes) -> ExtractedVotes:
    """Replace each ranking in `extract`, in place, by the comparisons that it implies, and return `extract`."""
    is_empty = to_text(extract.votes["label"]).str.strip().isin(["", "[]", "{}"]).to_numpy(dtype=bool)
    votes = _expand_rows(extract.votes[~is_empty])
    extract.skipped += Counter({"empty label": int(is_empty.sum())})
    if extract.content is not None:  # comparisons have a row of content per vote
        content = extract.content.set_axis(to_text(extract.content["item"]))
        extract.content = (
            content[~content.index.duplicated()].reindex(to_text(votes["item"])).set_axis(votes.index)
        )
    if extract.gold is not None and len(extract.gold):
        gold = _expand_rows(extract.gold)
        ids = to_text(gold["item"]) + ": " + gold["left"] + " vs " + gold["right"]
        extract.gold = gold.assign(item=ids)[["item", "label"]]
    extract.votes, extract.kind, extract.answer_columns = votes, "pair", ("left", "right")
    extract.has_local_ids = False
    return extract


def _expand_rows(rows: pd.DataFrame) -> pd.DataFrame:
    codes, cells = factorize_text(to_text(rows["label"]))
    pairs = []
    for cell in cells:
        if (ranks := parse_ranking(cell)) is None or len(ranks) > MAX_RANKING_LENGTH:
            raise InputError(
                f"{format_values([cell])} is not a ranking of 2 to {MAX_RANKING_LENGTH} distinct candidates, such as "
                '["oak", "elm", "fir"] or "oak > elm = fir". Correct it, or pass another --kind.'
            )
        pairs.append(_list_pairs(ranks))
    table = pd.DataFrame(
        [pair for each in pairs for pair in each], columns=["left", "right", "label"], dtype=object
    )
    sizes = np.array([len(each) for each in pairs], dtype=np.int64)
    counts, row_indices = sizes[codes], np.arange(len(rows)).repeat(sizes[codes])
    offsets = np.cumsum(sizes)[codes] - np.cumsum(counts)
    indices = np.arange(len(row_indices)) + offsets[row_indices]
    expanded = rows.iloc[row_indices].reset_index(drop=True)
    if "seconds" in expanded:
        expanded["seconds"] = (
            pd.to_numeric(expanded["seconds"].astype(object), errors="coerce") / counts[row_indices]
        )
    columns = {name: to_text(table[name]).array.take(indices) for name in table}
    return expanded.assign(**columns, **{RANKING_COLUMN: True})
