"""Properties that every registered kind must have.

A kind supplies tests/kinds/<kind>/samples.py with `build_votes()`, a long table whose item ids contain "id-" and
whose annotators are integers, and `GOLD_LABELS`, two different answers.
"""

import pickle
from functools import cache
from importlib import import_module
from typing import NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from labelkit.data.registry import get_kind, get_kinds

OPTION_VALUES = {
    "method": "majority",
    "queue": "activelab",
    "pred_probs": np.zeros((1, 1)),
    "encoder": "auto",
    "previous": "missing-directory",
    "classifier": object(),
    "groups": [0],
}


class Sample(NamedTuple):
    kind: str
    votes: pd.DataFrame
    gold_labels: list
    audit: lk.Audit


@cache
def load_sample(kind):
    module = import_module(f"tests.kinds.{kind}.samples")
    votes = module.build_votes()
    return Sample(kind, votes, module.GOLD_LABELS, lk.audit(votes, kind=kind))


@pytest.fixture(params=list(get_kinds()))
def sample(request):
    return load_sample(request.param)


def write_votes(sample, path):
    labels = get_kind(sample.kind).codec.format_answers(sample.votes["label"])
    sample.votes.assign(label=labels).to_csv(path, index=False)
    return path


def rename_items(votes, prefix):
    id_columns = votes.columns.difference(["annotator", "label"])
    return votes.assign(**{name: votes[name].str.replace("id-", prefix) for name in id_columns})


def assert_tables_equal(actual, expected):
    pd.testing.assert_frame_equal(
        actual.sort_index(), expected.sort_index(), check_dtype=False, check_index_type=False, atol=1e-5
    )


def test_codec_decodes_to_original_answers(sample):
    annotations = lk.Annotations.from_long(sample.votes, kind=sample.kind)
    decoded = annotations.to_frame()[sample.votes.columns]
    assert annotations.kind == sample.kind
    assert sorted(decoded.itertuples(index=False)) == sorted(sample.votes.itertuples(index=False))


def test_file_equals_data_frame(sample, tmp_path):
    from_file = lk.audit(write_votes(sample, tmp_path / "votes.csv"), kind=sample.kind)
    assert_tables_equal(from_file.items, sample.audit.items)
    assert_tables_equal(from_file.agreement.table, sample.audit.agreement.table)


def test_result_is_invariant_to_row_order_and_ids(sample):
    votes = rename_items(sample.votes, "#").sample(frac=1, random_state=0)
    votes["annotator"] = 100 - votes["annotator"]
    audit, columns = lk.audit(votes, kind=sample.kind), ["label", "certainty", "votes", "flagged"]
    items = audit.items.rename(index=lambda item: item.replace("#", "id-"))
    assert_tables_equal(items[columns], sample.audit.items[columns])
    annotators = audit.annotators.rename(index=lambda annotator: 100 - annotator)
    assert_tables_equal(annotators[["quality", "verdict"]], sample.audit.annotators[["quality", "verdict"]])


@pytest.mark.parametrize("partition_count", [1, 3])
def test_dask_equals_memory(sample, partition_count):
    with dask.config.set({"scheduler": "synchronous", "dataframe.convert-string": False}):
        audit = lk.audit(dd.from_pandas(sample.votes, partition_count), kind=sample.kind)
        (items,) = dask.compute(audit.items)
    assert_tables_equal(items, sample.audit.items)


def test_gold_overrides_votes(sample):
    labels = sample.audit.consensus.labels
    first, second = sample.gold_labels
    item = labels.index[0]
    baseline = sample.audit.items.loc[item, "label"]
    results = [lk.audit(sample.votes, gold={item: label}, kind=sample.kind) for label in (first, second)]
    actual = [result.items.loc[item, "label"] for result in results]
    expected = get_kind(sample.kind).codec.format_answers(pd.Series([first, second])).tolist()
    assert actual == expected != [baseline, baseline]
    for result in results:
        assert result.items.loc[item, ["certainty", "flagged"]].tolist() == [1, False]
        assert result.summary["gold"] == 1


def test_consensus_has_protocol_members(sample):
    consensus, items = sample.audit.consensus, sample.audit.items
    assert consensus.labels.index.equals(items.index)
    np.testing.assert_allclose(consensus.certainty, items["certainty"])
    assert {"votes", "quality", "quality_low", "quality_high", "verdict", "reason"} <= {*consensus.annotators}
    assert consensus.converged
    assert isinstance(consensus.notes, tuple)


def test_policy_drop_removes_exactly_flagged_items(sample):
    audit = lk.audit(sample.votes, kind=sample.kind, policy="drop")
    assert audit.curated.index.unique().equals(audit.items.index[~audit.items["flagged"]])
    assert audit.summary["curated"] == audit.curated.index.nunique()


def test_audit_survives_pickling(sample):
    restored = pickle.loads(pickle.dumps(sample.audit))
    assert_tables_equal(restored.items, sample.audit.items)
    assert restored.to_html() == sample.audit.to_html()


def test_exclusion_baseline_equals_audit_of_all_votes(sample):
    exclusion = lk.audit(sample.votes, kind=sample.kind, exclude=sample.votes["annotator"].iloc[0]).exclusion
    labels_before = exclusion.changes["label_before"]
    assert labels_before.equals(sample.audit.items["label"][labels_before.index])
    assert exclusion.alpha_before == pytest.approx(sample.audit.agreement.alpha, nan_ok=True)


def test_repr_is_one_short_line(sample):
    for result in (sample.audit, sample.audit.consensus, sample.audit.agreement):
        text = repr(result)
        assert text.startswith(f"{type(result).__name__}(")
        assert "\n" not in text
        assert len(text) < 300


@pytest.mark.parametrize(
    ("kind", "option"),
    [
        (name, option)
        for name, kind in get_kinds().items()
        for option in OPTION_VALUES
        if option not in kind.auditor.supported_options
    ],
)
def test_unsupported_option_raises_input_error(kind, option):
    with pytest.raises(lk.InputError, match=f"kind='{kind}' does not support '{option}'"):
        lk.audit(load_sample(kind).votes, kind=kind, **{option: OPTION_VALUES[option]})


def test_previous_directory_equals_previous_audit(sample, tmp_path):
    batch = rename_items(sample.votes, "new-").tail(30)
    sample.audit.save(tmp_path)
    from_directory, from_audit, without_history = (
        lk.audit(batch, kind=sample.kind, previous=previous) for previous in (tmp_path, sample.audit, None)
    )
    assert_tables_equal(from_directory.items, from_audit.items)
    assert not from_audit.items["certainty"].equals(without_history.items["certainty"])


def test_previous_of_another_kind_raises_input_error(tmp_path):
    load_sample("rating").audit.save(tmp_path)
    for kind in get_kinds().keys() - {"rating"}:
        with pytest.raises(lk.InputError, match=r"history|previous"):
            lk.audit(load_sample(kind).votes, kind=kind, previous=tmp_path)
