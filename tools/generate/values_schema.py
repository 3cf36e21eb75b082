"""The parts of the chart's values schema that follow from the config model."""

from typing import Any

from pydantic import TypeAdapter

from unstuck.config.model import Config
from unstuck.config.settings import Bandwidth

# A default here would be in seconds, and Helm ignores it anyway. The descriptions are written for the docs.
_LEFT_OUT = ("$defs", "title", "default", "description")


def bandwidth_schema() -> Any:
    return TypeAdapter(Bandwidth).json_schema()


def config_schema() -> Any:
    schema = Config.model_json_schema()
    del schema["properties"]["mover"]  # the chart writes that section, from values of its own

    def plain(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(plain, node))
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            return plain(schema["$defs"][node["$ref"].rpartition("/")[2]])
        kept = {
            # The keys of `properties` are config keys, and any name is allowed for those.
            key: {name: plain(one) for name, one in value.items()} if key == "properties" else plain(value)
            for key, value in node.items()
            if key not in _LEFT_OUT
        }
        # An empty section is null in YAML.
        return kept | {"type": [kept["type"], "null"]} if kept.get("type") in ("object", "array") else kept

    return plain(schema)
