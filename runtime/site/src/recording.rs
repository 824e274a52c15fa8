//! Adds approvals to the end of a site file, and leaves the rest as its authors wrote it.

use std::collections::HashSet;
use std::path::Path;

use rimm_error::{Error, Explain, Result};
use serde::Serialize;
use toml_writer::{ToTomlValue, TomlStringBuilder};

use crate::file::FORMAT;
use crate::{Approval, Site, Terms};

const CURE: &str = "Check the path and its permissions.";

#[derive(Debug, Serialize)]
pub struct Recorded {
    #[serde(flatten)]
    pub approval: Approval,
    /// False if an approval that lasts at least as long was there already.
    pub new: bool,
}

/// The `module` of an approval is a file to copy beside the site file, and gives its `content`.
pub fn record(path: &Path, approvals: Vec<Approval>, terms: &Terms) -> Result<Vec<Recorded>> {
    if let Some(expires) = terms.expires.filter(|_| !terms.stand()) {
        return Err(Error::invalid(format!("{expires} is in the past"), "Give a later expiry."));
    }
    let doing = format!("cannot change {}", path.display());
    let exists = path.symlink_metadata().is_ok();
    let named = std::path::absolute(path).explain(&doing, CURE)?;
    let real = if exists { path.canonicalize().explain(&doing, CURE)? } else { named.clone() };
    // The folder is locked because the file itself is replaced.
    let folder = real.parent().unwrap_or(Path::new("/"));
    let _lock = rimm_files::lock_folder(folder).explain(&doing, CURE)?;
    let site = match real.exists() {
        true => Site::load(path)?,
        false => Site::parse(path, format!("format = {FORMAT}\n"))?,
    };

    let mut text = site.text.clone() + if site.text.ends_with('\n') { "" } else { "\n" };
    let (mut recorded, mut seen, mut copies) = (Vec::new(), HashSet::new(), Vec::new());
    for mut approval in approvals {
        let bytes = name_module(&mut approval, &real)?;
        let check = approval.check.clone().unwrap_or_default();
        let earlier = site.approval(&check, &approval.content);
        let outlasts =
            |old: &Terms| old.expires.is_none_or(|end| terms.expires.is_some_and(|new| new <= end));
        let new = !earlier.is_some_and(|old| outlasts(&old.terms));
        if seen.insert((check, approval.content.clone())) {
            if new {
                text += &format!("\n[[approve]]\n{}", table(&approval, terms));
            }
            // The copy of a module that is approved already may have been lost.
            copies.extend(approval.module.clone().zip(bytes));
            recorded.push(Recorded { approval, new });
        }
    }
    Site::parse(path, text.clone())?;

    for (module, bytes) in copies {
        let copy = folder.join(module);
        let doing = format!("cannot write {}", copy.display());
        std::fs::create_dir_all(copy.parent().unwrap_or(folder)).explain(&doing, CURE)?;
        rimm_files::write(&copy, &bytes, rimm_files::PUBLIC).explain(&doing, CURE)?;
    }
    if !real.exists() {
        rimm_files::write(&real, text.as_bytes(), rimm_files::PUBLIC).explain(&doing, CURE)?;
    } else if recorded.iter().any(|one| one.new) {
        rimm_files::rewrite_text(&real, &text).explain(&doing, CURE)?;
    }
    Ok(recorded)
}

/// Gives a module's approval its content and the path of its copy, and returns the file's bytes.
fn name_module(approval: &mut Approval, site: &Path) -> Result<Option<Vec<u8>>> {
    let Some(file) = &approval.module else { return Ok(None) };
    let bytes = std::fs::read(file).explain(format!("cannot read {}", file.display()), CURE)?;
    let digest = hex::encode(openssl::sha::sha256(&bytes));
    let copies = Path::new(site.file_name().unwrap_or_default()).with_extension("modules");
    approval.module = Some(copies.join(&digest[..16]).join(file.file_name().unwrap_or_default()));
    approval.content = format!("sha256:{digest}");
    Ok(Some(bytes))
}

fn table(approval: &Approval, terms: &Terms) -> String {
    let module = approval.module.as_ref().map(|path| path.to_string_lossy().into_owned());
    let texts = [
        ("check", approval.check.as_ref()),
        ("what", approval.what.as_ref()),
        ("module", module.as_ref()),
        ("content", Some(&approval.content)),
        ("reason", Some(&terms.reason)),
        ("by", terms.by.as_ref()),
    ];
    let texts =
        texts.into_iter().filter_map(|(key, text)| Some(format!("{key} = {}\n", quoted(text?))));
    let moments = [("on", terms.on), ("expires", terms.expires)].into_iter();
    texts
        .chain(moments.filter_map(|(key, moment)| Some(format!("{key} = {}\n", moment?))))
        .collect()
}

/// On one line, so that a node's text cannot look to a reviewer like further entries.
fn quoted(text: &str) -> String {
    let text = TomlStringBuilder::new(text);
    text.as_basic_pretty().or(text.as_literal()).unwrap_or(text.as_basic()).to_toml_value()
}
