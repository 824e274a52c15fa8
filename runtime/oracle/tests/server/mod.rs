//! A PostgreSQL server of the test's own, reached through a socket in a temporary folder.

// Each file of tests uses a part.
#![allow(dead_code)]

use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use rimm_oracle::{BaselineKey, Change, Oracle, Values};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

pub struct Postgres {
    folder: tempfile::TempDir,
    pub port: u16,
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

impl Postgres {
    pub fn start() -> Self {
        let server = Self::made(5432);
        server.launch("-c listen_addresses=''");
        server
    }

    /// One that is not yet running.
    pub fn made(port: u16) -> Self {
        let server = Self { folder: tempfile::tempdir().unwrap(), port };
        if server.folder().metadata().unwrap().uid() == 0 {
            std::os::unix::fs::chown(server.folder(), Some(NOBODY), None).unwrap();
        }
        assert!(server.run("initdb", &["-D", "data", "-U", "rimm", "-A", "trust", "--no-sync"]));
        server
    }

    pub fn launch(&self, settings: &str) {
        let options = format!("-k {} -p {} {settings}", self.folder().display(), self.port);
        assert!(self.run("pg_ctl", &["-D", "data", "-l", "log", "-o", &options, "start"]));
    }

    pub fn stop(&self) {
        self.run("pg_ctl", &["-D", "data", "-m", "immediate", "stop"]);
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn url(&self) -> String {
        format!("postgres://rimm@/postgres?host={}&port={}", self.folder().display(), self.port)
    }

    /// A program to run in the server's folder, as its user.
    pub fn command(&self, program: &str) -> Command {
        let debian = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let folders = debian.map(|version| version.path().join("bin")).chain(["/usr/sbin".into()]);
        let found = folders.map(|folder| folder.join(program)).filter(|path| path.exists()).max();
        let mut command = Command::new(found.unwrap_or(program.into()));
        if self.folder().metadata().unwrap().uid() == NOBODY {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir(self.folder()).env("HOME", self.folder());
        command
    }

    pub fn run(&self, program: &str, arguments: &[&str]) -> bool {
        let output = self.command(program).args(arguments).output();
        let output = output.unwrap_or_else(|_| panic!("these tests need {program} installed"));
        eprint!("{}", String::from_utf8_lossy(&output.stderr));
        output.status.success()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Runs statements on an Oracle's database, as another program would.
pub async fn raw(location: &str, statements: &str) -> Result<(), Box<dyn std::error::Error>> {
    if location.contains("://") {
        let (client, driver) =
            tokio_postgres::connect(location, tokio_postgres::NoTls).await.unwrap();
        tokio::spawn(driver);
        return client.batch_execute(statements).await.map_err(|error| format!("{error:?}").into());
    }
    Ok(rusqlite::Connection::open(location)?.execute_batch(statements)?)
}

pub async fn eventually(holds: impl Fn() -> bool) {
    for _ in 0..3000 {
        if holds() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    panic!("it did not happen");
}

pub fn key(check: &str, boot: &str) -> BaselineKey {
    BaselineKey { node: "a".into(), check: check.into(), boot: boot.into(), ..Default::default() }
}

pub fn first(key: &BaselineKey, values: Values) -> Change {
    let event = Some(Change::FIRST_SEEN);
    Change { key: key.clone(), was: None, values: Some(values), observed: None, event }
}

/// Reads the records of node `a`, changes them, and stores that.
pub async fn store(oracle: &Oracle, change: Change) {
    oracle.node("a").reload().await.unwrap();
    oracle.node("a").revise(change);
    oracle.flush().await.unwrap();
}

pub fn one_value(byte: u8) -> Values {
    Values::from([("+0x10".into(), vec![byte; 9])])
}
