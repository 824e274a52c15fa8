//! Adds and removes nodes in a config file, and leaves the rest as its author wrote it.

use std::path::Path;

use rimm_error::{Error, ErrorKind, Explain, Result};
use toml_edit::{DocumentMut, InlineTable, Item, TableLike};

use super::{Config, SEE};

/// `way` is the keys that say how to reach it. With one group in the file, `group` may be left out.
pub fn add_node(
    path: &Path,
    name: &str,
    group: Option<&str>,
    way: &[(&str, String)],
) -> Result<()> {
    edit(path, |config, nodes| {
        if nodes.contains_key(name) {
            let cure = "Choose another name, or `rimm node remove` it first.";
            return Err(Error::exists(format!("there is already a node {name}"), cure));
        }
        let only = config.groups.keys().next().filter(|_| config.groups.len() == 1);
        let group = group.or(only.map(String::as_str)).ok_or_else(|| {
            let groups: Vec<_> = config.groups.keys().collect();
            Error::invalid(
                format!("the config has the groups {groups:?}"),
                "Name one with --group.",
            )
        })?;
        let node = [("group", group)].into_iter().chain(way.iter().map(|(key, to)| (*key, &**to)));
        nodes.insert(name, toml_edit::value(InlineTable::from_iter(node)));
        Ok(())
    })
}

pub fn remove_node(path: &Path, name: &str) -> Result<()> {
    edit(path, |config, nodes| {
        config.node(name)?;
        nodes.remove(name);
        Ok(())
    })
}

/// Writes the file only if it is still valid, and then all at once.
fn edit(path: &Path, change: impl FnOnce(&Config, &mut dyn TableLike) -> Result<()>) -> Result<()> {
    let (doing, cure) =
        (format!("cannot change {}", path.display()), "Check the path and its permissions.");
    let real = path.canonicalize().explain(&doing, cure)?;
    let folder = real.parent().unwrap_or(Path::new("/"));
    // The folder is locked because the file itself is replaced.
    let _lock = rimm_files::lock_folder(folder).explain(&doing, cure)?;

    let text = super::read(path)?;
    let config = Config::parse(path, &text)?;

    let mut document: DocumentMut = text.parse().explain_as(ErrorKind::Invalid, &doing, SEE)?;
    let nodes = document.entry("nodes").or_insert_with(toml_edit::table);
    change(&config, Item::as_table_like_mut(nodes).ok_or_else(|| Error::invalid(&doing, SEE))?)?;
    let changed = document.to_string();
    Config::parse(path, &changed)?;
    rimm_files::rewrite_text(&real, &changed).explain(&doing, cure)
}
