//! Task templates.

use serde::Deserialize;

use crate::Expr;

/// In code whose functions are known, only their entries are allowed.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Entries {
    /// The step that gives a record for each module, labelled with its name: where its code starts,
    /// that code's size, its exit function, and where each part of its data starts.
    pub modules: Option<usize>,
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Probe {
    pub name: String,
    pub steps: Vec<Step>,
    pub value: Expr,
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Step {
    pub primitive: usize,
    #[serde(default, with = "hex")]
    #[cfg_attr(test, schemars(with = "String"))]
    pub parameters: Vec<u8>,
    #[serde(default)]
    pub relocations: Vec<Relocation>,
    #[serde(default)]
    pub data: Vec<DataPart>,
    pub span: Option<Span>,
    #[serde(default)]
    pub split: bool,
    #[serde(default = "page")]
    pub granule: u64,
    #[serde(default)]
    pub root: Root,
    pub each: Option<usize>,
    pub only: Option<Expr>,
    pub label: Option<String>,
    /// Whether only the records that are findings are kept.
    #[serde(default)]
    pub findings: bool,
    pub if_empty: Option<IfEmpty>,
    /// Why the Check cannot be clean for as long as this step gives a record.
    pub unsure: Option<String>,
    /// The ranges of its table allow no address inside a function.
    pub entries: Option<Entries>,
}

impl Step {
    /// The earlier steps whose records go into this one's table, as the ranges of a walk do.
    pub fn lists(&self) -> impl Iterator<Item = usize> {
        let modules = self.entries.as_ref().and_then(|entries| entries.modules);
        self.data.iter().filter_map(DataPart::each).chain(modules)
    }

    fn expressions(&self) -> Vec<&Expr> {
        let mut used: Vec<&Expr> = self.relocations.iter().map(|one| &one.value).collect();
        used.extend(self.span.iter().flat_map(|span| [&span.start, &span.length]));
        used.extend(&self.only);
        if let Root::At(root) = &self.root {
            used.push(root);
        }
        used.extend(self.table_words());
        used
    }

    fn table_words(&self) -> impl Iterator<Item = &Expr> {
        self.data.iter().flat_map(|part| match part {
            DataPart::Words { words, .. } => &words[..],
            DataPart::Bytes { .. } => &[],
        })
    }

    /// The earlier steps whose records this one's table is made from.
    pub fn table_needs(&self) -> Vec<usize> {
        let words = self.table_words().flat_map(Expr::words);
        self.lists().chain(words.map(|(step, _)| step)).collect()
    }

    /// The earlier steps whose records this one uses.
    pub fn needs(&self) -> Vec<usize> {
        let words = self.expressions().into_iter().flat_map(Expr::words);
        self.lists().chain(self.each).chain(words.map(|(step, _)| step)).collect()
    }

    pub fn uses_cpu_number(&self) -> bool {
        self.expressions().into_iter().any(Expr::uses_cpu_number)
    }
}

fn page() -> u64 {
    4096
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Relocation {
    pub offset: usize,
    pub width: usize,
    pub value: Expr,
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(untagged)]
pub enum DataPart {
    Bytes {
        #[serde(with = "hex")]
        #[cfg_attr(test, schemars(with = "String"))]
        bytes: Vec<u8>,
    },
    Words {
        words: Vec<Expr>,
        each: Option<usize>,
    },
}

impl DataPart {
    /// The step for each of whose records it is written.
    pub fn each(&self) -> Option<usize> {
        match self {
            Self::Words { each, .. } => *each,
            Self::Bytes { .. } => None,
        }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Span {
    pub start: Expr,
    pub length: Expr,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema, serde::Serialize))]
#[serde(rename_all = "lowercase")]
pub enum Root {
    #[default]
    Kernel,
    Cpu,
    At(Expr),
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct IfEmpty {
    pub status: EmptyStatus,
    pub reason: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum EmptyStatus {
    Skipped,
    Error,
}
