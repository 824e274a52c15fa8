//! Alerts. Each change of one, and the messages that announce it, commit together.

use std::collections::BTreeSet;

use rimm_wire::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::sql::*;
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
    /// A digest of each finding's place, which tells new findings from known ones.
    #[serde(skip)]
    pub marks: BTreeSet<u64>,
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

const MAX_MARKS: usize = 4096;
const OPEN: &str = "node = $1 AND kind = $2 AND subject = $3 AND resolved_at = 0";

impl Oracle {
    /// Opens an alert, or adds to the open one. That is announced to `sinks` again after
    /// `repeat_ms`, unless it is acknowledged. New findings undo an acknowledgement, so that
    /// nothing can hide behind a known alert, and are announced after a tenth of that time.
    pub async fn raise(&self, seen: &Sighting, repeat_ms: i64, sinks: &[&str]) -> Result<Alert> {
        let AlertKey { node, kind, subject } = &seen.key;
        let keyed =
            |text: &str| sql(text).bind(node.as_str()).bind(kind.as_str()).bind(subject.as_str());
        let lock = if self.is_shared() { "FOR UPDATE" } else { "" };
        let select = format!("SELECT * FROM alerts WHERE {OPEN} {lock}");
        let mut tx = self.begin().await?;
        let old = tx.rows(keyed(&select)).await?.pop();
        let (event, marks) = match &old {
            Some(row) => news(row, seen, repeat_ms)?,
            None => (Some("opened"), seen.marks.clone()),
        };
        let mut update = "severity = $4, content = $5, count = count + $6, seen_at = $7".to_owned();
        update += if event.is_some() { ", notified_at = $7" } else { "" };
        update += if event == Some("grew") { ", acknowledged_at = 0" } else { "" };
        let update = format!("UPDATE alerts SET {update} WHERE {OPEN} RETURNING *");
        let insert = "INSERT INTO alerts (node, kind, subject, severity, content, count, seen_at,
               opened_at, lasting, notified_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $7)
             RETURNING *";
        let content =
            json!({"title": seen.title, "detail": seen.detail, "marks": marks}).to_string();
        let mut query = keyed(if old.is_some() { &update } else { insert });
        query = query.bind(&seen.severity).bind(content).bind(seen.count).bind(seen.seen_at_ms);
        if old.is_none() {
            query = query.bind(seen.opened_at_ms).bind(i64::from(seen.lasting));
        }
        let alert = read(&tx.rows(query).await?[0])?;
        if let Some(event) = event {
            self.announce(&mut tx, event, &alert, sinks).await?;
        }
        tx.commit().await?;
        Ok(alert)
    }

    /// Resolves the open alert with this key, if there is one.
    pub async fn resolve(&self, key: &AlertKey, sinks: &[&str]) -> Result<Option<Alert>> {
        let text = format!("UPDATE alerts SET resolved_at = $4 WHERE {OPEN} RETURNING *");
        let query = sql(&text).bind(&key.node).bind(&key.kind).bind(&key.subject);
        let mut tx = self.begin().await?;
        let row = tx.rows(query.bind(now_ms())).await?.pop();
        let alert = row.as_ref().map(read).transpose()?;
        if let Some(alert) = &alert {
            self.announce(&mut tx, "resolved", alert, sinks).await?;
        }
        tx.commit().await?;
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
        let query = sql("UPDATE alerts SET acknowledged_at = $2, acknowledged_by = $3,
               resolved_at = CASE WHEN lasting <= $4 THEN $2 ELSE 0 END
             WHERE id = $1 AND resolved_at = 0 RETURNING *");
        let query = query.bind(id).bind(now_ms()).bind(actor).bind(i64::from(close));
        let mut tx = self.begin().await?;
        let row = tx.rows(query).await?.pop();
        let alert = row.as_ref().map(read).transpose()?;
        if let Some(alert) = &alert {
            let event = if alert.resolved_at_ms.is_some() { "resolved" } else { "acknowledged" };
            self.announce(&mut tx, event, alert, sinks).await?;
            let (action, subject) = (format!("alert {event}"), format!("alert {id}"));
            self.audit_in(&mut tx, [actor, &action, &subject, note]).await?;
        }
        tx.commit().await?;
        Ok(alert)
    }

    /// The newest `limit` alerts, newest first.
    pub async fn alerts(&self, resolved_too: bool, limit: u32) -> Result<Vec<Alert>> {
        let which = if resolved_too { "" } else { "WHERE resolved_at = 0" };
        let text = format!("SELECT * FROM alerts {which} ORDER BY id DESC LIMIT $1");
        let rows = self.read(sql(&text).bind(i64::from(limit))).await;
        rows.and_then(|rows| rows.iter().map(read).collect())
    }

    pub async fn open_alerts_of(&self, node: &str) -> Result<Vec<Alert>> {
        let query = sql("SELECT * FROM alerts WHERE node = $1 AND resolved_at = 0");
        let rows = self.read(query.bind(node)).await;
        rows.and_then(|rows| rows.iter().map(read).collect())
    }

    /// How many alerts are open on each node that has any.
    pub async fn open_alert_counts(&self) -> Result<Vec<(String, i64)>> {
        let text = "SELECT node, COUNT(*) AS n FROM alerts WHERE resolved_at = 0 GROUP BY node";
        self.read(sql(text))
            .await?
            .iter()
            .map(|row| Ok((row.get("node")?, row.get("n")?)))
            .collect()
    }

    async fn announce(
        &self,
        tx: &mut Transaction,
        event: &str,
        alert: &Alert,
        sinks: &[&str],
    ) -> Result<()> {
        let body =
            json!({"format": 1, "event": event, "at_ms": now_ms(), "alert": alert}).to_string();
        for sink in sinks {
            let insert = sql("INSERT INTO outbox (sink, body, due_at) VALUES ($1, $2, 0)");
            tx.write(insert.bind(*sink).bind(&body)).await?;
        }
        Ok(())
    }
}

/// What to announce of a sighting of an open alert, and the marks that are then known.
fn news(
    row: &Row,
    seen: &Sighting,
    repeat_ms: i64,
) -> Result<(Option<&'static str>, BTreeSet<u64>)> {
    let old = read(row)?;
    let (quiet_ms, mut known) =
        (seen.seen_at_ms - row.get::<i64>("notified_at")?, old.sighting.marks);
    if quiet_ms >= repeat_ms / 10 && !seen.marks.is_subset(&known) {
        if known.len() > MAX_MARKS {
            known.clear();
        }
        return Ok((Some("grew"), &known | &seen.marks));
    }
    Ok(((quiet_ms >= repeat_ms && old.acknowledged_at_ms.is_none()).then_some("repeated"), known))
}

fn read(row: &Row) -> Result<Alert> {
    let time = |name| row.get::<i64>(name).map(|at| (at != 0).then_some(at));
    let mut content: Value = serde_json::from_str(&row.get::<String>("content")?)
        .map_err(|error| rimm_wire::Error::new(error.to_string(), ""))?;
    let acknowledged_at_ms = time("acknowledged_at")?;
    Ok(Alert {
        id: row.get("id")?,
        sighting: Sighting {
            key: AlertKey {
                node: row.get("node")?,
                kind: row.get("kind")?,
                subject: row.get("subject")?,
            },
            severity: row.get("severity")?,
            title: content["title"].as_str().unwrap_or_default().into(),
            detail: content.get_mut("detail").map(Value::take).unwrap_or_default(),
            marks: BTreeSet::deserialize(&content["marks"]).unwrap_or_default(),
            lasting: row.get::<i64>("lasting")? != 0,
            count: row.get("count")?,
            opened_at_ms: row.get("opened_at")?,
            seen_at_ms: row.get("seen_at")?,
        },
        acknowledged_at_ms,
        acknowledged_by: acknowledged_at_ms.map(|_| row.get("acknowledged_by")).transpose()?,
        resolved_at_ms: time("resolved_at")?,
    })
}
