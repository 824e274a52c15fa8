"""The plan's models, and the JSON Schema that is made from them."""

import json
from typing import get_args

import pytest
from jsonschema import Draft202012Validator
from pydantic import ValidationError

from golden import assert_current
from harness import FORMATS, ROOT
from rimm_compiler import plan
from rimm_compiler.bundle import Bundle
from rimm_compiler.plan.schema import schema_text
from rimm_compiler.plugins.judge import Kind

SCHEMA = json.loads(schema_text())


def test_the_schema_is_current():
    Draft202012Validator.check_schema(SCHEMA)
    assert_current(ROOT / "docs/reference/plan.schema.json", schema_text())


def test_no_member_may_hold_just_anything():
    def is_typed(schema):
        inner = [schema[key] for key in ("items", "additionalProperties") if key in schema]
        inner += [x for key in ("anyOf", "oneOf", "prefixItems") for x in schema.get(key, [])]
        inner += schema.get("properties", {}).values()
        is_plain = "$ref" in schema or schema.get("type") not in (None, "object", "array")
        return is_plain or (inner and all(isinstance(x, dict) and is_typed(x) for x in inner))

    models = {"Plan": SCHEMA, **SCHEMA["$defs"]}
    assert [name for name, model in models.items() if not is_typed(model)] == []


def test_every_judge_that_a_manifest_can_name_is_in_the_schema():
    judges = SCHEMA["$defs"]["Check"]["properties"]["judge"]["oneOf"]
    models = [SCHEMA["$defs"][judge["$ref"].rpartition("/")[2]] for judge in judges]
    assert {x["properties"]["kind"]["const"] for x in models} == set(get_args(plan.JudgeKind))
    assert set(get_args(Kind)) <= set(get_args(plan.JudgeKind))


def test_a_released_plan_is_valid_and_loses_nothing():
    released = Bundle.read(FORMATS / "version-1.bundle").plan
    Draft202012Validator(SCHEMA).validate(released)
    completed = released | {"drills": [], "locate": released["locate"] | {"fallback": []}}
    assert plan.Plan.model_validate(released).to_json() == completed


@pytest.mark.parametrize(
    "expression",
    [-1, 1 << 64, True, "5", [], ["base", 1], ["add", 1], ["mod", 1, 2], ["word", ["base"], 0]],
    ids=str,
)
def test_the_models_and_the_schema_refuse_the_same_expressions(expression):
    span = {"start": ["add", ["base"], expression], "length": 1}
    validator = Draft202012Validator({"$defs": SCHEMA["$defs"], "$ref": "#/$defs/Span"})
    assert validator.is_valid(span | {"start": ["add", ["base"], 1]})
    assert not validator.is_valid(span)
    with pytest.raises(ValidationError):
        plan.Span.model_validate(span)
