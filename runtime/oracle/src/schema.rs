//! Migrations. A released one never changes; a new one goes at the end.

use rimm_wire::{Error, Result};
use sqlx::Executor;

use crate::Oracle;

const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/1-baselines.sql"),
    include_str!("../migrations/2-fleet.sql"),
    concat!(
        include_str!("../migrations/3-baselines.sql"),
        include_str!("../migrations/3-alerts.sql")
    ),
];

/// Where the two dialects differ: the placeholder, SQLite's text, PostgreSQL's.
const DIALECT: &[(&str, &str, &str)] = &[
    ("{BYTES}", "BLOB", "BYTEA"),
    ("{SERIAL}", "INTEGER PRIMARY KEY AUTOINCREMENT", "BIGSERIAL PRIMARY KEY"),
    (
        "{AUDIT_IS_APPEND_ONLY}",
        "CREATE TRIGGER audit_no_update BEFORE UPDATE ON audit
           BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
         CREATE TRIGGER audit_no_delete BEFORE DELETE ON audit
           BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;",
        "CREATE FUNCTION audit_refuse() RETURNS trigger LANGUAGE plpgsql
           AS 'BEGIN RAISE EXCEPTION ''the audit log is append-only''; END';
         CREATE TRIGGER audit_no_change BEFORE UPDATE OR DELETE OR TRUNCATE ON audit
           EXECUTE FUNCTION audit_refuse();",
    ),
];

const VERSION: &str = "SELECT COALESCE(MAX(version), 0) FROM schema_version";

impl Oracle {
    pub(crate) async fn migrate(&self) -> Result<()> {
        let latest = MIGRATIONS.len() as i64;
        // An Oracle that is up to date opens without a write, even on a full disk.
        if sqlx::query_scalar(VERSION).fetch_one(&self.pool).await.ok() == Some(latest) {
            return Ok(());
        }
        let mut tx = self.begin().await?;
        if self.postgres {
            let lock = "DO 'BEGIN PERFORM pg_advisory_xact_lock(1919511917); END'";
            tx.execute(lock).await.map_err(self.failed())?;
        }
        let table = "CREATE TABLE IF NOT EXISTS schema_version (version BIGINT NOT NULL)";
        tx.execute(table).await.map_err(self.failed())?;
        let found: i64 =
            sqlx::query_scalar(VERSION).fetch_one(&mut *tx).await.map_err(self.failed())?;
        if found > latest {
            return Err(Error::new(
                format!("the Oracle has schema {found}, and this rimmd knows up to {latest}"),
                "Upgrade rimmkit. The Oracle was left as it is.",
            ));
        }
        for (version, text) in (1i64..).zip(MIGRATIONS).skip(found as usize) {
            let text = DIALECT.iter().fold(text.to_string(), |text, (name, sqlite, postgres)| {
                text.replace(name, if self.postgres { postgres } else { sqlite })
            });
            let text = format!("{text}\nINSERT INTO schema_version VALUES ({version});");
            tx.execute(text.as_str()).await.map_err(self.failed())?;
        }
        tx.commit().await.map_err(self.failed())
    }
}
