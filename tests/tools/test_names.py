"""A name means one thing throughout the source."""

import ast
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_no_two_classes_share_a_name():
    sources = [path for package in ROOT.glob("*/__init__.py") for path in package.parent.rglob("*.py")]
    trees = (ast.parse(path.read_text()) for path in sources if not path.is_relative_to(ROOT / "tests"))
    names = Counter(node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert "Journal" in names and not [name for name, count in names.items() if count > 1]
