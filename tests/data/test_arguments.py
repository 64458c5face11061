"""`random_state` means one thing everywhere, and no argument is ignored."""

import numpy as np
import pytest

import labelkit as lk

SEEDED = {
    "split": lambda X, y, **seed: lk.split(X, **seed).test,
    "shift": lambda X, y, **seed: lk.compare_samples(X[:150], X[150:], **seed).auc,
    "slices": lambda X, y, **seed: lk.find_slices(X, X["a"] > 3, **seed)["p_value"],
    "evaluate": lambda X, y, **seed: lk.evaluate(y.mask(X["a"] > 3, "bee"), y, X, **seed).slices["p_value"],
    "curve": lambda X, y, **seed: lk.learning_curve(X, y, **seed).errors,
    "crowd": lambda X, y, **seed: lk.simulate_crowd(y, [0.7] * 3, **seed).votes,
    "noise": lambda X, y, **seed: lk.add_label_noise(y, 0.3, **seed),
    "model": lambda X, y, **seed: lk.CrowdTeacher(epochs=1, **seed).fit(X, y).predict_proba(X),
}


@pytest.mark.parametrize("name", SEEDED)
def test_random_state_accepts_scikit_learn_types(name, blobs):
    def run(random_state):
        return np.asarray(SEEDED[name](*blobs, random_state=random_state)).tolist()

    shared = np.random.RandomState(3)
    first = run(shared)
    assert run(shared) != first
    np.random.seed(3)  # noqa: NPY002
    assert run(None) == first
    assert run(np.random.default_rng(3)) == run(np.random.default_rng(3).integers(2**31))
    for bad in (-1, 0.5, "7"):
        with pytest.raises(lk.InputError, match="random_state must be"):
            run(bad)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: lk.split(X, labels=y, time="a"), "Leave out `labels`"),
        (lambda X, y: lk.add_label_noise(y, 0.1, features=X), "does not use features"),
        (lambda X, y: lk.evaluate(y, y, item="id"), "only applies to files"),
    ],
)
def test_unused_argument_is_rejected(call, message, blobs):
    with pytest.raises(lk.InputError, match=message):
        call(*blobs)


@pytest.mark.parametrize(
    ("text", "sheet", "options", "message"),
    [
        ("item,annotator,label\n1,ann,oak", "#Round 2", {}, "not a workbook"),
        (
            '{"_input_hash": 1, "answer": "accept", "accept": ["oak"]}',
            "",
            {"label": "tree"},
            "Leave out --label",
        ),
    ],
)
def test_unused_read_option_is_rejected(tmp_path, text, sheet, options, message):
    (tmp_path / "votes").write_text(text)
    with pytest.raises(lk.InputError, match=message):
        lk.read_annotations(f"{tmp_path / 'votes'}{sheet}", **options)
