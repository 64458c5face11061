"""Input for tests/kinds/test_contract.py."""

from tests.regions.support import build_cell_votes

GOLD_LABELS = ['[{"start":1,"end":3,"label":"c0"}]', "[]"]


def build_votes():
    return build_cell_votes("span")
