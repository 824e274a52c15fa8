//! The daemon's own folder: its lock, its address, its token, and by default its Oracle.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use rimm_error::{Error, ErrorKind, Explain, Result};
use rimm_oracle::Oracle;

use crate::config::Config;

const CURE: &str = "Check the permissions and free space of the config's `state` folder.";
const SHORTEST_TOKEN: usize = 16;

pub(crate) fn create(folder: &Path) -> Result<()> {
    let made = rimm_files::create_private_folder(folder);
    made.explain(format!("cannot make {}", folder.display()), CURE)
}

impl Config {
    pub async fn open_oracle(&self) -> Result<Oracle> {
        create(&self.state_folder())?;
        Oracle::open_for(&self.oracle_location(), &self.state_folder(), None).await
    }
}

/// Holds `path` for this process alone, until the file is dropped or the process dies.
pub(crate) async fn claim(path: &Path) -> Result<File> {
    let doing = format!("cannot lock {}", path.display());
    let file = rimm_files::open_lock_file(path).explain(&doing, CURE)?;
    // A client holds the lock for an instant when it looks for a daemon.
    for _ in 0..20 {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(50)).await,
            Err(error) => return Err(error).explain_as(ErrorKind::Io, doing, CURE),
        }
    }
    Err(Error::busy(
        format!("another daemon holds {}", path.display()),
        "Stop it first. Daemons that share nodes each need their own `state`, and a PostgreSQL Oracle.",
    ))
}

/// Writes a file that only its owner can read, all at once.
pub(crate) fn write(path: &Path, text: &str) -> Result<()> {
    rimm_files::write(path, text.as_bytes(), rimm_files::PRIVATE)
        .explain(format!("cannot write {}", path.display()), "Check the folder and its free space.")
}

/// The URL of the daemon that runs on this config now, if one does.
pub(crate) fn running(config: &Config) -> Result<Option<String>> {
    let folder = config.state_folder();
    let lock = match File::open(folder.join("lock")) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        other => other
            .explain(format!("cannot read {}", folder.display()), "Run as the daemon's user.")?,
    };
    if lock.try_lock_shared().is_ok() {
        return Ok(None);
    }
    let url = rimm_files::read_text(folder.join("url"));
    Ok(Some(
        url.explain_as(
            ErrorKind::Unreachable,
            "the daemon is still starting",
            "Try again in a moment.",
        )?
        .trim()
        .into(),
    ))
}

/// The API's token: the config's, or else the one that the daemon made.
pub(crate) fn token(config: &Config) -> Result<String> {
    let own = || config.state_folder().join("token");
    let path = config.api.token_file.as_ref().map_or_else(own, |path| config.at(path));
    let token = read_token(&path)?;
    if token.len() < SHORTEST_TOKEN {
        let cause = format!("the token in {} is under {SHORTEST_TOKEN} characters", path.display());
        return Err(Error::invalid(cause, "Make one with `openssl rand -hex 32`."));
    }
    Ok(token)
}

pub(crate) fn ensure_token(config: &Config) -> Result<String> {
    let own = config.state_folder().join("token");
    if config.api.token_file.is_none() && !own.exists() {
        write(&own, &format!("{}\n", hex::encode(rand::random::<[u8; 32]>())))?;
    }
    token(config)
}

pub(crate) fn read_token(path: &Path) -> Result<String> {
    let (doing, cure) =
        (format!("cannot read a token from {}", path.display()), "Give a file of one word.");
    let text = rimm_files::read_text(path).explain(&doing, cure)?;
    let token = text.trim();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Error::invalid(doing, cure));
    }
    Ok(token.into())
}
