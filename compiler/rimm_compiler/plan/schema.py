"""The plan's JSON Schema, to which the runtime's tests hold its own types."""

import json

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from rimm_compiler.plan.whole import Plan


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        """A tag is never absent, and a member that is omitted is never written as null."""
        model: type[BaseModel] = schema["cls"]
        found = super().model_schema(schema)
        members = found["properties"]
        for name, field in model.model_fields.items():
            if name == "kind" and isinstance(field.default, str):
                del members[name]["default"]
                found["required"] = [name, *found.get("required", [])]
            elif field.default is None and field.exclude_if:
                (members[name],) = (x for x in members[name]["anyOf"] if x != {"type": "null"})
        return found


def schema_text() -> str:
    schema = Plan.model_json_schema(schema_generator=_Generator)
    return json.dumps({"$schema": _Generator.schema_dialect} | schema, indent=2) + "\n"
