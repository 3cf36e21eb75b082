"""Writes the `config` part of the chart's values schema from the config model: `make schema`."""

import json
import sys
from pathlib import Path
from typing import Any

from unstuck_core.config import Config


def config_schema() -> Any:
    schema = Config.model_json_schema()

    def plain(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            return plain(schema["$defs"][node["$ref"].rpartition("/")[2]])
        # A default here would be in seconds, and Helm ignores it anyway. An empty section is null in YAML.
        kept = {key: plain(value) for key, value in node.items() if key not in ("$defs", "title", "default")}
        return kept | {"type": [kept["type"], "null"]} if kept.get("type") in ("object", "array") else kept

    return plain(schema)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    values = json.loads(path.read_text())
    values["properties"]["config"] = config_schema()
    path.write_text(json.dumps(values, indent=2) + "\n")
