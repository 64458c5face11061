"""Recognize the roles of columns by their usual names, in any letter case."""

import ipaddress
import re
from collections.abc import Collection, Iterable, Sequence
from functools import cache, lru_cache
from itertools import product, takewhile
from typing import Any, Literal

import pandas as pd

from labelkit.core.errors import InputError, format_values

type ColumnRole = Literal[
    "item",
    "annotator",
    "label",
    "gold",
    "text",
    "id",
    "row",
    "answer",
    "question",
    "winner",
    "respondent",
    "model",
    "item_or_annotator",
    "seconds",
    "profile",
    "count",
]
type ColumnNames = str | Sequence[str] | None

# Earlier tiers win; within a tier, two matches are ambiguous. A final "id" or "name" is ignored.
_NAME_TIERS_BY_ROLE: dict[ColumnRole, list[str]] = {
    "item": [
        "item",
        "task unit example instance sample object question subject record",
        "document doc image img file filename url post tweet review comment patient case hit stimulus",
        "id uid key index idx row unnamed0",
        "text sentence input prompt",
    ],
    "annotator": [
        "annotator",
        "worker rater coder judge labeler labeller grader reviewer assessor observer contributor performer voter",
        "user expert evaluator participant respondent turker reader listener person model llm",
        "authoruser annotatedby labeledby labelledby ratedby createdby completedby reviewedby",
    ],
    "label": [
        "label",
        "answer response annotation rating vote judgment judgement choice verdict decision",
        "prediction predicted pred predictedlabel",
        "class category code tag sentiment grade score output value",
    ],
    "id": ["item itemid", "id uid uuid rowid taskid exampleid sampleid recordid docid unnamed0"],
    "gold": ["gold goldlabel golden truth groundtruth truelabel"],
    "text": ["text sentence content prompt input document question body review image url"],
    # An id that may be the row's own, and a name that implies a single question.
    "row": ["id uid uuid key index idx row record unnamed0"],
    "answer": [
        "label answer response annotation vote judgment judgement choice verdict decision",
        "prediction predicted pred predictedlabel",
    ],
    "question": ["question aspect criterion criteria dimension attribute metric facet property field task"],
    "winner": ["winner preference preferred chosen better best result outcome"],
    "respondent": ["email emailaddress username name yourname fullname responseid prolificpid"],
    "model": ["name model llm system"],  # either the annotator or the judged item
    "item_or_annotator": ["subject id uid"],
    "count": ["count n votes nvotes numvotes votecount frequency freq"],
    "profile": ["age gender sex race country education"],
    "seconds": ["seconds leadtime worktimeinseconds timespentinseconds durationseconds durationinseconds"],
}
# The last word of a column that holds metadata about an answer.
_METADATA_NAME = re.compile(
    r"(^|_)(id|uuid|at|time|timestamp|date|duration|seconds?|secs?|ms|latency|elapsed|cost|tokens|temperature|seed|"
    r"run|round|sample|rep|iteration|trial|attempt|repeat|batch|session|version|order|position|status|conf(idence)?|certainty|weight|"
    r"prob|probability|logprobs?|trust|comments?|notes?|feedback|reasons?|reasoning|rationale|explanation|"
    r"justification|ip|agent|browser|device|logs?|clicks|utc|length|fold|split|unnamed_\d+)$|^(time|duration)_"
)
MAX_NAME_SCORE = 5
_ASPECT_NAME = re.compile(
    r"\S*(ness|ity|enc[ey]|ance|acy|ment|toxic|insult|threat|obscene|overall)", re.IGNORECASE
)
_ID_SUFFIXES = ("id", "ids", "uuid", "uid", "idx", "index", "key", "hash", "name", "no", "num", "number")
_ANNOTATOR_WORDS = "human gpt claude gemini llama mistral qwen crowd"
_ITEM_NAME = (
    rf"({'|'.join(' '.join(_NAME_TIERS_BY_ROLE['item'][:2]).split())}|sent(ence)?|text|clip|stim(ulus)?|pair|[iq])"
    r"[\W_]?\d+|.*\.(jpe?g|png|wav|mp[34]|txt)"
)
_IP_ADDRESS_NAME = re.compile(r"(^|_)(ip|ip_?addr(ess)?|remote_addr)$")


@lru_cache(2**16)
def normalize_name(name: str) -> str:
    """Fold the case of `name`, and remove all but letters and digits."""
    return re.sub(r"[\W_]+", "", str(name).casefold())


def _to_snake_case(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", str(name)).strip("_").casefold()


def is_metadata_name(name: str) -> bool:
    """Return whether `name` is like "created_at" or "confidence". A sentence, such as a form's heading, is not."""
    return len(str(name).split()) <= 3 and _METADATA_NAME.search(_to_snake_case(name)) is not None


@lru_cache(2**18)
def score_name(name: str, role: ColumnRole) -> int:
    """Score from 0 to 5 how strongly the column `name` suggests `role`, by its whole name or its last noun.

    In a dotted path, a generic field such as "id" or "value" takes its meaning from its parent.
    """
    path, _, leaf = name.rpartition(".")
    words = [word for word in _to_snake_case(leaf).split("_") if word]
    has_id_suffix = bool(words) and words[-1] in _ID_SUFFIXES and words != ["no"]
    if path and (role == "label" or len(words) == has_id_suffix):
        words = (
            [*_to_snake_case(path.rpartition(".")[2]).split("_"), *words]
            if words and words[0] in (*_ID_SUFFIXES, "value")
            else words
        )
    nouns = words[:-1] if has_id_suffix and role != "label" and len(words) > 1 else words
    whole, last = "".join(nouns), "".join(nouns[-1:])
    for names, points in zip(_list_tier_words(role), (5, 4, 3, 3, 2), strict=False):
        if whole in names or whole.removesuffix("id") in names or "".join(words) in names:
            return 5 if points == 4 and role == "annotator" else points
    is_partial = len(words) <= 5 and any(
        last.removesuffix("s") in tier.split()
        for tier in _NAME_TIERS_BY_ROLE[role][: 4 if role == "label" else 3]
    )
    if role == "item":
        return 2 * (
            not score_name(name, "annotator") and (is_partial or (has_id_suffix and words[-1] != "name"))
        )
    return 3 * (is_partial or (role == "gold" and not {"gold", "true"}.isdisjoint(words))) + (
        last == role == "label"
    )


def has_role_name(name: str, *roles: ColumnRole) -> bool:
    """Return whether the column `name` suggests any of `roles`."""
    return any(score_name(name, role) for role in roles)


def has_person_name(name: str) -> bool:
    """Return whether the column `name` suggests the annotator, and not a model that may be what was judged."""
    return has_role_name(name, "annotator") and not has_role_name(name, "model")


def find_ip_address_columns(frame: pd.DataFrame) -> list[str]:
    """Find the IP address columns of `frame` by name, or by their first cells if the name implies no other role."""
    rows = frame[:3].to_numpy(dtype=object).T
    return [
        name
        for name, cells in zip(frame, rows, strict=True)
        if _IP_ADDRESS_NAME.search(_to_snake_case(name))
        or (
            any(map(_is_ip_address, cells))
            and not any(find_role_columns([name], role) for role in ("item", "annotator", "label"))
        )
    ]


def _is_ip_address(cell: Any) -> bool:
    if not isinstance(cell, str) or len(cell) > 45 or (cell.count(".") != 3 and cell.count(":") < 2):
        return False
    try:
        return bool(ipaddress.ip_address(cell.strip()))
    except ValueError:
        return False


def find_role_columns(columns: Iterable[str], role: ColumnRole) -> list[str]:
    """Return the `columns` whose names are in the first tier of `role` that has a match."""
    ranks_by_name = _rank_role_names(role)
    ranks = {column: ranks_by_name.get(normalize_name(column)) for column in columns}
    best_rank = min((rank for rank in ranks.values() if rank is not None), default=-1)
    return [column for column, rank in ranks.items() if rank == best_rank]


@cache
def _rank_role_names(role: ColumnRole) -> dict[str, int]:
    """Rank the normalized names of `role` from 0, by tier and then by suffix."""
    # Beside "question_id", "question" is its text; beside "label", "label_id" is its code.
    suffixes = ("id", "", "name", "no") if role in ("item", "annotator") else ("", "name")
    ranks: dict[str, int] = {}
    for rank, (tier, suffix) in enumerate(product(_NAME_TIERS_BY_ROLE[role], suffixes)):
        ranks = {word + suffix: rank for word in tier.split()} | ranks
    return ranks


@cache
def _list_tier_words(role: ColumnRole) -> list[set[str]]:
    return [
        {word + plural for word in tier.split() for plural in ("", "s")} for tier in _NAME_TIERS_BY_ROLE[role]
    ]


@lru_cache(2**14)
def is_annotator_name(name: str) -> bool:
    """Return whether `name` is like that of one annotator, such as "rater 2", "label_ann" or "gpt-4o"."""
    words = " ".join(
        [*_NAME_TIERS_BY_ROLE["annotator"], *_NAME_TIERS_BY_ROLE["label"][:2], _ANNOTATOR_WORDS]
    ).split()
    return normalize_name(name).startswith(tuple(words)) or has_role_name(
        name.rstrip("0123456789_ "), "label"
    )


def has_aspect_names(names: Collection[str]) -> bool:
    """Return whether many of `names` are those of questions, such as "fluency", rather than annotators or items."""
    return sum(_ASPECT_NAME.fullmatch(name) is not None for name in names) >= max(2, len(names) / 3)


def is_item_name(name: str) -> bool:
    """Return whether `name` is like that of one item, such as "doc07" or "cat.jpg"."""
    return re.fullmatch(_ITEM_NAME, name.casefold()) is not None


def is_question_text(column: str) -> bool:
    """Return whether `column` is a form's heading, such as "Q3" or "Is this a cat?", but not "Label of rater 2"."""
    words = re.findall(r"\w+", column)
    is_sentence = len(words) > 2 or "?" in column or re.fullmatch(r"[Qq]\d[\d_.]*", column)
    return bool(is_sentence) and not ("?" not in column and find_role_columns(words, "annotator"))


def resolve_column(columns: Iterable[str], requested_name: str, role: str) -> str:
    """Find the one column that matches a name, exactly or after `normalize_name`, or raise `InputError`.

    Args:
        columns: The table's column names.
        requested_name: The name that the user gave.
        role: What the error message calls the column, such as "item".
    """
    all_columns, columns = columns, list(columns)
    matches = [column for column in columns if column == requested_name] or [
        column for column in columns if normalize_name(column) == normalize_name(requested_name)
    ]
    # A dotted path may leave out its start.
    matches = matches or [
        column
        for column in columns
        if str(column).endswith(f".{requested_name}") or str(requested_name).endswith(f".{column}")
    ]
    if len(matches) != 1:
        raise InputError(
            f"There is no {role} column {requested_name!r}. The columns are {_format_column_names(all_columns)}."
        )
    return matches[0]


def find_common_prefix(names: Iterable[Sequence[str]]) -> list[str]:
    """Return the longest common prefix of `names`, which are sequences of words or directories."""
    return [parts[0] for parts in takewhile(lambda parts: len(set(parts)) == 1, zip(*names, strict=False))]


def parse_names(requested_names: ColumnNames, known_names: Iterable[str] = ()) -> list[str]:
    """Flatten `requested_names` and split them at commas, except for those in `known_names`."""
    if isinstance(requested_names, str):
        return (
            [requested_names]
            if requested_names in list(known_names)
            else [name.strip() for name in requested_names.split(",") if name.strip()]
        )
    if not isinstance(requested_names, Sequence):  # a frame's column may have any name
        return [] if requested_names is None else [requested_names]
    return [name for names in requested_names for name in parse_names(names, known_names)]


def resolve_columns(columns: Iterable[str], requested_names: ColumnNames, role: str) -> list[str]:
    """Resolve each of `requested_names` among `columns`, as `resolve_column` does for `role`."""
    return [resolve_column(columns, name, role) for name in parse_names(requested_names, columns)]


def match_columns(columns: Iterable[str], requested_names: ColumnNames) -> tuple[str, ...] | None:
    """Resolve `requested_names` among `columns` as `resolve_columns` does, or return None if one is absent."""
    try:
        return tuple(resolve_columns(list(columns), requested_names, ""))
    except InputError:
        return None


def find_column(columns: Iterable[str], role: ColumnRole, requested_name: str | None = None) -> str | None:
    """Find the column for a role, and raise `InputError` if several match.

    Args:
        columns: The table's column names.
        role: The role whose usual names are searched for.
        requested_name: The name that the user gave, which must exist and replaces the search.

    Returns:
        The column name, or None if no name suggests `role`.
    """
    columns = list(columns)
    if requested_name is not None:
        return resolve_column(columns, requested_name, role)
    matches = find_role_columns(columns, role)
    if len(matches) > 1:
        raise build_column_error(role, matches, "Several columns could be")
    return matches[0] if matches else None


def build_column_error(
    role: str, columns: Iterable[str], problem: str = "No column is clearly"
) -> InputError:
    """Build the error that asks the user to name a column.

    Args:
        role: The column's role, which is also the name of the option.
        columns: The names to offer.
        problem: The start of the message, which continues with "the" and the role.
    """
    return InputError(
        f"{problem} the {role}. Pass --{role} ({role}= in Python) with one of: {_format_column_names(columns)}."
    )


def _format_column_names(columns: Iterable[str]) -> str:
    address_columns = find_ip_address_columns(columns) if isinstance(columns, pd.DataFrame) else []
    return format_values([name for name in columns if name not in address_columns], 40)
