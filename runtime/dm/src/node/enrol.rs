//! Enrolment with no daemon running: find the node's Bundle, and take its first baselines.

use rimm_bem::{CheckReport, Event, NodeReport};
use rimm_error::Result;
use rimm_oracle::Oracle;
use serde::Serialize;

use super::connection::{LeaseDeadline, NodeConnection, time_scale};
use super::recognise::recognise;
use crate::config::LoadedConfig;

#[derive(Serialize)]
pub struct Enrolment {
    pub node: NodeReport,
    pub checks: Vec<CheckReport>,
    pub alerts: Vec<Event>,
}

/// Measures every enabled Check once. A baseline that exists is verified, never replaced.
pub async fn enrol(
    loaded: &LoadedConfig,
    oracle: &Oracle,
    name: &str,
    actor: &str,
) -> Result<Enrolment> {
    loaded.config.node(name)?;
    let spec = &loaded.nodes[name];
    let connection =
        NodeConnection::connect(&spec.address, &loaded.keys.root, LeaseDeadline::default()).await?;
    let kernel = recognise(connection.open(&loaded.keys).await?, &spec.group, "").await?;
    let kernel = kernel.map_err(|unknown| unknown.error(&spec.group))?;
    let (mut session, configured) = kernel.open(oracle, name).await?;
    session.set_tuning(spec.group.budget.tuning(false, time_scale(&session)));
    let wanted: Vec<_> = (0..configured.checks.len()).filter(|&n| configured.runs(n)).collect();
    let checks = session.measure(&wanted).await?;
    session.broken().cloned().map_or(Ok(()), Err)?;

    let (node, mut alerts) = (session.node(), session.take_events());
    alerts.retain(|event| !event.kind.is_notice());
    let mut detail = format!("{}, boot {}, key {}", node.kernel, node.boot_id, node.identity);
    detail.extend(node.attested_by.iter().map(|name| format!(", in-band, attested by {name}")));
    oracle.audit(actor, "node enrolled", name, &detail).await?;
    // The operator vouches for this boot. Anything else is left for the daemon to raise.
    if alerts.is_empty() {
        session.acknowledge_events().await?;
    }
    Ok(Enrolment { node, checks, alerts })
}
