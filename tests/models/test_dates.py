"""The order of day and month is shown by the data, stated, or stored in the model; it is never guessed."""

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from tests.support import run

DATES = pd.Series([pd.Timestamp(2025, month, day) for month in range(1, 13) for day in range(1, 13)])
LABELS = np.where(DATES.dt.month > 6, "late", "early")


def build_table(date_format="%d/%m/%Y"):
    return pd.DataFrame({"date": DATES.dt.strftime(date_format), "size": np.sin(np.arange(len(DATES)))})


@pytest.mark.parametrize("date_format", ["%d/%m/%Y", "%d.%m.%y", "%d-%m-%Y %H:%M"])
def test_time_split_rejects_ambiguous_dates_without_date_order(date_format):
    table = build_table(date_format)
    with pytest.raises(lk.InputError, match="--date-order"):
        lk.split(table, time="date")
    with lk.assume_date_order("day-first"):
        parts = lk.split(table, time="date")
    assert DATES[parts.train].max() < DATES[parts.test].min()


def test_model_stores_date_order(tmp_path):
    table, labels_path, model_path = build_table(), tmp_path / "table.csv", tmp_path / "model"
    table.assign(label=LABELS).to_csv(labels_path, index_label="item")
    arguments = "train", labels_path, "--features", labels_path, "--epochs", 2, "--out", model_path
    assert run(*arguments).exit_code == 2
    assert run(*arguments, "--date-order", "day-first").exit_code == 0
    model = lk.CrowdTeacher.load(model_path)
    expected = model.predict_proba(table.assign(date=DATES))
    np.testing.assert_allclose(model.predict_proba(table), expected)

    extended = pd.concat([table, pd.DataFrame({"date": ["03/25/2025"], "size": [0.0]})], ignore_index=True)
    with pytest.warns(lk.InputWarning, match="other order in 1 row"):
        np.testing.assert_allclose(model.predict_proba(extended)[:-1], expected)

    month_first = table.assign(date=(DATES + pd.DateOffset(days=6)).dt.strftime("%m/%d/%Y"))
    with pytest.raises(lk.InputError, match="day-first in training"):
        model.predict_proba(month_first)


def test_model_rejects_ambiguous_dates_when_trained_on_iso_dates():
    model = lk.CrowdTeacher(epochs=1).fit(build_table("%Y-%m-%d"), LABELS)
    with pytest.raises(lk.InputError, match="--date-order"):
        model.predict(build_table())
