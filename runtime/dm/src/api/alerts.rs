//! Lists alerts, each with what an operator needs in order to act on it.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use rimm_oracle::Alert;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::refusal::Refusal;
use crate::advice::{Step, next_steps};
use crate::daemon::Shared;
use crate::filter::Filter;
use crate::system::lock;

pub const DEFAULT_LIMIT: u32 = 1000;
pub const LARGEST_LIMIT: u32 = 100_000;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Selection {
    all: bool,
    urgent_first: bool,
    filter: Filter,
    limit: Option<u32>,
}

#[derive(Serialize)]
struct Listed {
    #[serde(flatten)]
    alert: Alert,
    next_steps: Vec<Step>,
    /// Its cause has ended, and it resolves if that lasts. Only its node's daemon knows this.
    clearing: bool,
}

pub async fn list(
    State(shared): State<Arc<Shared>>,
    Query(Selection { all, urgent_first, filter, limit }): Query<Selection>,
) -> Result<Json<Value>, Refusal> {
    let limit = limit.unwrap_or(DEFAULT_LIMIT).min(LARGEST_LIMIT);
    let to_read = if filter.is_empty() { limit } else { LARGEST_LIMIT };
    let alerts = match urgent_first {
        true => shared.oracle.urgent_alerts(all, to_read).await?,
        false => shared.oracle.alerts(all, to_read).await?,
    };
    let config = &shared.loaded().config;
    let wanted = alerts.into_iter().filter(|alert| filter.matches_alert(&alert.occurrence, config));
    let listed = wanted.take(limit as usize).map(|alert| Listed {
        next_steps: next_steps(&alert, &config.path),
        clearing: alert.resolved_at_ms.is_none()
            && lock(&shared.alert_queue).is_clearing(&alert.occurrence),
        alert,
    });
    Ok(Json(json!({ "alerts": listed.collect::<Vec<_>>() })))
}
