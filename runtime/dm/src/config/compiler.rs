//! Runs the `rimm` command, to compile a group's packs and to list the kernels in a folder.

use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;

use rimm_bundle::Bundle;
use rimm_error::{Error, ErrorKind, Explain, Result};
use serde::Deserialize;
use tokio::process::Command;

use super::{Config, Group, Kernel};

const ENDS_WITHIN: Duration = Duration::from_secs(600);

/// What `rimm kernels --json` prints.
#[derive(Deserialize)]
pub struct Listing {
    pub kernels: Vec<ListedKernel>,
    pub problems: Vec<ListedProblem>,
}

#[derive(Deserialize)]
pub struct ListedKernel {
    /// The user's file.
    pub file: PathBuf,
    /// What `--kernel` takes for that file with its packages of modules.
    pub kernel: PathBuf,
    /// It changes when the image or a module does.
    pub fingerprint: String,
}

#[derive(Deserialize)]
pub struct ListedProblem {
    pub cause: String,
}

/// Its methods block, and need a Tokio runtime.
pub struct Compiler<'a>(pub &'a Config);

impl Compiler<'_> {
    pub fn compile(&self, group: &Group, kernel: &Kernel) -> Result<Bundle> {
        let folder = tempfile::tempdir().explain("cannot make a folder", "Check TMPDIR.")?;
        let output = folder.path().join("site.bundle");
        let mut command = self.command("compile");
        command.arg("-o").arg(&output).arg("--kernel").arg(&kernel.image);
        let Kernel { symbols, modules, types, .. } = kernel;
        for (flag, path) in [("--symbols", symbols), ("--modules", modules), ("--types", types)] {
            if let Some(path) = path {
                command.arg(flag).arg(path);
            }
        }
        let ran = run(with_packs(&mut command, group))?;
        // A Check that does not fit the kernel is that Check's error, in a Bundle that is written.
        if !(matches!(ran.status.code(), Some(0 | 1)) && output.exists()) {
            let cause = format!("the packs do not compile for {}", kernel.image.display());
            let cure = "Mend the packs. `rimm check` shows their mistakes for a kernel.";
            return Err(failure(&cause, &ran, cure));
        }
        Bundle::load(&output)
    }

    /// Finds the mistakes in the group's packs that need no kernel.
    pub fn check(&self, group: &Group) -> Result<()> {
        match run(with_packs(&mut self.command("check"), group))? {
            ran if ran.status.success() => Ok(()),
            ran => Err(failure("the packs do not compile", &ran, "Mend the packs.")),
        }
    }

    pub fn kernels_in(&self, folder: &Path) -> Result<Listing> {
        let ran = run(self.command("kernels").args(["--json", "--"]).arg(folder))?;
        serde_json::from_slice(&ran.stdout).map_err(|_| {
            let cause = format!("cannot list the kernels in {}", folder.display());
            failure(&cause, &ran, "Run `rimm kernels` on that folder.")
        })
    }

    /// The config's program, else the `rimm` beside this one, else the one on PATH.
    fn command(&self, verb: &str) -> Command {
        let beside = || Some(std::env::current_exe().ok()?.with_file_name("rimm"));
        let named = self.0.compiler.as_ref().map(|path| self.0.at(path));
        let program = named.or_else(|| beside().filter(|path| path.exists()));
        let mut command = Command::new(program.unwrap_or("rimm".into()));
        command.current_dir(self.0.at("")).stdin(Stdio::null()).kill_on_drop(true).arg(verb);
        // Without this, the compiler finds the same site file as the daemon: the one in the folder.
        match &self.0.site {
            Some(_) => command.env(rimm_site::VARIABLE, self.0.site_file()),
            None => command.env_remove(rimm_site::VARIABLE),
        };
        command
    }
}

fn with_packs<'a>(command: &'a mut Command, group: &Group) -> &'a mut Command {
    command.args(group.plugins.iter().flat_map(|plugin| ["--plugin", plugin]));
    for setting in settings("", &group.parameters) {
        command.arg("--set").arg(setting);
    }
    command.arg("--").args(&group.packs)
}

fn run(command: &mut Command) -> Result<Output> {
    let program = command.as_std().get_program().display().to_string();
    let run = tokio::time::timeout(ENDS_WITHIN, command.output());
    let ran = tokio::runtime::Handle::current().block_on(run);
    let ran = ran.explain_as(
        ErrorKind::Tool,
        "the compiler did not end in 10 minutes",
        "Give compiled `bundles`.",
    )?;
    ran.explain_as(
        ErrorKind::Tool,
        format!("cannot run {program}"),
        "Set `compiler` to the `rimm` command, or give compiled `bundles`.",
    )
}

fn failure(cause: &str, ran: &Output, cure: &str) -> Error {
    let said = [&ran.stdout[..], &ran.stderr].concat();
    Error::invalid(format!("{cause}:\n{}", String::from_utf8_lossy(&said).trim()), cure)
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
