use rimm_bundle::{Bundle, Detect, Expr, Scope};
use rimm_error::{Error, Result};
use serde_json::{Value, json};

const RELEASED: &[u8] = include_bytes!("../../../tests/formats/version-1.bundle");

fn container(sections: &[(&str, u16, &[u8])]) -> Vec<u8> {
    let mut bytes = [&b"RIMMBNDL\x01\0\0\0"[..], &(sections.len() as u32).to_le_bytes()].concat();
    for (name, flags, content) in sections {
        bytes.extend((name.len() as u16).to_le_bytes());
        bytes.extend(flags.to_le_bytes());
        bytes.extend((content.len() as u64).to_le_bytes());
        bytes.extend([name.as_bytes(), content].concat());
    }
    [&bytes[..], &openssl::sha::sha256(&bytes)].concat()
}

fn plan() -> Vec<u8> {
    Bundle::parse(RELEASED.into()).unwrap().section("plan").unwrap().into()
}

fn refusal(bytes: Vec<u8>) -> String {
    Bundle::parse(bytes).unwrap_err().cause
}

#[test]
fn a_version_1_bundle_from_the_compiler_opens_whole() {
    let bundle = Bundle::parse(RELEASED.into()).unwrap();
    let names: Vec<_> = bundle.plan.checks.iter().map(|check| check.name.as_str()).collect();
    assert_eq!(names, ["idtr", "idt"]);
    assert!(matches!(&bundle.plan.triggers[0].detect, Detect::Or(parts) if parts.len() == 2));
    assert_eq!(bundle.plan.tests[0].tampers.len(), 1);
    assert_eq!(bundle.symbols.describe(5).unwrap(), "_text+0x5");
}

#[test]
fn any_damage_is_refused() {
    for at in (12..RELEASED.len()).step_by(97) {
        let mut flipped = RELEASED.to_vec();
        flipped[at] ^= 1;
        assert!(refusal(flipped).contains("damaged"));
        assert!(refusal(RELEASED[..at].into()).contains("truncated"));
    }
    assert!(refusal(b"check c {}".into()).contains("not a Bundle"));
    assert!(refusal(b"RIMMBNDL\x02\0\0\0".into()).contains("version 2"));
}

#[test]
fn an_unknown_section_is_passed_over_unless_it_is_required() {
    let with = |flags| container(&[("plan", 1, &plan()), ("later", flags, b"x")]);
    assert_eq!(Bundle::parse(with(0)).unwrap().plan.checks.len(), 2);
    assert!(refusal(with(1)).contains("later"));
}

#[test]
fn an_index_that_points_at_nothing_is_refused() {
    for (pointer, value) in [
        ("/checks/1/steps/0/primitive", json!(99)),
        ("/checks/1/steps", json!([])),
        ("/checks/1/steps/0", json!({"primitive": 0, "each": 0})),
        ("/checks/1/steps/0", json!({"primitive": 0, "granule": 3})),
        (
            "/checks/1/steps/0",
            json!({"primitive": 0, "relocations": [{"offset": 0, "width": 8, "value": 0}]}),
        ),
        ("/triggers/0/detect", json!({"or": []})),
        ("/triggers/0/detect", json!({"check": 2})),
    ] {
        let mut plan: Value = serde_json::from_slice(&plan()).unwrap();
        *plan.pointer_mut(pointer).unwrap() = value;
        let cause = refusal(container(&[("plan", 1, plan.to_string().as_bytes())]));
        assert!(cause.contains("inconsistent"), "{pointer}: {cause}");
    }
}

#[test]
fn a_page_names_every_symbol_with_a_byte_in_it() {
    let entries: [u32; 9] = [4, 0x0ff0, 0, 0x1800, 2, 0x1800, 4, 0x2000, 6];
    let section = [entries.map(u32::to_le_bytes).as_flattened(), b"a\0b\0c\0d\0"].concat();
    let bundle = Bundle::parse(container(&[("plan", 1, &plan()), ("symbols", 0, &section)]));
    let symbols = bundle.unwrap().symbols;
    assert_eq!(symbols.overlapping(0x1000, 0x1000), ["a", "b", "c"]);
    assert_eq!(symbols.overlapping(0x1900, 1), ["b", "c"]);
    assert_eq!(symbols.describe(0xf00), None);
}

struct BaseOnly;

impl Scope for BaseOnly {
    fn base(&self) -> Result<u64> {
        Ok(u64::MAX)
    }
    fn cpu(&self) -> Result<u64> {
        Err(Error::unmeasured("no CPU", ""))
    }
    fn word(&self, _: usize, _: usize) -> Result<u64> {
        Err(Error::unmeasured("no step", ""))
    }
    fn key(&self, step: usize) -> Result<u64> {
        self.word(step, 0)
    }
    fn count(&self, step: usize) -> Result<u64> {
        self.word(step, 0)
    }
}

#[test]
fn arithmetic_wraps_and_never_panics() {
    let value = |json| serde_json::from_value::<Expr>(json).unwrap().evaluate(&BaseOnly);
    assert_eq!(value(json!(["add", ["base"], 2])), Ok(1));
    assert_eq!(value(json!(["shl", 1, 64])), Ok(0));
    assert_eq!(value(json!(["if", 1, 7, ["word", 0, 0]])), Ok(7));
    assert!(value(json!(["div", 1, 0])).is_err());
}
