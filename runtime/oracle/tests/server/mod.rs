//! A PostgreSQL server of the test's own, reached through a socket in a temporary folder.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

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
