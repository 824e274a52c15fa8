//! Where a group's Bundles come from: files, signed if the site requires it, or the compiler.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use openssl::hash::MessageDigest;
use openssl::pkey::{PKey, Public};
use openssl::sign::Verifier;
use rimm_bundle::Bundle;
use rimm_error::{Error, ErrorKind, Explain, Result};
use serde::Deserialize;
use tokio::process::Command;

use super::{Config, Group, Kernel};

const COMPILE_WITHIN: Duration = Duration::from_secs(600);
const SIGN: &str = "Sign it with `rimm sign BUNDLE`, under a key that `bundle_keys` lists.";

#[derive(Deserialize)]
struct SignatureFile {
    format: u32,
    #[serde(with = "hex")]
    signature: Vec<u8>,
}

/// Loads Bundles, and keeps one copy of each however many groups name it.
pub struct BundleLoader<'a> {
    config: &'a Config,
    keys: Vec<PKey<Public>>,
    loaded: HashMap<[u8; 32], Arc<Bundle>>,
}

impl<'a> BundleLoader<'a> {
    pub fn new(config: &'a Config) -> Result<Self> {
        let keys = config.bundle_keys.iter().map(|path| {
            let path = config.at(path);
            let doing = format!("cannot read the public key {}", path.display());
            let cure = "Give the bundle.pub that `rimm sign` made.";
            let pem = rimm_files::read_text(&path).explain(&doing, cure)?;

            PKey::public_key_from_pem(pem.as_bytes()).explain_as(ErrorKind::Invalid, &doing, cure)
        });
        Ok(Self { config, keys: keys.collect::<Result<_>>()?, loaded: HashMap::new() })
    }

    pub fn of(&mut self, group: &Group) -> Result<Vec<Arc<Bundle>>> {
        let read = group.bundles.iter().map(|path| self.read(&self.config.at(path)));
        let compiled = group.kernels.iter().map(|kernel| self.compile(group, kernel));
        let bundles = read.chain(compiled).collect::<Result<Vec<_>>>()?;
        let shared = |b: Bundle| self.loaded.entry(b.digest).or_insert(Arc::new(b)).clone();
        Ok(bundles.into_iter().map(shared).collect())
    }

    fn read(&self, path: &Path) -> Result<Bundle> {
        let bundle = Bundle::load(path)?;
        if self.keys.is_empty() {
            return Ok(bundle);
        }
        let doing = format!("{} has no usable signature", path.display());
        let text = rimm_files::read_text(path.with_added_extension("sig")).explain_as(
            ErrorKind::Untrusted,
            &doing,
            SIGN,
        )?;
        let file: SignatureFile =
            serde_json::from_str(&text).explain_as(ErrorKind::Untrusted, &doing, SIGN)?;
        if file.format != 1 {
            return Err(Error::unsupported(
                format!("{doing}: its format is {}", file.format),
                SIGN,
            ));
        }
        let verifies = |key: &PKey<Public>| {
            Verifier::new(MessageDigest::sha256(), key)
                .and_then(|mut verifier| verifier.verify_oneshot(&file.signature, bundle.bytes()))
                .unwrap_or(false)
        };
        if !self.keys.iter().any(verifies) {
            let cause = format!("{} was altered, or signed by an unknown key", path.display());
            return Err(Error::untrusted(cause, SIGN));
        }
        Ok(bundle)
    }

    fn compile(&self, group: &Group, kernel: &Kernel) -> Result<Bundle> {
        let folder = tempfile::tempdir().explain("cannot make a folder", "Check TMPDIR.")?;
        let (program, output) = (self.compiler(), folder.path().join("site.bundle"));
        let mut command = Command::new(&program);
        command.current_dir(self.config.at("")).stdin(Stdio::null()).kill_on_drop(true);
        command.arg("compile").arg("-o").arg(&output).arg("--kernel").arg(&kernel.image);
        for (flag, path) in [("--symbols", &kernel.symbols), ("--modules", &kernel.modules)] {
            if let Some(path) = path {
                command.arg(flag).arg(path);
            }
        }
        command.args(group.plugins.iter().flat_map(|plugin| ["--plugin", plugin]));
        for setting in settings("", &group.parameters) {
            command.arg("--set").arg(setting);
        }
        let run =
            tokio::time::timeout(COMPILE_WITHIN, command.arg("--").args(&group.packs).output());
        let ran = tokio::runtime::Handle::current().block_on(run);
        let ran = ran.explain_as(
            ErrorKind::Tool,
            "the compiler did not end in 10 minutes",
            "Give compiled `bundles`.",
        )?;
        let ran = ran.explain_as(
            ErrorKind::Tool,
            format!("cannot run {}", program.display()),
            "Set `compiler` to the `rimm` command, or give compiled `bundles`.",
        )?;
        if !ran.status.success() {
            let said = String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned();
            let cause = format!("the packs do not compile for {}", kernel.image.display());
            return Err(Error::invalid(format!("{cause}:\n{}", said.trim()), ""));
        }
        Bundle::load(&output)
    }

    /// The config's, else the `rimm` beside this program, else the one on PATH.
    fn compiler(&self) -> PathBuf {
        let beside = || Some(std::env::current_exe().ok()?.with_file_name("rimm"));
        let named = self.config.compiler.as_ref().map(|path| self.config.at(path));
        named.or_else(|| beside().filter(|path| path.exists())).unwrap_or("rimm".into())
    }
}

/// `NAME=VALUE` for each parameter. TOML makes a table of an unquoted `pack.name`.
fn settings(prefix: &str, parameters: &toml::Table) -> Vec<String> {
    let each = parameters.iter().flat_map(|(name, value)| match value {
        toml::Value::Table(inner) => settings(&format!("{prefix}{name}."), inner),
        toml::Value::String(text) => vec![format!("{prefix}{name}={text}")],
        other => vec![format!("{prefix}{name}={other}")],
    });
    each.collect()
}
