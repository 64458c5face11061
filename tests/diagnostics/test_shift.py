import numpy as np
import pandas as pd

import labelkit as lk


def generate_sample(seed, row_count=600):
    rng = np.random.default_rng(seed)
    columns = {
        "x": rng.normal(size=row_count),
        "y": rng.normal(size=row_count),
        "site": rng.choice(list("ABC"), row_count),
    }
    return pd.DataFrame(columns | {"id": np.arange(row_count) + seed * row_count})


def test_samples_of_one_population_do_not_differ():
    assert (
        sum(
            lk.compare_samples(generate_sample(seed), generate_sample(seed + 1)).differs
            for seed in range(0, 30, 2)
        )
        <= 1
    )


def test_compare_samples_reports_shifted_columns():
    other = generate_sample(1)
    shift = lk.compare_samples(
        generate_sample(0), other.assign(x=other["x"] + 0.6, site=other["site"].replace("C", "A"))
    )
    assert shift.auc > 0.65
    assert set(shift.columns.index) == {"x", "site"}


def test_compare_samples_detects_shift_with_equal_marginals():
    other = generate_sample(1)
    shift = lk.compare_samples(generate_sample(0), other.assign(y=other["x"]))
    assert shift.differs
    assert shift.columns.empty


def test_shortcuts_include_ids_correlated_with_label():
    frame = generate_sample(0).sort_values("x", ignore_index=True).assign(id=np.arange(600))
    labels = frame["x"] + frame["y"] > 0
    shortcuts = lk.find_shortcuts(frame.assign(ward=np.where(labels, "north", "south")), labels)
    assert shortcuts.query("flagged").index.tolist() == ["ward", "id"]
    assert abs(shortcuts.loc["site", "skill"]) < 0.03
