"""The schema of the resource `Change`, from the types in `unstuck/history/record.py`."""

from typing import Any

import msgspec
import yaml

from unstuck.history.record import Spec, Status

_HEADER = "# `make generate` writes this file from unstuck/history/record.py. Do not edit it.\n"


def as_yaml() -> str:
    (spec, status), named = msgspec.json.schema_components((Spec, Status), ref_template="{name}")

    def structural(node: Any) -> Any:
        """Words are not listed, so that an older chart's CRD takes those of a newer command."""
        if "$ref" in node:
            return structural(named[node["$ref"]])
        if "anyOf" in node:
            return structural(next(one for one in node["anyOf"] if one.get("type") != "null"))
        if "properties" in node:
            return {"type": "object", "properties": {key: structural(one) for key, one in node["properties"].items()}}
        return (
            {"type": "array", "items": structural(node["items"])}
            if "items" in node
            else {"type": node.get("type", "string")}
        )

    schema = structural({"properties": {"spec": spec, "status": status}})
    return _HEADER + yaml.safe_dump(schema, sort_keys=False, default_flow_style=None)
