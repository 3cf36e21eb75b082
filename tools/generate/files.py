"""Which files of the repository are generated, and what each must hold."""

import json
import re
from pathlib import Path

from tools.generate import crd, rights, tables
from tools.generate.values_schema import bandwidth_schema, config_schema

ROOT = Path(__file__).parents[2]
_CHART, _DOCS = ROOT / "charts" / "kube-unstuck", ROOT / "docs"
_BEGIN, _END = "<!-- `make generate` writes this table. -->", "<!-- The generated table ends here. -->"


def up_to_date() -> dict[Path, str]:
    schema = _CHART / "values.schema.json"
    values = json.loads(schema.read_text())
    values["properties"]["config"] = config_schema()
    values["properties"]["mover"]["properties"]["bandwidth"] = bandwidth_schema()
    pages = {"checks.md": tables.checks(), "configuration.md": tables.own_keys(), "security.md": tables.rights()}
    return {
        schema: json.dumps(values, indent=2) + "\n",
        _CHART / "files" / "rights.yaml": rights.as_yaml(),
        _CHART / "files" / "change.yaml": crd.as_yaml(),
        **{_DOCS / name: _with_table(_DOCS / name, table) for name, table in pages.items()},
    }


def _with_table(page: Path, table: str) -> str:
    between_markers = re.compile(f"{re.escape(_BEGIN)}.*?{re.escape(_END)}", re.DOTALL)
    text, count = between_markers.subn(lambda _: f"{_BEGIN}\n\n{table}\n\n{_END}", page.read_text())
    if count != 1:
        raise ValueError(f"{page} must have one place for its table, from the line {_BEGIN} to the line {_END}")
    return text
