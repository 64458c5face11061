import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import labelkit as lk
from tests.support import sample_truth, simulate_probabilities

TRUTH = sample_truth(90, 2).rename("label").rename_axis("item")
LABELS = lk.add_label_noise(TRUTH, 0.15).rename("label").rename_axis("item")


def test_find_label_issues_reads_every_input_from_paths(tmp_path):
    inputs = {
        "labels": LABELS,
        "pred_probs": pd.DataFrame(simulate_probabilities(TRUTH), TRUTH.index),
        "random_gold": TRUTH[:30],
    }
    for name, table in inputs.items():
        table.to_csv(tmp_path / f"{name}.csv")
    actual = lk.find_label_issues(**{name: tmp_path / f"{name}.csv" for name in inputs})
    expected = lk.find_label_issues(**inputs)
    assert_frame_equal(actual.table, expected.table, check_dtype=False, check_categorical=False)
    assert actual.error_range == pytest.approx(expected.error_range)


def test_label_column_is_no_feature_when_features_is_the_same_file(tmp_path):
    features = pd.DataFrame(simulate_probabilities(TRUTH), TRUTH.index, ["x", "y"])
    features.join(LABELS).to_csv(path := tmp_path / "table.csv")
    actual, expected = (
        lk.find_label_issues(path, features=path),
        lk.find_label_issues(LABELS, features=features),
    )
    assert_series_equal(actual.table["error_probability"], expected.table["error_probability"], atol=1e-4)


@pytest.mark.xdist_group("encoders")
def test_encoder_embeds_the_other_columns_as_in_clean(english, tmp_path):
    texts = [
        f"The film number {item} was {('awful', 'great')[label]} to watch" for item, label in TRUTH.items()
    ]
    LABELS.to_frame().assign(text=texts).to_csv(path := tmp_path / "table.csv")
    actual = lk.find_label_issues(path, encoder=english.directory)
    assert_frame_equal(actual.table, lk.clean(path, "label", encoder=english.directory).issues.table)
