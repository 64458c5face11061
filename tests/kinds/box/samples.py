"""Input for tests/kinds/test_contract.py."""

from tests.regions.support import build_cell_votes

GOLD_LABELS = ['[{"x":1,"y":2,"width":3.5,"height":4,"label":"c0"}]', "[]"]


def build_votes():
    return build_cell_votes("box")
