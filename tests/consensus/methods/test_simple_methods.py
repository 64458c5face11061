import numpy as np
import pytest
from sklearn.svm import LinearSVC

import labelkit as lk
from tests.support import build_long_table

TIE = build_long_table((1, "a", "y"), (1, "b", "x"))


def test_tie_is_marked_and_independent_of_other_items():
    for others in ([], [(2, "a", "y"), (3, "a", "y")], [(2, "a", "x")]):
        result = lk.aggregate(build_long_table(*TIE.to_numpy(), *others), "majority")
        assert (result.labels[1], result.certainty[1], result.tied[1]) == ("x", 0.5, True)


@pytest.mark.parametrize("method", ["majority", "classifier"])
def test_tie_is_broken_by_model(method):
    assert lk.aggregate(TIE, method, pred_probs=[[0.4, 0.6]]).labels[1] == "y"


def test_single_vote_certainty_depends_on_model():
    result = lk.aggregate(
        build_long_table((1, "a", 0), (2, "a", 0)), "classifier", pred_probs=[[0.9, 0.1], [0.2, 0.8]]
    )
    np.testing.assert_allclose(result.certainty, [0.95, 0.6])


@pytest.mark.parametrize("classifier", [None, LinearSVC()])
def test_model_probabilities_are_computed_from_features(blobs, blob_votes, classifier):
    features, truth = blobs
    with_model = lk.aggregate(blob_votes, "classifier", features[::-1], classifier=classifier)
    assert (with_model.labels == truth).mean() > (
        lk.aggregate(blob_votes, "majority").labels == truth
    ).mean() + 0.04


def test_invalid_arguments_raise_input_error(blobs, blob_votes):
    with pytest.raises(lk.InputError, match="needs features or pred_probs"):
        lk.aggregate(TIE, "classifier")
    with pytest.raises(lk.InputError, match="'dawid-skene'"):
        lk.aggregate(TIE, "dawid")
    with pytest.raises(lk.InputError, match="no row for 1 item: 'item-000'"):
        lk.aggregate(blob_votes, features=blobs[0][1:])
    with pytest.raises(lk.InputError, match="No gold id"):
        lk.aggregate(TIE, gold={5: "x"})
