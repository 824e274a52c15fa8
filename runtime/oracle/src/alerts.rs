//! Alerts. Each change of one, and the messages that announce it, commit together.

use rimm_wire::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};

use crate::{Oracle, now_ms};

/// At most one alert with a given key is open.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AlertKey {
    pub node: String,
    pub kind: String,
    /// The Check or trigger, as `pack.name`, for the kinds that have one.
    pub subject: String,
}

/// Something wrong, seen `count` times.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    #[serde(flatten)]
    pub key: AlertKey,
    pub severity: String,
    pub title: String,
    pub detail: Value,
    /// A state, which resolves when it ends. Otherwise an event, which acknowledging resolves.
    pub lasting: bool,
    pub count: i64,
    pub opened_at_ms: i64,
    pub seen_at_ms: i64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    pub id: i64,
    #[serde(flatten)]
    pub sighting: Sighting,
    pub acknowledged_at_ms: Option<i64>,
    pub acknowledged_by: Option<String>,
    pub resolved_at_ms: Option<i64>,
}

const OPEN: &str = "node = $1 AND kind = $2 AND subject = $3 AND resolved_at = 0";

impl Oracle {
    /// Opens an alert, or adds to the open one. That is announced to `sinks` again only after
    /// `repeat_ms`, and never once acknowledged.
    pub async fn raise(&self, seen: &Sighting, repeat_ms: i64, sinks: &[&str]) -> Result<Alert> {
        let AlertKey { node, kind, subject } = &seen.key;
        let content = json!({"title": seen.title, "detail": seen.detail}).to_string();
        let update = format!(
            "UPDATE alerts SET severity = $4, content = $5, count = count + $6, seen_at = $7
             WHERE {OPEN} RETURNING *"
        );
        let insert = "INSERT INTO alerts (node, kind, subject, severity, content, count, seen_at,
               opened_at, lasting, notified_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $7)
             RETURNING *";
        let query = |sql| {
            let texts = [node, kind, subject, &seen.severity, &content];
            let query =
                texts.iter().fold(sqlx::query(sql), |query, text| query.bind(text.as_str()));
            query.bind(seen.count).bind(seen.seen_at_ms)
        };
        let mut tx = self.begin().await?;
        let (row, event) =
            match query(&update).fetch_optional(&mut *tx).await.map_err(self.failed())? {
                Some(row) => {
                    let due = sqlx::query(
                        "UPDATE alerts SET notified_at = $2
                     WHERE id = $1 AND acknowledged_at = 0 AND notified_at <= $3",
                    );
                    let due = due.bind(row.try_get::<i64, _>("id").map_err(self.failed())?);
                    let due = due.bind(seen.seen_at_ms).bind(seen.seen_at_ms - repeat_ms);
                    let due =
                        due.execute(&mut *tx).await.map_err(self.failed())?.rows_affected() == 1;
                    (row, due.then_some("repeated"))
                }
                None => {
                    let query = query(insert).bind(seen.opened_at_ms).bind(i64::from(seen.lasting));
                    (query.fetch_one(&mut *tx).await.map_err(self.failed())?, Some("opened"))
                }
            };
        let alert = read(&row).map_err(self.failed())?;
        if let Some(event) = event {
            self.announce(&mut tx, event, &alert, sinks).await?;
        }
        tx.commit().await.map_err(self.failed())?;
        Ok(alert)
    }

    /// Resolves the open alert with this key, if there is one.
    pub async fn resolve(&self, key: &AlertKey, sinks: &[&str]) -> Result<Option<Alert>> {
        let sql = format!("UPDATE alerts SET resolved_at = $4 WHERE {OPEN} RETURNING *");
        let query = sqlx::query(&sql).bind(&key.node).bind(&key.kind).bind(&key.subject);
        let mut tx = self.begin().await?;
        let row = query.bind(now_ms()).fetch_optional(&mut *tx).await.map_err(self.failed())?;
        let alert = row.as_ref().map(read).transpose().map_err(self.failed())?;
        if let Some(alert) = &alert {
            self.announce(&mut tx, "resolved", alert, sinks).await?;
        }
        tx.commit().await.map_err(self.failed())?;
        Ok(alert)
    }

    /// Stops an open alert's repeats. With `close`, or if it is an event, resolves it as well.
    pub async fn acknowledge(
        &self,
        id: i64,
        actor: &str,
        note: &str,
        close: bool,
        sinks: &[&str],
    ) -> Result<Option<Alert>> {
        let query = sqlx::query(
            "UPDATE alerts SET acknowledged_at = $2, acknowledged_by = $3,
               resolved_at = CASE WHEN lasting <= $4 THEN $2 ELSE 0 END
             WHERE id = $1 AND resolved_at = 0 RETURNING *",
        );
        let query = query.bind(id).bind(now_ms()).bind(actor).bind(i64::from(close));
        let mut tx = self.begin().await?;
        let row = query.fetch_optional(&mut *tx).await.map_err(self.failed())?;
        let alert = row.as_ref().map(read).transpose().map_err(self.failed())?;
        if let Some(alert) = &alert {
            let event = if alert.resolved_at_ms.is_some() { "resolved" } else { "acknowledged" };
            self.announce(&mut tx, event, alert, sinks).await?;
            let (action, subject) = (format!("alert {event}"), format!("alert {id}"));
            self.audit_in(&mut tx, [actor, &action, &subject, note]).await?;
        }
        tx.commit().await.map_err(self.failed())?;
        Ok(alert)
    }

    /// The newest `limit` alerts, newest first.
    pub async fn alerts(&self, resolved_too: bool, limit: u32) -> Result<Vec<Alert>> {
        let which = if resolved_too { "" } else { "WHERE resolved_at = 0" };
        let sql = format!("SELECT * FROM alerts {which} ORDER BY id DESC LIMIT $1");
        let rows = sqlx::query(&sql).bind(i64::from(limit)).fetch_all(&self.pool).await;
        rows.and_then(|rows| rows.iter().map(read).collect()).map_err(self.failed())
    }

    pub async fn open_alerts_of(&self, node: &str) -> Result<Vec<Alert>> {
        let query = sqlx::query("SELECT * FROM alerts WHERE node = $1 AND resolved_at = 0");
        let rows = query.bind(node).fetch_all(&self.pool).await;
        rows.and_then(|rows| rows.iter().map(read).collect()).map_err(self.failed())
    }

    /// How many alerts are open on each node that has any.
    pub async fn open_alert_counts(&self) -> Result<Vec<(String, i64)>> {
        let sql = "SELECT node, COUNT(*) FROM alerts WHERE resolved_at = 0 GROUP BY node";
        sqlx::query_as(sql).fetch_all(&self.pool).await.map_err(self.failed())
    }

    async fn announce(
        &self,
        tx: &mut AnyConnection,
        event: &str,
        alert: &Alert,
        sinks: &[&str],
    ) -> Result<()> {
        let body =
            json!({"format": 1, "event": event, "at_ms": now_ms(), "alert": alert}).to_string();
        for sink in sinks {
            let insert = sqlx::query("INSERT INTO outbox (sink, body, due_at) VALUES ($1, $2, 0)");
            insert.bind(*sink).bind(&body).execute(&mut *tx).await.map_err(self.failed())?;
        }
        Ok(())
    }
}

fn read(row: &AnyRow) -> sqlx::Result<Alert> {
    let time = |name| row.try_get::<i64, _>(name).map(|at| (at != 0).then_some(at));
    let mut content: Value = serde_json::from_str(&row.try_get::<String, _>("content")?)
        .map_err(|error| sqlx::Error::Decode(error.into()))?;
    let acknowledged_at_ms = time("acknowledged_at")?;
    Ok(Alert {
        id: row.try_get("id")?,
        sighting: Sighting {
            key: AlertKey {
                node: row.try_get("node")?,
                kind: row.try_get("kind")?,
                subject: row.try_get("subject")?,
            },
            severity: row.try_get("severity")?,
            title: content["title"].as_str().unwrap_or_default().into(),
            detail: content.get_mut("detail").map(Value::take).unwrap_or_default(),
            lasting: row.try_get::<i64, _>("lasting")? != 0,
            count: row.try_get("count")?,
            opened_at_ms: row.try_get("opened_at")?,
            seen_at_ms: row.try_get("seen_at")?,
        },
        acknowledged_at_ms,
        acknowledged_by: acknowledged_at_ms.map(|_| row.try_get("acknowledged_by")).transpose()?,
        resolved_at_ms: time("resolved_at")?,
    })
}
