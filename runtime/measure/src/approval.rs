//! How a finding can be approved, or has been.

use rimm_site::Terms;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Approval {
    /// A short name for the Check and the content, or the module, together.
    pub id: String,
    /// What was found, in words that are the same in every boot and on every node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
    /// The name that a module gives itself. It is approved by its file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    /// The shell line that approves it, while it is not approved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// Those of the site file's entry, if it has one. In a finding, they have expired.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terms: Option<Terms>,
}

impl Approval {
    /// The words of `rimm approve` that name it. A module's name is the kernel's to choose, and
    /// only a plain one is put before an operator's shell.
    pub fn words(&self) -> Vec<String> {
        let is_plain = |name: &&str| name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
        let file = self.module.as_deref().map(|name| Some(name).filter(is_plain).unwrap_or("FILE"));
        match file {
            Some(name) => vec!["--file".into(), format!("{name}.ko")],
            None => vec![self.id.clone()],
        }
    }

    pub fn stands(&self) -> bool {
        self.command.is_none()
    }

    pub(crate) fn named(mut self, check: &str, terms: Option<&Terms>) -> Self {
        let name = format!(
            "{check}\0{}",
            self.content.as_ref().or(self.module.as_ref()).map_or("", |name| name)
        );
        self.id = hex::encode(&openssl::sha::sha256(name.as_bytes())[..8]);
        let command = || format!("rimm approve {} --reason WHY", self.words().join(" "));
        let command = (!terms.is_some_and(Terms::stand)).then(command);
        Self { command, terms: terms.cloned(), ..self }
    }
}
