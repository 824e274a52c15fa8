//! The parts of the judges whose records are the elements of a walk, with several values each.

use serde::Deserialize;

/// One value of a record. Each column takes the next `words` words.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Column {
    pub name: String,
    pub role: Role,
    pub form: ColumnForm,
    pub words: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Tells an element from all others over time, or says which group it is in.
    Key,
    /// With the record's own key, tells a member of a group from the others.
    Identity,
    /// A group's size is the number of different values of these.
    Distinct,
    /// When one of these changes, the element starts afresh.
    UnlessChanged,
    Fixed,
    NeverFalls,
    NeverRises,
    NeverGains,
    NeverLoses,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum ColumnForm {
    Number,
    Address,
    Text,
    Bytes,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum IfNew {
    Record,
    Report,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum IfGone {
    Forget,
    Keep,
    Report,
}

/// Whether a record could hold these columns.
pub(crate) fn columns_hold(columns: &[Column]) -> bool {
    !columns.is_empty()
        && columns.iter().all(|column| (1..=usize::from(u16::MAX)).contains(&column.words))
}
