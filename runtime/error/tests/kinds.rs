use std::io;

use rimm_error::{Error, ErrorKind, Explain, RemoteError};
use serde::de::{self, Deserialize, Deserializer, Visitor};
use serde_json::json;

const PYTHON: &str = include_str!("../../../dsl/rimm_dsl/errors.py");
const MANUAL: &str = include_str!("../../../docs/reference/errors.md");

/// Notes the names of the enum that tries to read itself from this.
struct VariantNames<'a>(&'a mut &'static [&'static str]);

impl<'de> Deserializer<'de> for VariantNames<'_> {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("there is no value"))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = names;
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

#[test]
fn the_kinds_are_those_of_the_python_packages_and_of_the_manual() {
    let mut ours: &[&str] = &[];
    let _ = ErrorKind::deserialize(VariantNames(&mut ours));
    let class = PYTHON.split("\nclass ").find(|class| class.starts_with("ErrorKind(")).unwrap();
    let theirs = class.lines().filter_map(|line| line.split_once(" = \"")?.1.strip_suffix('"'));
    assert_eq!(ours, theirs.collect::<Vec<_>>());
    let rows = MANUAL.lines().filter_map(|line| Some(line.strip_prefix("| `")?.split_once('`')?.0));
    assert_eq!(ours, rows.skip(1).collect::<Vec<_>>());
    assert!(ours.contains(&"not_found"));
}

#[test]
fn json_has_the_kind_the_cause_and_the_cure() {
    let error = Error::other_kernel("why", "how").context("node a");
    assert_eq!(
        json!(error),
        json!({"kind": "other_kernel", "cause": "node a: why", "cure": "how"})
    );
}

#[test]
fn an_io_error_keeps_its_kind() {
    for (theirs, ours) in [
        (io::ErrorKind::NotFound, ErrorKind::NotFound),
        (io::ErrorKind::PermissionDenied, ErrorKind::Denied),
        (io::ErrorKind::AddrInUse, ErrorKind::Busy),
        (io::ErrorKind::StorageFull, ErrorKind::Io),
    ] {
        assert_eq!(Err::<(), _>(io::Error::from(theirs)).explain("", "").unwrap_err().kind, ours);
    }
}

#[test]
fn another_programs_error_needs_no_known_kind() {
    let kind = |error| RemoteError::deserialize(error).unwrap().or_kind(ErrorKind::Busy).kind;
    assert_eq!(kind(json!({"kind": "denied", "cause": "", "cure": ""})), ErrorKind::Denied);
    assert_eq!(kind(json!({"kind": "unheard_of", "cause": "", "cure": ""})), ErrorKind::Busy);
    assert_eq!(kind(json!({"cause": "", "cure": ""})), ErrorKind::Busy);
}
