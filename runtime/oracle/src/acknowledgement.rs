//! A person's answer to an alert. To give the same answer twice changes and announces nothing.

use rimm_error::Result;
use serde_json::json;

use crate::alerts::read;
use crate::sql::sql;
use crate::{Alert, Oracle, now_ms};

impl Oracle {
    /// Stops an open alert's repeats. With `close`, or if it is an event, resolves it as well.
    ///
    /// An alert that has had this answer is returned as it is, though a new note is logged. There
    /// is nothing to return for one that does not exist, or that resolved with no answer.
    pub async fn acknowledge(
        &self,
        id: i64,
        actor: &str,
        note: &str,
        close: bool,
        sinks: &[&str],
    ) -> Result<Option<Alert>> {
        let mut tx = self.begin().await?;
        let select = sql(format!("SELECT * FROM alerts WHERE id = $1 {}", self.row_lock()));
        let found = tx.rows(select.bind(id)).await?.first().map(read).transpose()?;
        let Some(mut alert) = found else { return Ok(None) };
        let (open, answered) = (alert.resolved_at_ms.is_none(), alert.acknowledged_at_ms.is_some());
        let subject = format!("alert {id}");
        if open && (close || !answered) {
            let update = sql("UPDATE alerts SET acknowledged_at = $2, acknowledged_by = $3,
                   resolved_at = CASE WHEN lasting <= $4 THEN $2 ELSE resolved_at END
                 WHERE id = $1 RETURNING *");
            let update = update.bind(id).bind(now_ms()).bind(actor).bind(i64::from(close));
            alert = read(&tx.rows(update).await?[0])?;
            let event = if alert.resolved_at_ms.is_some() { "resolved" } else { "acknowledged" };
            self.announce(&mut tx, json!(event), &alert, sinks).await?;
            self.audit_in(&mut tx, [actor, &format!("alert {event}"), &subject, note]).await?;
        } else if !answered {
            return Ok(None);
        } else if !note.is_empty() && !self.is_last_detail(&mut tx, &subject, note).await? {
            self.audit_in(&mut tx, [actor, "alert noted", &subject, note]).await?;
        }
        tx.commit().await?;
        Ok(Some(alert))
    }
}
