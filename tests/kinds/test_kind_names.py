"""Only labelkit/kinds may branch on the name of a kind."""

import ast
from pathlib import Path

import pytest

import labelkit
from labelkit.data.registry import get_kinds

PACKAGE_DIRECTORY = Path(labelkit.__file__).parent


def has_kind_name(node):
    if isinstance(node, ast.Tuple | ast.List | ast.Set):
        return any(map(has_kind_name, node.elts))
    if isinstance(node, ast.Name):
        return node.id == "DEFAULT_KIND"
    return isinstance(node, ast.Constant) and node.value in get_kinds()


def is_kind_comparison(node):
    if isinstance(node, ast.MatchValue):
        return has_kind_name(node.value)
    # "rating" is also the name of a Label Studio control.
    if not isinstance(node, ast.Compare) or getattr(node.left, "attr", None) == "control":
        return False
    return any(map(has_kind_name, [node.left, *node.comparators]))


def find_kind_comparisons(source):
    """Return the line numbers of comparisons and `match` patterns with a kind's name."""
    return [node.lineno for node in ast.walk(ast.parse(source)) if is_kind_comparison(node)]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("kind == 'rating'", [1]),
        ("kind not in (None, 'pair')", [1]),
        ("kind != DEFAULT_KIND", [1]),
        ("match kind:\n    case 'choice': pass", [2]),
        ("read(kind='choice') == 'number'", []),
        ("form.control == 'rating'", []),
    ],
)
def test_find_kind_comparisons_detects_each_form(source, expected):
    assert find_kind_comparisons(source) == expected


def test_no_kind_comparison_outside_kinds_package():
    locations = [
        f"{path.relative_to(PACKAGE_DIRECTORY)}:{line}"
        for path in sorted(PACKAGE_DIRECTORY.rglob("*.py"))
        if not path.is_relative_to(PACKAGE_DIRECTORY / "kinds")
        for line in find_kind_comparisons(path.read_text(encoding="utf-8"))
    ]
    assert locations == []
