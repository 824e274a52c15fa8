//! One session: Checks go from the schedule to the BEM, and Bins go out at random times.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rimm_bem::{CheckStatus, EventKind, Session};
use rimm_error::Result;
use rimm_scheduler::random_gap;
use rimm_wire::Platform;
use tokio::time::sleep_until;

use super::connection::time_scale;
use super::handle::{EXPECTED_BOOT, Node};
use super::record::CheckState;
use super::results::Results;
use crate::alert::Kind;
use crate::config::{Alerts, Budget, ConfiguredBundle};
use crate::daemon::Shared;
use crate::schedule::Schedule;
use crate::status::NodeState;
use crate::system::lock;

/// A Check's Tasks are counted only once it has started, so only so many start for each Bin.
const ADMITTED_AT_ONCE: usize = 64;

struct Watch<'a> {
    shared: &'a Shared,
    node: &'a Node,
    session: Session,
    schedule: &'a mut Schedule,
    results: Results<'a>,
    budget: Budget,
    timing: Alerts,
    key_serial: u64,
    scale: f64,
    threat: bool,
    /// Every Check has been measured on this kernel.
    swept: bool,
}

/// Ends with `Ok` when a reload calls for a new session.
pub async fn watch(
    shared: &Shared,
    node: &Node,
    session: Session,
    configured: Arc<ConfiguredBundle>,
    schedule: &mut Option<Schedule>,
) -> Result<()> {
    let (mut reloads, mut escalations) =
        (shared.loaded.subscribe(), shared.escalations.subscribe());
    let (timing, key_serial) = (shared.loaded().config.alerts, shared.loaded().keys.serial());
    lock(&node.record).begin(&configured, session.kernel_run(), Instant::now());
    let mut fresh = Schedule::new(configured.clone(), timing.recheck.0, Instant::now());
    schedule.iter().for_each(|old| fresh.inherit(old));
    let mut watch = Watch {
        schedule: schedule.insert(fresh),
        results: Results { shared, node, configured, timing },
        scale: time_scale(&session),
        budget: Budget::default(),
        threat: false,
        swept: false,
        shared,
        node,
        session,
        timing,
        key_serial,
    };
    if !watch.follow_config() {
        return Ok(());
    }
    watch.introduce();
    let (mut bin_at, mut probe_at, mut review_at) =
        (Instant::now(), Instant::now(), Instant::now());
    loop {
        let now = Instant::now();
        watch.schedule.advance(now);
        if now >= review_at {
            watch.review(now).await;
            review_at = now + watch.pulse();
        }
        let busy = |watch: &Watch| watch.session.has_work() || watch.schedule.held() > 0;
        if now >= bin_at && (busy(&watch) || now >= probe_at) {
            watch.bin().await;
            bin_at = now + random_gap(watch.budget.bin_gap(watch.threat), &mut rand::rng());
            // An idle node gets an empty Bin in time to show that it is not silent.
            probe_at = now + random_gap(watch.pulse(), &mut rand::rng());
        }
        watch.results.triggers(watch.schedule.take_conclusions());
        if let Some(error) = watch.session.broken() {
            return Err(error.clone());
        }
        let idle_until = watch.schedule.next_due().map_or(probe_at, |due| due.min(probe_at));
        let wake = if busy(&watch) { bin_at } else { idle_until.max(bin_at) };
        tokio::select! {
            () = sleep_until(wake.into()) => {}
            _ = escalations.changed() => watch.follow_escalations(),
            _ = reloads.changed() => if !watch.follow_config() {
                return Ok(());
            }
        }
    }
}

impl Watch<'_> {
    fn pulse(&self) -> Duration {
        self.timing.silence_after.0 / 4
    }

    /// Takes on the current config. False if that needs a new session.
    fn follow_config(&mut self) -> bool {
        let loaded = self.shared.loaded();
        let Some(spec) = loaded.nodes.get(&self.node.name) else { return false };
        let digest = self.session.bundle().digest;
        let same = spec.group.bundles.iter().find(|one| one.outline.bundle.digest == digest);
        let Some(same) = same.filter(|_| loaded.keys.serial() == self.key_serial) else {
            return false;
        };
        let configured = same.over(self.session.bundle().clone());
        self.session.set_waivers(configured.waivers.clone());
        (self.budget, self.timing) = (spec.group.budget, loaded.config.alerts);
        self.schedule.revise(configured.clone(), self.timing.recheck.0, Instant::now());
        lock(&self.node.record).revise(&configured, Instant::now());
        (self.results.configured, self.results.timing) = (configured, self.timing);
        self.follow_escalations();
        true
    }

    fn follow_escalations(&mut self) {
        let escalations = self.shared.escalations.borrow();
        let covered = |subject: &str| escalations.covers(&self.node.name, subject);
        self.threat = self.schedule.escalate(covered, Instant::now());
        drop(escalations);
        self.session.set_tuning(self.budget.tuning(self.threat, self.scale));
        let mut status = lock(&self.node.status);
        (status.escalated, status.smis.budget_ns) = (self.threat, self.session.tuning().max_bin_ns);
    }

    /// Shows who answered, and logs each new boot and kernel.
    fn introduce(&mut self) {
        let report = self.session.node();
        let measured_by = match (report.platform, report.emulated) {
            _ if report.transport == rimm_hcm::Transport::Hypervisor => "hypervisor",
            (Platform::Hosted, _) => "hosted",
            (_, true) => "emulated",
            _ => "smm",
        };
        let (records, name) = (self.shared.oracle.node(&self.node.name), &self.node.name);
        let detail = format!("{}, boot {}", report.kernel, report.boot_id);
        if records.state("enrolled").ok().flatten().as_ref() != Some(&detail) {
            self.shared.audit("node enrolled", name, &format!("{detail}, key {}", report.identity));
            records.set_state("enrolled", &detail);
        }
        self.node.set_state(NodeState::Watching, "");
        let mut status = lock(&self.node.status);
        (status.kernel, status.boot_id) = (report.kernel, report.boot_id);
        status.measured_by = measured_by.into();
    }

    async fn bin(&mut self) {
        let room = self.budget.max_queue().saturating_sub(self.session.waiting_tasks());
        for (index, priority) in self.schedule.admit(room.min(ADMITTED_AT_ONCE)) {
            self.session.submit(index, priority);
        }
        let bins = self.session.totals().bins;
        let mut reports = self.session.run_bin().await;
        if self.session.broken().is_some() {
            // The failure is the link's, and not each Check's.
            reports.retain(|report| report.status != CheckStatus::Error);
        }
        let now = Instant::now();
        for report in reports {
            self.schedule.finished(&report, now);
            self.results.check(report, now);
        }
        if !self.swept && !lock(&self.node.record).checks.iter().any(CheckState::is_pending) {
            self.swept = true;
            self.shared.clear(Kind::NoBundle, &self.node.name, "");
        }
        let answered = self.session.totals().bins > bins;
        if answered {
            self.node.heard();
        }
        let misses = std::mem::take(&mut self.schedule.misses);
        misses.iter().for_each(|entry| lock(&self.node.record).item(*entry).missed_schedules += 1);
        {
            let mut status = lock(&self.node.status);
            if answered {
                status.smis.add(self.session.last_bin());
            }
            status.waiting_tasks = self.session.waiting_tasks();
            status.held_checks = self.schedule.held();
            status.missed_schedules += misses.len() as u64;
        }
        self.events();
    }

    fn events(&mut self) {
        let name = &self.node.name;
        for event in self.session.take_events() {
            if event.kind == EventKind::Rebooted {
                let expected = self.shared.oracle.node(name).state(EXPECTED_BOOT);
                if expected.ok().flatten() == Some(self.session.node().boot_id) {
                    self.shared.remember(name, "", "refreshed", "");
                    continue;
                }
            }
            let stalled = || lock(&self.shared.load).has_stalled(Instant::now());
            if event.kind == EventKind::LateResult && stalled() {
                continue;
            }
            if let Some(kind) = Kind::of_event(event.kind) {
                self.shared.raise(kind.seen(name, "", event.message));
            }
        }
    }

    /// What needs looking at only now and then.
    async fn review(&mut self, now: Instant) {
        let name = &self.node.name;
        // Until this, a session after a crash reports the same events again.
        if lock(&self.shared.alert_queue).has_written_events(name) {
            self.session.note_events_delivered();
        }
        self.session.refresh_status().await;
        self.session.confirm_kernel();
        self.events();
        match self.schedule.overdue(self.timing.error_after.0, now).as_slice() {
            [] => self.shared.clear(Kind::Overdue, name, ""),
            _ if lock(&self.shared.load).overloaded => {}
            late @ [first, ..] => {
                let title =
                    format!("schedules are being missed: {} in all, such as {first}'s", late.len());
                let mut seen = Kind::Overdue.seen(name, "", title);
                seen.detail = serde_json::json!({ "subjects": late[..late.len().min(100)] });
                self.shared.raise(seen);
            }
        }
    }
}
