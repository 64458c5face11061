import pytest

from benchmarks.simulated_kinds import DESIGNS, compute_mean_scores


@pytest.mark.parametrize(
    ("simulate", "score", "design"), DESIGNS, ids=lambda part: getattr(part, "__name__", str(part))
)
def test_no_design_falls_below_the_plain_method(simulate, score, design):
    is_noisy = design.get("n_items", 300) < 100 or design.get("share") == 0.03 or "n_votes" in design
    default_score, plain_score = compute_mean_scores(simulate, score, design, 12 if is_noisy else 2)
    assert default_score > plain_score - 0.02
