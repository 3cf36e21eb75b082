"""Fails the image's build if kube-unstuck uses a part of the Kubernetes client that the Dockerfile has removed.

Importing our modules would not show that, since some imports stand inside functions, and the client loads a model only
when its name is first used. So each such import and name is taken from the installed source, and tried.
"""

import ast
import sys
from importlib.metadata import files
from pathlib import Path
from typing import Any

import unstuck.kube  # noqa: F401  (it changes how the client is imported)


def _imports_the_client(node: ast.AST) -> bool:
    if isinstance(node, ast.ImportFrom):
        return (node.module or "").partition(".")[0] == "kubernetes"
    return isinstance(node, ast.Import) and any(one.name.partition(".")[0] == "kubernetes" for one in node.names)


def check(path: Path) -> None:
    nodes = [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.stmt | ast.expr)]
    names: dict[str, Any] = {}
    for node in [*filter(_imports_the_client, nodes), *(one for one in nodes if isinstance(one, ast.Attribute))]:
        code = ast.unparse(node)
        first, *rest = code.split(".")
        if _imports_the_client(node) or (first in names and all(map(str.isidentifier, rest))):
            try:
                exec(code, names)
            except ImportError as error:
                sys.exit(f"{path}, line {node.lineno}: `{code}` needs what the Dockerfile removes: {error}")


if __name__ == "__main__":
    sources = [Path(file.locate()) for file in files("kube-unstuck") or () if file.suffix == ".py"]
    if not sources:
        sys.exit("kube-unstuck is not installed from a wheel, so there is no source to check")
    for source in sources:
        check(source)
