//! Migrations. A released one never changes; a new one goes at the end.

use rimm_error::{Error, Result};

use crate::sql::{Row, sql};
use crate::{Oracle, released};

const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/1-baselines.sql"),
    include_str!("../migrations/2-fleet.sql"),
    concat!(
        include_str!("../migrations/3-baselines.sql"),
        include_str!("../migrations/3-alerts.sql")
    ),
    include_str!("../migrations/4-scale.sql"),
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

const VERSION: &str = "SELECT COALESCE(MAX(version), 0) AS version FROM schema_version";

fn version(rows: Vec<Row>) -> Result<i64> {
    rows.first().map_or(Ok(0), |row| row.get("version"))
}

impl Oracle {
    pub(crate) async fn migrate(&self) -> Result<()> {
        let latest = MIGRATIONS.len() as i64;
        // A failure to connect is reported as that, and once.
        self.0.readers.acquire().await?.release();
        // An Oracle that is up to date opens without a write, even on a full disk.
        if self.read(sql(VERSION)).await.and_then(version) == Ok(latest) {
            return Ok(());
        }
        let mut tx = self.begin().await?;
        if self.is_shared() {
            let lock = "SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(1919511917)";
            tx.script(sql(lock).slow()).await?;
        }
        tx.script(sql("CREATE TABLE IF NOT EXISTS schema_version (version BIGINT NOT NULL)"))
            .await?;
        let found = version(tx.rows(sql(VERSION)).await?)?;
        if found > latest {
            return Err(Error::unsupported(
                format!("the Oracle has schema {found}, and this rimmd knows up to {latest}"),
                "Upgrade rimmkit. The Oracle was left as it is.",
            ));
        }
        for (version, text) in (1i64..).zip(MIGRATIONS).skip(found as usize) {
            let text = DIALECT.iter().fold(text.to_string(), |text, (name, sqlite, postgres)| {
                text.replace(name, if self.is_shared() { postgres } else { sqlite })
            });
            let text = format!("{text}\nINSERT INTO schema_version VALUES ({version});");
            tx.script(sql(text).slow()).await?;
        }
        if found < 3 {
            released::seal_baselines(&mut tx).await?;
        }
        tx.commit().await
    }
}
