//! A PostgreSQL server of the test's own, reached through a socket in a temporary folder.

// Each file of tests uses a part.
#![allow(dead_code)]

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, Executor};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

pub struct Postgres {
    folder: tempfile::TempDir,
}

impl Postgres {
    pub fn start() -> Self {
        let server = Self { folder: tempfile::tempdir().unwrap() };
        if server.folder.path().metadata().unwrap().uid() == 0 {
            std::os::unix::fs::chown(server.folder.path(), Some(NOBODY), None).unwrap();
        }
        assert!(server.run("initdb", &["-D", "data", "-U", "rimm", "-A", "trust", "--no-sync"]));
        let options = format!("-k {} -c listen_addresses=''", server.folder.path().display());
        assert!(server.run("pg_ctl", &["-D", "data", "-l", "log", "-o", &options, "start"]));
        server
    }

    pub fn url(&self) -> String {
        format!("postgres://rimm@localhost/postgres?host={}", self.folder.path().display())
    }

    fn run(&self, program: &str, arguments: &[&str]) -> bool {
        let debian = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let found = debian.map(|version| version.path().join("bin").join(program)).max();
        let mut command = Command::new(found.unwrap_or(PathBuf::from(program)));
        if self.folder.path().metadata().unwrap().uid() == NOBODY {
            command.uid(NOBODY).gid(NOBODY);
        }
        let output = command.args(arguments).current_dir(self.folder.path()).output();
        let output = output.expect("these tests need PostgreSQL installed");
        eprint!("{}", String::from_utf8_lossy(&output.stderr));
        output.status.success()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.run("pg_ctl", &["-D", "data", "-m", "immediate", "stop"]);
    }
}

/// Runs statements on an Oracle's database, as another program would.
pub async fn raw(location: &str, statements: &str) -> Result<(), String> {
    if location.contains("://") {
        let url = location.replace("@localhost", "@");
        let (client, driver) = tokio_postgres::connect(&url, tokio_postgres::NoTls).await.unwrap();
        tokio::spawn(driver);
        return client.batch_execute(statements).await.map_err(|error| format!("{error:?}"));
    }
    let options = SqliteConnectOptions::new().filename(location).create_if_missing(true);
    let mut connection = options.connect().await.unwrap();
    let done = connection.execute(statements).await.map(drop).map_err(|error| error.to_string());
    connection.close().await.unwrap();
    done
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
