//! Prometheus metrics, made from the daemon's status at each scrape. No label holds a pack's text.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge, Histogram};
use prometheus_client::registry::Registry;

use crate::daemon::{Shared, View};
use crate::status::{NodeState, NodeStatus, SMI_BUCKETS, Smis, Status};
use crate::text::word;

pub(super) async fn serve(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    let (mut registry, mut body) = (Registry::with_prefix("rimm"), String::new());
    registry.register_collector(Box::new(Scrape(shared.status(&View::default()))));
    text::encode(&mut body, &registry).expect("writing to a string cannot fail");
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], body)
}

type Reading = fn(&NodeStatus) -> f64;

const OF_EACH_NODE: &[(&str, MetricType, &str, Reading)] = &[
    ("node_up", Gauge, "1 while the node answers", |n| f64::from(n.state == NodeState::Watching)),
    ("node_heard_timestamp_seconds", Gauge, "Its last Result", |n| {
        n.heard_at_ms.unwrap_or(0) as f64 / 1e3
    }),
    ("node_open_alerts", Gauge, "Its open alerts", |n| n.open_alerts as f64),
    ("node_escalated", Gauge, "1 while it has the threat budget", |n| f64::from(n.escalated)),
    ("node_waiting_tasks", Gauge, "Tasks in its queue", |n| n.waiting_tasks as f64),
    ("node_held_checks", Gauge, "Checks held back from its queue", |n| n.held_checks as f64),
    ("node_missed_schedules", Counter, "Runs that outlasted their period", |n| {
        n.missed_schedules as f64
    }),
    ("node_bins", Counter, "Bins answered", |n| n.smis.count as f64),
    ("node_bins_over_budget", Counter, "Bins that overran", |n| n.smis.over_budget as f64),
    ("node_measured_bytes", Counter, "Memory read", |n| n.smis.bytes as f64),
    ("node_inspector_seconds", Counter, "Time in the Inspector", |n| n.smis.total_ns as f64 / 1e9),
    ("node_budget_seconds", Gauge, "The deadline of one Bin", |n| n.smis.budget_ns as f64 / 1e9),
    ("node_other_smis", Counter, "The firmware's own SMIs", |n| n.smis.others as f64),
];

#[derive(Debug)]
struct Scrape(Status);

type Labels = Vec<(&'static str, String)>;

fn family(
    encoder: &mut DescriptorEncoder,
    (name, kind, help): (&str, MetricType, &str),
    series: impl IntoIterator<Item = (Labels, f64)>,
) -> fmt::Result {
    let mut family = encoder.encode_descriptor(name, help, None, kind)?;
    for (labels, value) in series {
        let mut one = family.encode_family(&labels)?;
        match kind {
            Counter => one.encode_counter::<NoLabelSet, _, u64>(&value, None)?,
            _ => one.encode_gauge(&value)?,
        }
    }
    Ok(())
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let (status, encoder) = (&self.0, &mut encoder);
        for (name, help, value) in [
            ("open_alerts", "Open alerts in the fleet", status.open_alerts as f64),
            (
                "unrecorded_alerts",
                "Alerts that wait for the Oracle",
                status.unrecorded_alerts as f64,
            ),
            ("problems", "Parts of the daemon that are failing", status.problems.len() as f64),
            ("escalations", "Escalations in force", status.escalations.len() as f64),
        ] {
            encoder.encode_descriptor(name, help, None, Gauge)?.encode_gauge(&value)?;
        }
        let states =
            status.states.iter().map(|(state, n)| (vec![("state", word(state))], *n as f64));
        family(encoder, ("nodes", Gauge, "Nodes by state"), states)?;
        let outbox =
            status.outbox.iter().map(|(sink, n)| (vec![("output", sink.clone())], *n as f64));
        family(encoder, ("outbox_messages", Gauge, "Messages that wait for delivery"), outbox)?;

        let own = || status.nodes.iter().filter(|node| node.owner == status.daemon);
        let labels =
            |node: &NodeStatus| vec![("node", node.name.clone()), ("group", node.group.clone())];
        for &(name, kind, help, read) in OF_EACH_NODE {
            family(encoder, (name, kind, help), own().map(|node| (labels(node), read(node))))?;
        }
        let checks = own().flat_map(|node| {
            let with = move |status| [labels(node), vec![("status", word(status))]].concat();
            node.tally.iter().map(move |(status, n)| (with(status), *n as f64))
        });
        family(encoder, ("node_checks", Gauge, "Its Checks by status"), checks)?;

        let mut sums: BTreeMap<&str, Smis> = BTreeMap::new();
        for node in own().filter(|node| node.smis.count > 0) {
            let sum = sums.entry(&node.measured_by).or_default();
            sum.count += node.smis.count;
            sum.share_sum += node.smis.share_sum;
            sum.buckets.iter_mut().zip(node.smis.buckets).for_each(|(total, n)| *total += n);
        }
        let help = "Each Bin's time as a share of its budget";
        let mut shares = encoder.encode_descriptor("bin_budget_share", help, None, Histogram)?;
        for (measured_by, sum) in sums {
            let buckets: Vec<_> =
                SMI_BUCKETS.into_iter().chain([f64::MAX]).zip(sum.buckets).collect();
            let labels = [("measured_by", measured_by)];
            let mut one = shares.encode_family(&labels)?;
            one.encode_histogram::<NoLabelSet>(sum.share_sum, sum.count, &buckets, None)?;
        }
        Ok(())
    }
}
