//! The four kinds of entry, and the terms that each of them has.

use std::path::PathBuf;

use rimm_bundle::Severity;
use serde::{Deserialize, Serialize};

use crate::{Moment, TimeSpan};

/// Why an entry is there, on whose word, and for how long.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Terms {
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on: Option<Moment>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<Moment>,
}

impl Terms {
    pub(crate) const KEYS: [&str; 4] = ["reason", "by", "on", "expires"];

    pub fn stand(&self) -> bool {
        !self.expires.is_some_and(Moment::has_come)
    }
}

#[derive(Debug, Clone)]
pub struct Entry<T> {
    pub says: T,
    pub terms: Terms,
}

/// Some content is intended: that of a finding of `check`, or that of the file `module`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Approval {
    pub check: Option<String>,
    /// A path from the site file's folder.
    pub module: Option<PathBuf>,
    /// Words for whoever reads the file. Nothing is matched against them.
    pub what: Option<String>,
    #[serde(default)]
    pub content: String,
}

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Parameter {
    /// `pack.name`
    pub name: String,
    pub value: toml::Value,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Override {
    pub check: String,
    pub severity: Option<Severity>,
    pub every: Option<TimeSpan>,
    pub priority: Option<i32>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Off {
    pub check: String,
}

/// The patterns that name `pack.name`, the widest first.
pub fn patterns(subject: &str) -> [String; 3] {
    ["*".into(), format!("{}.*", pack_of(subject)), subject.into()]
}

pub(crate) fn pack_of(subject: &str) -> &str {
    subject.split('.').next().unwrap_or_default()
}

/// An entry of any kind, as reports show it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Listed {
    /// The name of its table.
    pub kind: &'static str,
    /// The Check, pattern or parameter that it is about. Empty for a module.
    pub subject: String,
    pub detail: String,
    #[serde(flatten)]
    pub terms: Terms,
    pub expired: bool,
}

/// What an entry says, less its terms.
pub(crate) trait Statement {
    const KIND: &str;

    fn subject(&self) -> &str;

    fn detail(&self) -> String;

    /// Why it could never take effect.
    fn fault(&self) -> Option<&'static str>;
}

pub(crate) fn listed<T: Statement>(Entry { says, terms }: &Entry<T>) -> Listed {
    let (subject, detail) = (says.subject().into(), says.detail());
    Listed { kind: T::KIND, subject, detail, terms: terms.clone(), expired: !terms.stand() }
}

fn is_name(text: &str) -> bool {
    text.split_once('.').is_some_and(|(pack, name)| !pack.is_empty() && !name.is_empty())
        && !text.contains('*')
}

fn pattern_fault(text: &str) -> Option<&'static str> {
    let of_pack = text.strip_suffix(".*").is_some_and(|pack| is_name(&format!("{pack}.x")));
    let is_pattern = text == "*" || of_pack || is_name(text);
    (!is_pattern).then_some("`check` must be \"pack.name\", \"pack.*\" or \"*\"")
}

impl Statement for Approval {
    const KIND: &str = "approve";

    fn subject(&self) -> &str {
        self.check.as_deref().unwrap_or_default()
    }

    fn detail(&self) -> String {
        match &self.what {
            Some(what) => format!("{what}: {}", self.content),
            None => self.content.clone(),
        }
    }

    fn fault(&self) -> Option<&'static str> {
        let digest = self.content.strip_prefix("sha256:").and_then(|text| hex::decode(text).ok());
        match (&self.check, &self.module) {
            (Some(_), Some(_)) | (None, None) => Some("give either `check` or `module`"),
            (Some(check), _) if !is_name(check) => Some("`check` must be \"pack.name\""),
            _ if self.content.is_empty() => Some("it has no `content`"),
            (_, Some(_)) if digest.is_none_or(|digest| digest.len() != 32) => {
                Some("a module's `content` must be \"sha256:\" and the digest of its file")
            }
            _ => None,
        }
    }
}

impl Statement for Parameter {
    const KIND: &str = "parameter";

    fn subject(&self) -> &str {
        &self.name
    }

    fn detail(&self) -> String {
        self.value.to_string()
    }

    fn fault(&self) -> Option<&'static str> {
        (!is_name(&self.name)).then_some("`name` must be \"pack.parameter\"")
    }
}

impl Statement for Override {
    const KIND: &str = "override";

    fn subject(&self) -> &str {
        &self.check
    }

    fn detail(&self) -> String {
        let parts = [
            self.severity.map(|severity| format!("severity {severity:?}").to_lowercase()),
            self.every.map(|every| format!("every {every}")),
            self.priority.map(|priority| format!("priority {priority}")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    fn fault(&self) -> Option<&'static str> {
        let idle = self.detail().is_empty().then_some("give `severity`, `every` or `priority`");
        pattern_fault(&self.check).or(idle)
    }
}

impl Statement for Off {
    const KIND: &str = "off";

    fn subject(&self) -> &str {
        &self.check
    }

    fn detail(&self) -> String {
        String::new()
    }

    fn fault(&self) -> Option<&'static str> {
        pattern_fault(&self.check)
    }
}
