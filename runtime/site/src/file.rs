//! Finds, reads and validates a site file.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use rimm_error::{Error, Explain, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::{Spanned, Table};

use crate::entries::{Statement, listed};
use crate::{Approval, Entry, Listed, Off, Override, Parameter, Terms, patterns};

/// The site file that is read without being named.
pub const FILE_NAME: &str = "rimm-site.toml";
/// The environment variable that names another.
pub const VARIABLE: &str = "RIMM_SITE";
pub(crate) const FORMAT: i64 = 1;
const LARGEST: u64 = 64 << 20;
const SEE: &str = "See the reference page on the site file.";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(rename = "format")]
    _format: i64,
    #[serde(default)]
    approve: Vec<Spanned<Table>>,
    #[serde(default)]
    parameter: Vec<Spanned<Table>>,
    #[serde(default)]
    r#override: Vec<Spanned<Table>>,
    #[serde(default)]
    off: Vec<Spanned<Table>>,
}

#[derive(Debug, Clone, Default)]
pub struct Site {
    pub path: PathBuf,
    pub text: String,
    pub approvals: Vec<Entry<Approval>>,
    pub parameters: Vec<Entry<Parameter>>,
    pub overrides: Vec<Entry<Override>>,
    pub off: Vec<Entry<Off>>,
    /// For each Check and content, the approval that lasts longest.
    by_content: HashMap<(String, String), usize>,
}

impl Site {
    /// The file that is `named`, or else the usual one in `folder`, if that is there.
    pub fn find(named: Option<&Path>, folder: &Path) -> Result<Option<Self>> {
        let usual = Some(folder.join(FILE_NAME)).filter(|path| path.symlink_metadata().is_ok());
        named.or(usual.as_deref()).map(Self::load).transpose()
    }

    pub fn load(path: &Path) -> Result<Self> {
        let doing = format!("cannot read the site file {}", path.display());
        let cure = "Give a site file in UTF-8. `rimm approve` makes one.";
        let facts = path.metadata().explain(&doing, cure)?;
        if !facts.is_file() {
            return Err(Error::invalid(format!("{doing}: it is not a plain file"), cure));
        }
        if facts.len() > LARGEST {
            return Err(Error::limit(format!("{doing}: it is over the limit of 64 MiB"), cure));
        }
        Self::parse(path, rimm_files::read_text(path).explain(&doing, cure)?)
    }

    pub fn parse(path: &Path, text: String) -> Result<Self> {
        let source = Source { path, text: &text };
        let unreadable = |error: toml::de::Error| {
            source.fault(error.span().map_or(0, |span| span.start), error.message())
        };
        // A later format may have tables that this one would call mistakes.
        match text.parse::<Table>().map_err(unreadable)?.get("format") {
            Some(toml::Value::Integer(FORMAT)) => {}
            Some(other) => {
                let cause = format!("{} has format {other}, and not {FORMAT}", path.display());
                return Err(Error::unsupported(cause, "Upgrade rimmkit."));
            }
            None => return Err(source.fault(0, "a site file begins with `format = 1`")),
        }
        let written: Written = toml::from_str(&text).map_err(unreadable)?;
        let mut site = Self {
            path: path.into(),
            approvals: source.entries(written.approve)?,
            parameters: source.entries(written.parameter)?,
            overrides: source.entries(written.r#override)?,
            off: source.entries(written.off)?,
            ..Self::default()
        };
        let mut set = HashSet::new();
        let mut standing = site.parameters.iter().filter(|one| one.terms.stand());
        if let Some(twice) = standing.find(|one| !set.insert(&one.says.name)) {
            let cause = format!("{} sets the parameter {} twice", path.display(), twice.says.name);
            return Err(Error::invalid(cause, "Give all of its value in one entry."));
        }
        site.index();
        Ok(Self { text, ..site })
    }

    fn index(&mut self) {
        let mut order: Vec<_> = self.approvals.iter().enumerate().collect();
        order.sort_by_key(|(_, one)| (one.terms.expires.is_none(), one.terms.expires));
        let keyed =
            order.into_iter().map(|(n, one)| (key(one.says.subject(), &one.says.content), n));
        self.by_content = keyed.collect();
    }

    /// The approval of this content, even if it has expired. A module's has an empty `check`.
    pub fn approval(&self, check: &str, content: &str) -> Option<&Entry<Approval>> {
        self.by_content.get(&key(check, content)).map(|n| &self.approvals[*n])
    }

    pub fn without_approvals_for(mut self, checks: &HashSet<String>) -> Self {
        self.approvals.retain(|one| !checks.contains(one.says.subject()));
        self.index();
        self
    }

    /// The standing entry that switches `pack.name` off.
    pub fn switches_off(&self, subject: &str) -> Option<&Terms> {
        let patterns = patterns(subject);
        let naming = self.off.iter().filter(|one| patterns.contains(&one.says.check));
        naming.map(|one| &one.terms).find(|terms| terms.stand())
    }

    /// The standing overrides of `pack.name`, the one that wins last.
    pub fn overrides_of(&self, subject: &str) -> impl Iterator<Item = &Override> {
        patterns(subject).into_iter().flat_map(|pattern| {
            let applies = move |one: &&Entry<Override>| one.says.check == pattern;
            self.overrides.iter().filter(applies).filter(|one| one.terms.stand()).map(|e| &e.says)
        })
    }

    /// Every entry, less the approvals that a later one has renewed.
    pub fn listing(&self) -> Vec<Listed> {
        let mut current: Vec<_> = self.by_content.values().collect();
        current.sort();
        (self.off.iter().map(listed))
            .chain(self.overrides.iter().map(listed))
            .chain(self.parameters.iter().map(listed))
            .chain(current.into_iter().map(|n| listed(&self.approvals[*n])))
            .collect()
    }
}

/// A digest is the same in either case.
fn key(check: &str, content: &str) -> (String, String) {
    let content = match content.split_once("sha256:") {
        Some((head, digest)) if digest.bytes().all(|digit| digit.is_ascii_hexdigit()) => {
            format!("{head}sha256:{}", digest.to_lowercase())
        }
        _ => content.into(),
    };
    (check.into(), content)
}

struct Source<'a> {
    path: &'a Path,
    text: &'a str,
}

impl Source<'_> {
    fn fault(&self, at: usize, message: &str) -> Error {
        let line = self.text.get(..at).unwrap_or_default().matches('\n').count() + 1;
        Error::invalid(format!("{}:{line}: {}", self.path.display(), message.trim_end()), SEE)
    }

    fn entries<T>(&self, tables: Vec<Spanned<Table>>) -> Result<Vec<Entry<T>>>
    where
        T: Statement + DeserializeOwned,
    {
        let entry = |table: Spanned<Table>| {
            let at = table.span().start;
            let fault = |message: &str| self.fault(at, &format!("in [[{}]], {message}", T::KIND));
            let (terms, says): (Table, Table) =
                table.into_inner().into_iter().partition(|(key, _)| Terms::KEYS.contains(&&**key));
            let says: T = says.try_into().map_err(|error| fault(error.message()))?;
            let terms: Terms = terms.try_into().map_err(|error| fault(error.message()))?;
            let unexplained = terms.reason.trim().is_empty().then_some("`reason` is empty");
            says.fault().or(unexplained).map_or(Ok(Entry { says, terms }), |why| Err(fault(why)))
        };
        tables.into_iter().map(entry).collect()
    }
}
