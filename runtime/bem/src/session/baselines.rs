//! Which baseline judges a Check, and what is written back.
//!
//! A first sight is allowed only if nothing says that it would replace a baseline that was lost, or
//! a verdict of `changed` that still stands.

use std::collections::BTreeSet;
use std::sync::Arc;

use rimm_bundle::{BaselineScope, Check, Judge, TrackJudge};
use rimm_oracle::{BOOT_ENTRY, Baseline, BaselineKey, Change, Records, Values};

use crate::CheckReport;
use rimm_measure::{BaselineUpdate, StoredValues};
use rimm_measure::{Bounds, Outcome};
use rimm_measure::{CheckStatus, Finding, LeftOut};

const ACCEPT: &str = "If the node is sound, run `rimm baseline accept`";

/// One boot of one node, as the Oracle knows it.
pub struct Baselines {
    pub records: Records,
    pub node: String,
    pub kernel: String,
    pub boot: String,
}

/// What one measurement starts from.
#[derive(Default)]
pub struct LoadedBaseline {
    pub stored: Arc<StoredValues>,
    /// Where its baseline is or will be, for a Check that is judged by one.
    pub key: Option<BaselineKey>,
    /// Why it may take no baseline by itself: [`Baseline::LOST`] or [`Baseline::EDITED`].
    blocked_by: Option<&'static str>,
    bounds_lost: bool,
    /// Why the Oracle could not say any of this.
    unknown: Option<String>,
    /// Its baseline has just been moved to `key`.
    moved: bool,
}

impl Baselines {
    pub fn load(&self, check: &Check) -> LoadedBaseline {
        let key = scope(check).map(|scope| self.key(check, scope));
        let mut all = match self.records.baselines(&check.pack, &check.name) {
            Ok(all) => all,
            Err(error) => {
                let unknown = (key.is_some() || check.has_bounds()).then_some(error.cause);
                return LoadedBaseline { key, unknown, ..LoadedBaseline::default() };
            }
        };
        let mut loaded = LoadedBaseline { key: key.clone(), ..LoadedBaseline::default() };
        let bounds_key = check.has_bounds().then(|| self.bounds_key(check));
        let mut stored = StoredValues::default();
        if let Some(bounds) = all.iter().find(|one| Some(&one.key) == bounds_key.as_ref()) {
            stored.bounds = bounds.trusted().cloned();
            loaded.bounds_lost = stored.bounds.is_none();
        }
        all.retain(|one| !one.key.is_bounds());
        let Some(key) = key else {
            let waiting = all.last().is_some_and(|last| last.observed.is_some());
            loaded.blocked_by = waiting.then_some(Baseline::EDITED);
            return LoadedBaseline { stored: Arc::new(stored), ..loaded };
        };
        all.retain(|one| !one.is_held_back());
        let mut own = all.iter().position(|one| one.key == key).map(|index| all.remove(index));
        if own.is_none() && scope(check) == Some(BaselineScope::Auto) {
            own = self.move_from_a_boot(&key, &all);
            loaded.moved = own.is_some();
        }
        match own {
            Some(own) if own.trusted().is_some() => stored.values = Some(own.values),
            Some(_) => loaded.blocked_by = Some(Baseline::LOST),
            None => loaded.blocked_by = self.blocked_by(&key, all.last()),
        }
        LoadedBaseline { stored: Arc::new(stored), ..loaded }
    }

    /// What forbids a first sight for `key`. A reboot alone forbids none.
    fn blocked_by(&self, key: &BaselineKey, last: Option<&Baseline>) -> Option<&'static str> {
        let of_another = last.filter(|last| check_version(&last.key) != check_version(key));
        let mismatch = self.records.state(&key.mismatch()).ok().flatten();
        if of_another.is_some_and(|last| last.origin == Baseline::LOST) {
            Some(Baseline::LOST)
        } else if of_another.is_some_and(|last| last.observed.is_some())
            || mismatch.is_some_and(|of| of != check_version(key))
        {
            Some(Baseline::EDITED)
        } else {
            None
        }
    }

    /// Oracles of schema 2 keep an `auto` baseline under its boot. This boot's, or else the last,
    /// becomes the node's.
    fn move_from_a_boot(&self, key: &BaselineKey, all: &[Baseline]) -> Option<Baseline> {
        let same = all.iter().filter(|one| check_version(&one.key) == check_version(key));
        let old = same.max_by_key(|one| one.key.boot == self.boot)?;
        let dated = |values: &Values| {
            let boot = (BOOT_ENTRY.into(), old.key.boot.clone().into());
            values.clone().into_iter().chain([boot]).collect::<Values>()
        };
        let Some(values) = old.trusted().map(dated) else { return Some(old.clone()) };
        self.records.revise(Change {
            key: key.clone(),
            was: None,
            values: Some(values.clone()),
            observed: old.observed.as_ref().map(|(values, _)| dated(values)),
            event: Some("carried over"),
        });
        self.records.revise(Change::observing(old, None));
        Some(Baseline { values, ..old.clone() })
    }

    /// Queues what a measurement asks of the Oracle, and corrects its report for what the judge
    /// could not know. Returns whether a baseline or a record of bounds has to be stored.
    pub fn conclude(
        &self,
        check: &Check,
        loaded: &LoadedBaseline,
        outcome: Outcome,
        report: &mut CheckReport,
    ) -> bool {
        let of_this_boot = outcome.update.of_this_boot || scope(check) == Some(BaselineScope::Boot);
        let mut revised = loaded.moved;
        // On a host of virtual machines, no measurement may ever reach every CPU.
        let cleared = self.follow_suspects(check, report);
        let standing = |report: &CheckReport| match cleared && report.is_partial() {
            true => CheckStatus::Unchanged,
            false => report.status,
        };
        if let Some(cause) = &loaded.unknown {
            unverified(report, format!("its baseline is unknown: {cause}"));
        } else {
            let Outcome { mut update, bounds, .. } = outcome;
            if matches!(bounds, Some(Bounds::Broken(_))) {
                // A baseline of less would make the rest look new.
                (update.first_seen, update.grown) = (None, None);
            }
            revised |= self.save_values(loaded, update);
            revised |= self.save_bounds(check, loaded, bounds);
            if loaded.blocked_by.is_none() {
                revised |= self.save_verdict(check, loaded, standing(report));
            }
            overrule(loaded, report);
        }
        report.against = self.against(check, standing(report), of_this_boot);
        revised
    }

    /// Remembers each CPU with a finding until it is seen without. Returns whether none is left.
    fn follow_suspects(&self, check: &Check, report: &CheckReport) -> bool {
        let is_verdict = !matches!(report.status, CheckStatus::Error | CheckStatus::Skipped);
        if !check.per_cpu || !(is_verdict || report.is_partial()) {
            return false;
        }
        let name = format!("suspect CPUs of {}.{}", check.pack, check.name);
        let Ok(before) = self.records.state(&name) else { return false };
        let before: BTreeSet<u16> =
            before.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        let unseen = LeftOut::in_guests(&report.cpus_left_out).filter(|cpu| before.contains(cpu));
        let found = report.findings.iter().filter_map(|finding| finding.cpu);
        let suspects: BTreeSet<_> = unseen.chain(found).collect();
        match suspects.is_empty() {
            true => self.records.clear_state(&name),
            false => self.records.set_state(&name, &serde_json::json!(suspects).to_string()),
        }
        suspects.is_empty()
    }

    fn save_values(&self, loaded: &LoadedBaseline, update: BaselineUpdate) -> bool {
        let BaselineUpdate { first_seen, grown, observed, refused, .. } = update;
        let has_news = first_seen.is_some() || grown.is_some() || observed.is_some();
        let Some(key) = loaded.key.as_ref().filter(|_| has_news).cloned() else { return false };
        let was = loaded.stored.values.clone();
        self.records.revise(if loaded.blocked_by.is_some() {
            let observed = first_seen.or(observed.filter(|_| refused));
            Change { key, was, values: None, observed, event: loaded.blocked_by }
        } else if refused && was.is_none() {
            Change { key, was, values: None, observed, event: Some(Baseline::REFUSED) }
        } else {
            let event = if was.is_some() { "renewed" } else { Change::FIRST_SEEN };
            let event = first_seen.is_some().then_some(event);
            Change { key, values: first_seen.or(grown).or(was.clone()), was, observed, event }
        })
    }

    fn save_bounds(&self, check: &Check, loaded: &LoadedBaseline, bounds: Option<Bounds>) -> bool {
        let Some(bounds) = bounds else { return false };
        let (key, was) = (self.bounds_key(check), loaded.stored.bounds.clone());
        let (values, observed, event) = match bounds {
            Bounds::Held(seen) | Bounds::Broken(seen) if loaded.bounds_lost => {
                (None, Some(seen), Some(Baseline::LOST))
            }
            Bounds::Held(seen) => (Some(seen), None, was.is_none().then_some(Change::FIRST_SEEN)),
            Bounds::Broken(seen) => (was.clone(), Some(seen), None),
        };
        self.records.revise(Change { key, was, values, observed, event })
    }

    /// Remembers a verdict of `changed`, whatever the judge, until a whole measurement passes.
    fn save_verdict(&self, check: &Check, loaded: &LoadedBaseline, status: CheckStatus) -> bool {
        let own = self.key(check, BaselineScope::Node);
        let whole = check.sample.is_none_or(|percent| percent == 100.0);
        if status == CheckStatus::Changed {
            self.records.set_state(&own.mismatch(), &check_version(&own));
        }
        if status != CheckStatus::Baselined && !(status == CheckStatus::Unchanged && whole) {
            return false;
        }
        let differed = self.records.state(&own.mismatch()).is_ok_and(|of| of.is_some());
        self.records.clear_state(&own.mismatch());
        // A change that has been undone must not be there to accept, unless it is another node's.
        let mut all = self.records.contradicted(&check.pack, &check.name);
        all.retain(|one| {
            let of_this = Some(&one.key) == loaded.key.as_ref()
                || one.key == self.bounds_key(check) && !loaded.bounds_lost
                || one.is_held_back();
            of_this && (differed || !one.key.node.is_empty())
        });
        all.iter().filter(|one| self.records.revise(Change::observing(one, None))).count() > 0
    }

    /// A mismatch names what a later match must be with, and a match names all that it was with.
    fn against(&self, check: &Check, status: CheckStatus, of_this_boot: bool) -> Vec<String> {
        let lasting = format!("{:.12}/{:.12}", check.fingerprint, self.kernel);
        let in_this_boot = format!("{lasting}/{:.12}", self.boot);
        match status {
            CheckStatus::Baselined | CheckStatus::Skipped | CheckStatus::Error => Vec::new(),
            _ if scope(check).is_none() => vec![format!("{:.12}", check.fingerprint)],
            CheckStatus::Unchanged => vec![lasting, in_this_boot],
            CheckStatus::Changed => vec![if of_this_boot { in_this_boot } else { lasting }],
        }
    }

    fn key(&self, check: &Check, scope: BaselineScope) -> BaselineKey {
        let unless = |omit: bool, text: &str| if omit { String::new() } else { text.to_owned() };
        BaselineKey {
            node: unless(scope == BaselineScope::Kernel, &self.node),
            kernel: self.kernel.clone(),
            boot: unless(scope != BaselineScope::Boot, &self.boot),
            pack: check.pack.clone(),
            check: check.name.clone(),
            fingerprint: check.fingerprint.clone(),
        }
    }

    fn bounds_key(&self, check: &Check) -> BaselineKey {
        BaselineKey {
            fingerprint: BaselineKey::BOUNDS.into(),
            ..self.key(check, BaselineScope::Node)
        }
    }
}

fn scope(check: &Check) -> Option<BaselineScope> {
    match check.judge {
        Some(Judge::Baseline { scope, .. } | Judge::Track(TrackJudge { scope, .. })) => Some(scope),
        _ => None,
    }
}

/// What is measured, and of which kernel. A new kernel edits every Check.
fn check_version(key: &BaselineKey) -> String {
    format!("{}/{}", key.fingerprint, key.kernel)
}

/// Lets no Check pass whose baseline waits for an operator.
fn overrule(loaded: &LoadedBaseline, report: &mut CheckReport) {
    let passed = matches!(report.status, CheckStatus::Unchanged | CheckStatus::Baselined)
        || report.is_partial();
    if loaded.blocked_by == Some(Baseline::EDITED) && passed {
        report.status = CheckStatus::Changed;
        report.reason = format!(
            "it had changed, and then the Check was edited or the kernel replaced. {ACCEPT}"
        );
        let (message, severity) = (report.reason.clone(), report.severity);
        report.findings.push(Finding { message, severity, ..Finding::default() });
    } else if loaded.blocked_by == Some(Baseline::LOST) || loaded.bounds_lost {
        let what = if loaded.bounds_lost { "record of guards and bounds" } else { "baseline" };
        let cure = format!("Restore it from a backup. {ACCEPT} instead");
        unverified(report, format!("its {what} is lost, as the Oracle is damaged. {cure}"));
    }
}

/// A change outranks an error, and the reason then gives both.
pub fn unverified(report: &mut CheckReport, why: String) {
    if matches!(report.status, CheckStatus::Changed | CheckStatus::Error) {
        report.reason += &format!("; {why}");
    } else {
        (report.status, report.reason) = (CheckStatus::Error, why);
    }
}
