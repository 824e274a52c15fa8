//! Holds the plan's types to the JSON Schema that is generated from the compiler's models.

mod compare;

use serde_json::{Value, json};

use self::compare::differences;
use crate::Plan;

const COMPILERS: &str = include_str!("../../../../docs/reference/plan.schema.json");
const INTENDED: &str = include_str!("intended.txt");

fn schemas() -> (Value, Value) {
    (serde_json::from_str(COMPILERS).unwrap(), json!(schemars::schema_for!(Plan)))
}

#[test]
fn the_runtime_reads_the_plan_that_the_compiler_writes() {
    let (compilers, runtimes) = schemas();
    let found = differences(&compilers, &runtimes);
    let mut intended: Vec<_> =
        INTENDED.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    let surprises: Vec<_> = found.iter().filter(|one| !intended.contains(&one.as_str())).collect();
    assert!(surprises.is_empty(), "the two differ: {surprises:#?}");
    intended.retain(|one| !found.iter().any(|found| found == one));
    assert!(
        intended.is_empty(),
        "intended.txt lists differences that are not there: {intended:#?}"
    );
}

#[test]
fn each_sort_of_change_is_noticed_on_either_side() {
    let (compilers, _) = schemas();
    assert_eq!(differences(&compilers, &compilers), [""; 0]);
    type Change = fn(&mut Value);
    let changes: [(&str, Change); 9] = [
        ("Step/properties", |members| members["new"] = json!({"type": "string"})),
        ("Step/properties/split", |member| member["type"] = json!("string")),
        ("Step/properties/split", |member| member["default"] = json!(true)),
        ("Step", |object| object["required"] = json!(["primitive", "split"])),
        ("IfEmpty/properties/status", |member| member["enum"][0] = json!("renamed")),
        ("Check/properties/judge/oneOf", |variants| drop(variants.as_array_mut().unwrap().pop())),
        ("Check/properties/tags/items", |item| item["type"] = json!("integer")),
        ("ModuleList/properties/problems", |map| {
            map["additionalProperties"]["type"] = json!("boolean")
        }),
        ("Expression/oneOf/1/prefixItems/0", |name| name["enum"][0] = json!("renamed")),
    ];
    for (place, change) in changes {
        let mut changed = compilers.clone();
        change(changed.pointer_mut(&format!("/$defs/{place}")).unwrap());
        assert!(!differences(&compilers, &changed).is_empty(), "{place}");
        assert!(!differences(&changed, &compilers).is_empty(), "{place}");
    }
}

#[test]
fn a_number_that_the_runtime_cannot_hold_is_noticed() {
    let (mut compilers, runtimes) = schemas();
    compilers["$defs"]["Tamper"]["properties"]["cpu"]["maximum"] = json!(1 << 16);
    assert!(differences(&compilers, &runtimes).iter().any(|one| one.starts_with("Tamper.cpu")));
}
