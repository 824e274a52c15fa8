//! Enrolment with no daemon running: find the node's Bundle, and take its first baselines.

use rimm_bem::{CheckReport, Event, EventKind, NodeReport};
use rimm_oracle::Oracle;
use rimm_wire::Result;
use serde::Serialize;

use super::port::{Port, Tenure, time_scale};
use crate::config::Site;

#[derive(Serialize)]
pub struct Enrolment {
    pub node: NodeReport,
    pub checks: Vec<CheckReport>,
    pub alerts: Vec<Event>,
}

/// Measures every enabled Check once. A baseline that exists is verified, never replaced.
pub async fn enrol(site: &Site, oracle: &Oracle, name: &str, actor: &str) -> Result<Enrolment> {
    site.config.node(name)?;
    let spec = &site.nodes[name];
    let port = Port::connect(&spec.address, &site.keys.root, Tenure::default()).await?;
    let (mut session, programme) = port.identify(site, oracle, name, "").await?;
    session.set_tuning(spec.profile.budget.tuning(false, time_scale(&session)));
    let wanted: Vec<_> = (0..programme.checks.len()).filter(|&n| programme.runs(n)).collect();
    let checks = session.measure(&wanted).await?;
    session.broken().cloned().map_or(Ok(()), Err)?;

    let (node, mut alerts) = (session.node(), session.take_events());
    alerts.retain(|event| event.kind != EventKind::Rebooted);
    let mut detail = format!("{}, boot {}, key {}", node.kernel, node.boot_id, node.identity);
    detail.extend(node.attested_by.iter().map(|name| format!(", in-band, attested by {name}")));
    oracle.audit(actor, "node enrolled", name, &detail).await?;
    // The operator vouches for this boot. Anything else is left for the daemon to raise.
    if alerts.is_empty() {
        session.acknowledge_events().await?;
    }
    Ok(Enrolment { node, checks, alerts })
}
