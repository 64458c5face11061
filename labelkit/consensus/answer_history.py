"""The answers of earlier batches, which a later fit includes as further evidence on the annotators."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from labelkit.consensus.annotators.history import serialize_ids
from labelkit.consensus.annotators.overlap import MIN_SAME_ITEM_KAPPA, compute_batch_kappa
from labelkit.consensus.annotators.vote_records import combine_keys, hash_items, is_sampled
from labelkit.consensus.answers import AnswerPartition, AnswerSource, GoldAnswers
from labelkit.core.errors import InputError, format_count
from labelkit.data.codes import find_indices, to_index

FORMAT_VERSION = 1
MAX_HISTORY_ANSWERS = 500_000  # above this, the history holds a random sample of the items
GOLD_ANNOTATOR = -1
RECORD_DTYPES = {
    "batch": np.int32,
    "item_hash": np.uint64,
    "annotator": np.int32,
    "label": np.int32,
    "weight": np.float64,
}


@dataclass(frozen=True, eq=False, repr=False)
class AnswerHistory:
    """The answers on items that have several annotators or gold. Other items show nothing about an annotator.

    Attributes:
        kind: The name of the kind of answer.
        classes: The classes of label sets, or the named levels of ratings.
        answers: The distinct answers: numbers, tuples of `classes`, or texts of one line.
        records: A row per answer, with the columns of `RECORD_DTYPES`. `annotator` is an index into `annotators`
            or `GOLD_ANNOTATOR`, and `label` is an index into `answers`.
        sampling_rate: The proportion of items that `is_sampled` accepts.
    """

    kind: str
    annotators: pd.Index
    classes: pd.Index
    answers: pd.Index
    records: pd.DataFrame
    sampling_rate: float

    @classmethod
    def from_batch(
        cls, source: AnswerSource, gold: GoldAnswers, classes: pd.Index, earlier: AnswerHistory | None
    ) -> AnswerHistory:
        """Record the answers of one batch, sampled to keep the whole history near `MAX_HISTORY_ANSWERS`.

        Args:
            source: The batch's answers.
            gold: Their gold answers.
            classes: The classes of the answer encoding.
            earlier: The history that the batch will join, or None. It only lowers the sampling rate.

        Returns:
            A history of this batch alone.
        """
        earlier_rate = 1.0 if earlier is None else earlier.sampling_rate
        answer_count = source.counts.answer_count + (
            0 if earlier is None else len(earlier.records) / earlier_rate
        )
        sampling_rate = min(MAX_HISTORY_ANSWERS / answer_count, earlier_rate)
        records = pd.concat(source.split_answers().gather(partial(_record_answers, gold, sampling_rate)))
        labels, answers = to_index(records["label"].array).factorize()
        records = records.assign(batch=0, label=labels).astype(RECORD_DTYPES)
        annotations = source.annotations
        return cls(annotations.kind, annotations.annotators, classes, answers, records, sampling_rate)

    def append_batch(self, batch: AnswerHistory) -> tuple[AnswerHistory, int]:
        """Append `batch`, and remove the earlier answers that it repeats or changes.

        Returns:
            The history, whose first annotators are those of `batch` and whose batch 0 is `batch`; and the
            number of removed answers.
        """
        earlier = self.records[is_sampled(self.records["item_hash"].to_numpy(), batch.sampling_rate)]
        codes = find_indices(batch.annotators, self.annotators)
        is_absent = (codes < 0) & np.isin(np.arange(len(codes)), earlier["annotator"])
        codes[is_absent] = len(batch.annotators) + np.arange(is_absent.sum())
        labels, answers = batch.answers.append(self.answers).factorize()
        earlier = earlier.assign(
            batch=earlier["batch"] + 1,
            annotator=np.append(codes, GOLD_ANNOTATOR)[earlier["annotator"]],
            label=labels[len(batch.answers) :][earlier["label"]],
        )
        votes = batch.records[batch.records["annotator"] != GOLD_ANNOTATOR]
        keys, new_keys = (combine_keys(table["item_hash"], table["annotator"]) for table in (earlier, votes))
        is_gold = earlier["annotator"].to_numpy() == GOLD_ANNOTATOR
        kappa = compute_batch_kappa(earlier, keys, new_keys, votes["label"].to_numpy())
        is_replaced = (kappa >= MIN_SAME_ITEM_KAPPA) & ~is_gold
        remaining = earlier[~is_replaced]
        has_votes = remaining.groupby(["batch", "item_hash"])["annotator"].transform("max") != GOLD_ANNOTATOR
        history = replace(
            batch,
            annotators=to_index([*batch.annotators, *self.annotators[is_absent]], "annotator"),
            answers=answers,
            records=pd.concat([batch.records, remaining[has_votes]], ignore_index=True).astype(RECORD_DTYPES),
        )
        return history, round(earlier["weight"][is_replaced].sum() / batch.sampling_rate)

    def recode_classes(self, classes: pd.Index) -> AnswerHistory:
        """Return a history of label sets in terms of `classes`, which include its own, possibly in another type."""
        codes = dict(zip(self.classes, find_indices(classes, self.classes), strict=True))
        names = list(classes)
        sets = [tuple(names[code] for code in sorted(map(codes.__getitem__, each))) for each in self.answers]
        return replace(self, classes=classes, answers=to_index(sets))

    def save(self, path: Path) -> None:
        """Write the history to the .npz file `path`, without pickle."""
        arrays: dict[str, Any] = {f"record_{name}": self.records[name].to_numpy() for name in RECORD_DTYPES}
        if self.answers.inferred_type == "string":
            arrays["lines"] = np.frombuffer("\n".join(self.answers.tolist()).encode(), np.uint8)
        elif self.answers.dtype == object:
            codes = {name: code for code, name in enumerate(self.classes)}
            arrays["set_classes"] = np.array(
                [codes[name] for each in self.answers for name in each], np.int64
            )
            arrays["set_sizes"] = np.array([len(each) for each in self.answers], np.int64)
        else:
            arrays["ratings"] = self.answers.to_numpy(np.float64)
        np.savez(
            path,
            format_version=FORMAT_VERSION,
            kind=self.kind,
            annotators=serialize_ids(self.annotators),
            classes=serialize_ids(self.classes),
            sampling_rate=self.sampling_rate,
            **arrays,
        )

    @classmethod
    def load(cls, path: Path) -> AnswerHistory:
        """Read the file that `save` wrote to `path`, or raise `InputError`."""
        if not path.is_file():
            raise InputError(
                f"There is no {path}. Pass the directory of an audit that estimated annotator quality."
            )
        try:
            with np.load(path, allow_pickle=False) as archive:
                history = cls._from_arrays(dict(archive))
            history._validate_records()
        except (OSError, EOFError, ValueError, TypeError, LookupError, BadZipFile) as error:
            raise InputError(f"Cannot read the annotators' history from {path}: {error}.") from error
        return history

    @classmethod
    def _from_arrays(cls, arrays: dict[str, np.ndarray]) -> AnswerHistory:
        if "kind" not in arrays:
            raise ValueError("it is from an audit of another kind of answer")
        if (version := int(arrays["format_version"])) > FORMAT_VERSION:
            raise ValueError(f"its format version, {version}, needs a newer labelkit")
        classes = pd.Index(arrays["classes"], name="label")
        if "ratings" in arrays:
            answers = pd.Index(np.asarray_chkfinite(arrays["ratings"], np.float64))
        elif "lines" in arrays:
            answers = pd.Index(arrays["lines"].tobytes().decode().split("\n"))
        else:
            sets = np.split(arrays["classes"][arrays["set_classes"]], arrays["set_sizes"].cumsum())[:-1]
            answers = to_index([tuple(each.tolist()) for each in sets])
        records = pd.DataFrame(
            {
                name: arrays[f"record_{name}"].astype(dtype, casting="safe")
                for name, dtype in RECORD_DTYPES.items()
            }
        )
        annotators = pd.Index(arrays["annotators"])
        return cls(str(arrays["kind"]), annotators, classes, answers, records, float(arrays["sampling_rate"]))

    def _validate_records(self) -> None:
        records = self.records
        if not (self.annotators.is_unique and self.classes.is_unique):
            raise ValueError("it names an annotator or a class twice")
        if not (
            len(records)
            and records["batch"].between(0, 2**30).all()
            and records["annotator"].between(GOLD_ANNOTATOR, len(self.annotators) - 1).all()
            and records["label"].between(0, len(self.answers) - 1).all()
            and records["weight"].between(0, 2**53, inclusive="right").all()
            and 0 < self.sampling_rate <= 1
        ):
            raise ValueError("its records are empty or have values out of range")

    def __repr__(self) -> str:
        answer_count = int((self.records["annotator"] != GOLD_ANNOTATOR).sum())
        counts = format_count(answer_count, "answer"), format_count(len(self.annotators), "annotator")
        return f"AnswerHistory(kind={self.kind!r}, {', '.join(counts)})"


def _record_answers(gold: GoldAnswers, sampling_rate: float, answers: AnswerPartition) -> pd.DataFrame:
    """Return the records of a partition, with the answers themselves in `label`."""
    hashes, gold_indices = hash_items(answers.items), find_indices(gold.items, answers.items)
    is_kept = is_sampled(hashes, sampling_rate) & (answers.is_overlapped | (gold_indices >= 0))
    is_kept_vote, is_kept_gold = answers.repeat_per_vote(is_kept), is_kept & (gold_indices >= 0)
    labels = answers.answer[is_kept_vote]
    columns = {
        "item_hash": (answers.repeat_per_vote(hashes)[is_kept_vote], hashes[is_kept_gold]),
        "annotator": (answers.annotator[is_kept_vote], np.full(is_kept_gold.sum(), GOLD_ANNOTATOR)),
        "label": (
            labels if answers.sets is None else answers.sets.take(labels),
            gold.answers.take(gold_indices[is_kept_gold]),
        ),
        "weight": (answers.weight[is_kept_vote], np.ones(is_kept_gold.sum())),
    }
    return pd.DataFrame({name: np.concatenate(parts) for name, parts in columns.items()})
