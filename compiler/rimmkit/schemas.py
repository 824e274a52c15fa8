"""JSON Schemas of the manifests, made from the models that read them."""

import json
from typing import Literal

from pydantic import BaseModel

from rimm_compiler.pack import PackManifest
from rimm_compiler.plugins import Manifest
from rimm_compiler.plugins.types import parameter_types

SchemaName = Literal["pack", "plugin"]
_MODELS: dict[SchemaName, type[BaseModel]] = {"pack": PackManifest, "plugin": Manifest}


def schema_text(name: SchemaName) -> str:
    """The JSON Schema of `pack.toml` or `plugin.toml`."""
    schema = _MODELS[name].model_json_schema()
    if name == "plugin":
        schema["$defs"]["Parameter"]["properties"]["type"]["enum"] = sorted(parameter_types())
    for table in (schema, *schema["$defs"].values()):
        for entry in table.get("properties", {}).values():
            if "patternProperties" in entry:  # pydantic lets keys that miss the pattern pass.
                entry["additionalProperties"] = False
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | schema | {"title": f"{name}.toml"}, indent=2) + "\n"
