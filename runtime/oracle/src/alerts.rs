//! Alerts. Each change of one, and the messages that announce it, commit together.

use std::collections::{BTreeMap, BTreeSet};

use rimm_error::{ErrorKind, Explain, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::sql::{Row, Statement, sql};
use crate::transaction::Transaction;
use crate::{Oracle, now_ms};

const NODES_IN_A_QUERY: usize = 500;

/// At most one alert with a given key is open.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AlertKey {
    pub node: String,
    pub kind: String,
    /// The Check or trigger, as `pack.name`, for the kinds that have one.
    pub subject: String,
}

/// For each Check, the names of the values that its measurement was compared with.
pub type ComparedWith = BTreeMap<String, BTreeSet<String>>;

/// The name that a trigger's match gives for a Check that the site has disabled. The trigger's
/// alert does not wait for that Check.
pub const DISABLED: &str = "disabled";

/// What an alert is about: something wrong, which was seen `count` times.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Occurrence {
    #[serde(flatten)]
    pub key: AlertKey,
    pub severity: String,
    pub title: String,
    pub detail: Value,
    /// A digest of each finding's place and value, which tells new findings from known ones.
    #[serde(skip)]
    pub finding_ids: BTreeSet<u64>,
    /// What the Checks that differed were compared with.
    #[serde(skip)]
    pub against: ComparedWith,
    /// A state, which resolves when it ends. Otherwise an event, which acknowledging resolves.
    pub lasting: bool,
    pub count: i64,
    pub opened_at_ms: i64,
    pub seen_at_ms: i64,
}

impl Occurrence {
    /// Whether one of `matches` is with what this was raised against.
    pub fn is_ended_by(&self, matches: &[ComparedWith]) -> bool {
        matches.iter().any(|one| answers(one, &self.against))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    pub id: i64,
    #[serde(flatten)]
    pub occurrence: Occurrence,
    pub acknowledged_at_ms: Option<i64>,
    pub acknowledged_by: Option<String>,
    pub resolved_at_ms: Option<i64>,
}

/// What may be announced of an occurrence. The caller times that, by its monotonic clock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Pacing {
    /// A write whose answer was lost is tried again with the same token, and counts once.
    pub token: u64,
    pub grow: bool,
    pub repeat: bool,
}

/// What raising an alert came to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RaiseOutcome {
    Known,
    Opened,
    Grew,
    Repeated,
    /// It has new findings, and the pacing allows no message yet. It must be offered again.
    Withheld,
}

/// The `content` column.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Content {
    title: String,
    detail: Value,
    #[serde(rename = "marks")]
    finding_ids: BTreeSet<u64>,
    against: ComparedWith,
    last_write: Option<(u64, RaiseOutcome)>,
}

const MAX_FINDING_IDS: usize = 4096;
const OPEN: &str = "node = $1 AND kind = $2 AND subject = $3 AND resolved_at = 0";

impl Oracle {
    /// Opens an alert, or adds to the open one. New findings undo an acknowledgement, and are then
    /// announced whatever the pacing, so that nothing can hide behind a known alert.
    pub async fn raise(
        &self,
        seen: &Occurrence,
        pacing: Pacing,
        sinks: &[&str],
    ) -> Result<(Alert, RaiseOutcome)> {
        let mut tx = self.begin().await?;
        let (old, before) = self.open_alert(&mut tx, &seen.key).await?.unzip();
        let Content { mut finding_ids, mut against, last_write, .. } = before.unwrap_or_default();
        if let (Some(old), Some((token, raised))) = (&old, last_write)
            && token == pacing.token
        {
            return Ok((old.clone(), raised));
        }
        let grown = !seen.finding_ids.is_subset(&finding_ids);
        let raised = match old.as_ref().map(|old| old.acknowledged_at_ms.is_some()) {
            None => RaiseOutcome::Opened,
            Some(acknowledged) if grown && (acknowledged || pacing.grow) => RaiseOutcome::Grew,
            Some(_) if grown => RaiseOutcome::Withheld,
            Some(false) if pacing.repeat => RaiseOutcome::Repeated,
            Some(_) => RaiseOutcome::Known,
        };
        if matches!(raised, RaiseOutcome::Opened | RaiseOutcome::Grew) {
            if finding_ids.len() > MAX_FINDING_IDS {
                finding_ids.clear();
            }
            finding_ids.extend(&seen.finding_ids);
        }
        against.extend(seen.against.clone());
        let (title, detail) = (seen.title.clone(), seen.detail.clone());
        let content = Content {
            title,
            detail,
            finding_ids,
            against,
            last_write: Some((pacing.token, raised)),
        };

        let heed = if raised == RaiseOutcome::Grew { ", acknowledged_at = 0" } else { "" };
        let update = format!(
            "UPDATE alerts SET severity = $4, content = $5, count = count + $6, seen_at = $7 {heed}
             WHERE {OPEN} RETURNING *"
        );
        let insert = "INSERT INTO alerts (node, kind, subject, severity, content, count, seen_at,
               opened_at, lasting) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) RETURNING *";
        let mut write = keyed(if old.is_some() { &update } else { insert }, &seen.key);
        write = write.bind(&seen.severity).bind(json!(content).to_string());
        write = write.bind(seen.count).bind(seen.seen_at_ms);
        if old.is_none() {
            write = write.bind(seen.opened_at_ms).bind(i64::from(seen.lasting));
        }
        let alert = read(&tx.rows(write).await?[0])?;
        if !matches!(raised, RaiseOutcome::Known | RaiseOutcome::Withheld) {
            self.announce(&mut tx, json!(raised), &alert, sinks).await?;
        }
        tx.commit().await?;
        Ok((alert, raised))
    }

    /// Resolves the open alert with this key, if one of `matches` is with what it was raised against.
    pub async fn resolve(
        &self,
        key: &AlertKey,
        matches: &[ComparedWith],
        sinks: &[&str],
    ) -> Result<Option<Alert>> {
        let mut tx = self.begin().await?;
        let open = self.open_alert(&mut tx, key).await?;
        if !open.is_some_and(|(open, _)| open.occurrence.is_ended_by(matches)) {
            return Ok(None);
        }
        let update = format!("UPDATE alerts SET resolved_at = $4 WHERE {OPEN} RETURNING *");
        let alert = read(&tx.rows(keyed(&update, key).bind(now_ms())).await?[0])?;
        self.announce(&mut tx, json!("resolved"), &alert, sinks).await?;
        tx.commit().await?;
        Ok(Some(alert))
    }

    /// The newest `limit` alerts, newest first.
    pub async fn alerts(&self, resolved_too: bool, limit: u32) -> Result<Vec<Alert>> {
        self.alerts_by("id DESC", resolved_too, limit).await
    }

    /// The `limit` alerts that most need a person: the unanswered first, and among them the worst.
    pub async fn urgent_alerts(&self, resolved_too: bool, limit: u32) -> Result<Vec<Alert>> {
        let order = "resolved_at <> 0, acknowledged_at <> 0, CASE severity WHEN 'critical' THEN 0
               WHEN 'high' THEN 1 WHEN 'medium' THEN 2 WHEN 'low' THEN 3 ELSE 4 END, id DESC";
        self.alerts_by(order, resolved_too, limit).await
    }

    async fn alerts_by(&self, order: &str, resolved_too: bool, limit: u32) -> Result<Vec<Alert>> {
        let which = if resolved_too { "" } else { "WHERE resolved_at = 0" };
        let select = sql(format!("SELECT * FROM alerts {which} ORDER BY {order} LIMIT $1"));
        self.read(select.bind(i64::from(limit))).await?.iter().map(read).collect()
    }

    /// The open alerts of these nodes that resolve when their cause ends.
    pub async fn lasting_alerts(&self, nodes: &BTreeSet<String>) -> Result<Vec<AlertKey>> {
        let mut keys = Vec::new();
        for some in Vec::from_iter(nodes).chunks(NODES_IN_A_QUERY) {
            let places = Vec::from_iter((1..=some.len()).map(|n| format!("${n}"))).join(", ");
            let select = sql(format!(
                "SELECT node, kind, subject FROM alerts
                 WHERE resolved_at = 0 AND lasting <> 0 AND node IN ({places})"
            ));
            for row in self.read(some.iter().copied().fold(select, Statement::bind)).await? {
                keys.push(key(&row)?);
            }
        }
        Ok(keys)
    }

    /// Each node and severity that has open alerts, and how many. It gives at most `nodes` nodes,
    /// beginning with `from`, and the node from which to go on if there are more.
    pub async fn open_alert_counts(
        &self,
        from: &str,
        nodes: usize,
    ) -> Result<(Vec<(String, String, i64)>, Option<String>)> {
        let select = "SELECT node, severity, COUNT(*) AS n FROM alerts
             WHERE resolved_at = 0 AND node IN (SELECT DISTINCT node FROM alerts
                 WHERE resolved_at = 0 AND node >= $1 ORDER BY node LIMIT $2)
             GROUP BY node, severity ORDER BY node";
        let mut counts: Vec<(String, String, i64)> = Vec::new();
        for row in self.read(sql(select).bind(from).bind(nodes as i64 + 1)).await? {
            counts.push((row.get("node")?, row.get("severity")?, row.get("n")?));
        }
        let next = counts.chunk_by(|a, b| a.0 == b.0).nth(nodes).map(|rows| rows[0].0.clone());
        counts.retain(|(node, ..)| Some(node) != next.as_ref());
        Ok((counts, next))
    }

    /// What keeps others off the rows that a transaction selects. SQLite has one writer anyway.
    pub(crate) fn row_lock(&self) -> &'static str {
        if self.is_shared() { "FOR UPDATE" } else { "" }
    }

    /// Nobody else can change it until the transaction ends.
    async fn open_alert(
        &self,
        tx: &mut Transaction,
        key: &AlertKey,
    ) -> Result<Option<(Alert, Content)>> {
        let lock = self.row_lock();
        let rows =
            tx.rows(keyed(&format!("SELECT * FROM alerts WHERE {OPEN} {lock}"), key)).await?;
        rows.first().map(|row| Ok((read(row)?, content(row)?))).transpose()
    }
}

fn keyed(text: &str, key: &AlertKey) -> Statement {
    sql(text).bind(&key.node).bind(&key.kind).bind(&key.subject)
}

/// A trigger may clear without consulting each Check that made it detect, but not without any.
fn answers(matched: &ComparedWith, raised: &ComparedWith) -> bool {
    let same = raised.iter().filter_map(|(check, names)| {
        matched.get(check).map(|with| with.contains(DISABLED) || names.is_subset(with))
    });
    raised.is_empty() || same.min() == Some(true)
}

fn key(row: &Row) -> Result<AlertKey> {
    Ok(AlertKey { node: row.get("node")?, kind: row.get("kind")?, subject: row.get("subject")? })
}

fn content(row: &Row) -> Result<Content> {
    serde_json::from_str(&row.get::<String>("content")?).explain_as(
        ErrorKind::Damaged,
        "an alert in the Oracle is damaged",
        "Restore the Oracle from a backup.",
    )
}

pub(crate) fn read(row: &Row) -> Result<Alert> {
    let time = |name| row.get::<i64>(name).map(|at| (at != 0).then_some(at));
    let Content { title, detail, finding_ids, against, .. } = content(row)?;
    let acknowledged_at_ms = time("acknowledged_at")?;
    Ok(Alert {
        id: row.get("id")?,
        occurrence: Occurrence {
            key: key(row)?,
            severity: row.get("severity")?,
            title,
            detail,
            finding_ids,
            against,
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
