//! Keeps what a refresh would destroy: the alert, and a last scan whose Bins and Results are signed.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use rimm_bem::{CheckReport, CheckStatus, Session};
use rimm_bundle::Judge;
use rimm_error::{Error, Explain, Result};
use rimm_oracle::{Alert, now_ms};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::Node;
use super::connection::NodeConnection;
use super::recognise::recognise;
use super::results::Results;
use crate::config::ConfiguredBundle;
use crate::daemon::Shared;
use crate::system::lock;
use crate::text::time;
use crate::{ScanReport, scan_document};

/// Added to the priority of a Check that has findings, so that it is done if time runs out.
const FIRST: i64 = 1 << 20;
const TOO_LATE: &str = "it was not measured within `evidence_within`";

pub struct Keeper<'a> {
    pub shared: &'a Shared,
    pub node: &'a Node,
    /// None for a refresh that comes at random.
    pub alert: Option<&'a Alert>,
    /// A node must not be able to put off its refresh by answering slowly.
    pub deadline: Instant,
}

impl Keeper<'_> {
    /// Fails only if a file cannot be written. A node that cannot be measured leaves less to keep.
    pub async fn keep(&self, connection: Result<NodeConnection>) -> Result<()> {
        let began_ms = now_ms();
        let cause = self.alert.map_or("random".into(), |alert| format!("alert-{}", alert.id));
        let stem = format!("{}-{cause}", time(began_ms).replace(':', ""));
        if let Some(alert) = self.alert {
            self.store(format!("{stem}.json"), format!("{:#}\n", json!(alert))).await?;
        }
        match self.scan(connection, began_ms).await {
            Ok((report, text)) => {
                let mut checks = report["checks"].as_array().into_iter().flatten();
                let is_news = checks.any(|check| check["status"] == "changed")
                    || report["alerts"].get(0).is_some();
                // Routine refreshes would fill the disk with scans that show nothing.
                let stem = if is_news || self.alert.is_some() { &stem } else { "last-random" };
                self.store(format!("{stem}.evidence"), text).await?;
            }
            Err(error) => self.shared.audit("no last scan", &self.node.name, &error.cause),
        }
        // A command of the operator's may be saving the node's memory.
        let _ = timeout_at(self.deadline, self.node.requests.commands.write()).await;
        Ok(())
    }

    async fn store(&self, name: String, text: String) -> Result<()> {
        let state = self.shared.loaded().config.state_folder();
        let folder = PathBuf::from_iter([state, "evidence".into(), (&self.node.name).into()]);
        let path = folder.join(name);
        let shown = path.display().to_string();
        let written = tokio::task::spawn_blocking(move || {
            rimm_files::create_private_folder(&folder)?;
            rimm_files::write(&path, text.as_bytes(), rimm_files::PRIVATE)
        });
        let written = written.await.unwrap_or_else(|panic| Err(panic.into()));
        written.explain(format!("its evidence cannot be kept in {shown}"), "")?;
        self.shared.audit("evidence kept", &self.node.name, &shown);
        Ok(())
    }

    /// The report, and the text of its evidence.
    async fn scan(
        &self,
        connection: Result<NodeConnection>,
        began_ms: i64,
    ) -> Result<(Value, String)> {
        let loaded = self.shared.loaded();
        let opened = timeout_at(self.deadline, Box::pin(self.open(connection?))).await;
        let (mut session, configured) = opened.unwrap_or(Err(Error::unreachable(TOO_LATE, "")))?;
        let checks = self.measure(&mut session, &configured).await;
        let scan = ScanReport {
            site: session.waivers().report(&session.bundle().plan),
            checks,
            triggers: Vec::new(),
        };
        let report = scan_document(&mut session, &scan, &self.node.name, began_ms);
        let evidence = session.take_evidence().unwrap_or_default();
        Ok((report.clone(), evidence.close(report, &loaded.keys)?))
    }

    async fn open(&self, connection: NodeConnection) -> Result<(Session, Arc<ConfiguredBundle>)> {
        let (loaded, name) = (self.shared.loaded(), &self.node.name);
        let gone = || Error::not_found(format!("the config has no node {name}"), "");
        let group = &loaded.nodes.get(name).ok_or_else(gone)?.group;
        let opening = connection.open_for_evidence(&loaded.keys).await?;
        let likely = lock(&self.node.status).kernel.clone();
        let kernel = recognise(opening, group, &likely).await?;
        kernel.map_err(|unknown| unknown.error(group))?.open(&self.shared.oracle, name).await
    }

    async fn measure(
        &self,
        session: &mut Session,
        configured: &Arc<ConfiguredBundle>,
    ) -> Vec<CheckReport> {
        let mut reports = BTreeMap::new();
        lock(&self.node.record).begin(configured, session.kernel_run(), Instant::now().into());
        for (index, check) in configured.bundle.plan.checks.iter().enumerate() {
            let state = lock(&self.node.record).checks[index].item.clone();
            let report = |status, why| CheckReport::bare(index, check, status, why);
            let report = if !configured.runs(index) {
                configured.skipped(index)
            } else if state.runs == 0
                && matches!(check.judge, Some(Judge::Baseline { .. } | Judge::Track(_)))
            {
                report(
                    CheckStatus::Skipped,
                    "a node under suspicion must not give a first baseline",
                )
            } else {
                let has_findings = state.status == CheckStatus::Changed.into();
                session.submit(index, check.priority + if has_findings { FIRST } else { 0 });
                report(CheckStatus::Error, TOO_LATE)
            };
            reports.insert(index, report);
        }
        let timing = self.shared.loaded().config.alerts;
        let (shared, node, configured) = (self.shared, self.node, configured.clone());
        let results = Results { shared, node, configured, timing };
        while session.has_work() && Instant::now() < self.deadline {
            let Ok(finished) = timeout_at(self.deadline, session.run_bin()).await else { break };
            for report in finished {
                // What only this scan has seen must not vanish with the refresh.
                if report.status == CheckStatus::Changed {
                    results.check(report.clone(), Instant::now().into());
                }
                reports.insert(report.index, report);
            }
        }
        reports.into_values().collect()
    }
}
