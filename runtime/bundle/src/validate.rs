//! Checks at load time that every index in a plan points at something, so that no later code has
//! to.

use rimm_error::{Error, Result};

use crate::{Banner, Check, DataPart, Detect, Drill, Expectation, Judge, Plan, Rule, Step, Test};

use crate::elements::columns_hold;
use crate::{GroupJudge, TrackJudge};

pub(crate) const RECOMPILE: &str = "Make it again with `rimm compile`.";
/// The most reads that the search for a banner may need, for each of its two loops.
const MAX_BANNER_READS: u64 = 1024;

impl Plan {
    pub(crate) fn validate(&self) -> Result<()> {
        let locate = &self.locate;
        let probes = locate.anchors.iter().chain([&locate.root]).chain(&locate.starting);
        let probes =
            probes.chain(&locate.cpu_number).chain(&locate.guests).chain(&locate.start_mark);
        let searches = locate.search.iter().flat_map(|one| one.boot.iter().chain(&one.clock));
        let probes = probes.chain(searches).map(|probe| &probe.steps);
        let mut identities = locate.identity.iter().chain(&locate.fallback);
        let mut programs = probes.chain(identities.clone().map(|identity| &identity.steps));
        let recipe = locate.align > 0
            && locate.banner.iter().all(|banner| self.banner_holds(banner))
            && identities.all(|identity| !identity.digests.is_empty())
            && programs.all(|steps| self.steps_hold(steps));
        require(recipe, "recipe for finding", &self.target.name)?;
        let mut owners = self.owners.iter().flat_map(|owners| owners.step_lists());
        require(owners.all(|steps| self.steps_hold(steps)), "lists of", &self.target.name)?;
        for check in &self.checks {
            let never_runs = check.skipped.is_some() || check.error.is_some();
            require(never_runs || self.check_holds(check), "Check", &check.name)?;
        }
        for trigger in &self.triggers {
            let escalations = trigger.escalate.iter().all(|e| e.check < self.checks.len());
            require(escalations && self.detect_holds(&trigger.detect), "trigger", &trigger.name)?;
        }
        for drill in &self.drills {
            require(self.drill_holds(drill), "drill", &drill.name)?;
        }
        self.tests.iter().try_for_each(|test| require(self.test_holds(test), "test", &test.name))
    }

    fn banner_holds(&self, banner: &Banner) -> bool {
        let few = |reads: Option<u64>| reads.is_some_and(|reads| reads <= MAX_BANNER_READS);
        let end = banner.start.checked_add(banner.length);
        end.is_some_and(|end| end.checked_add(banner.window).is_some())
            && few(banner.length.checked_div(banner.align))
            && few(banner.window.checked_div(banner.stride))
            && banner.roots.iter().all(|root| self.steps_hold(&root.steps))
            && self.steps_hold(&banner.read)
    }

    fn check_holds(&self, check: &Check) -> bool {
        let steps = check.steps.len();
        let judged = match &check.judge {
            None => false,
            Some(Judge::Same { left, right, .. }) => *left < steps && *right < steps,
            Some(Judge::Programs(judge)) => steps > 0 && judge.primitive < self.primitives.len(),
            Some(
                Judge::Track(TrackJudge { columns, .. }) | Judge::Group(GroupJudge { columns, .. }),
            ) => steps > 0 && columns_hold(columns),
            Some(Judge::Slots(judge)) => {
                let lists = judge.within.iter().filter_map(DataPart::each);
                steps > 0
                    && judge.primitive < self.primitives.len()
                    && lists.chain(judge.entries.modules).all(|step| step < steps)
            }
            Some(_) => steps > 0,
        };
        let sampled = check.sample.is_none_or(|percent| percent > 0.0 && percent <= 100.0);
        let bounded = check.bounds().iter().all(|bound| match &bound.rule {
            Rule::Guard { step, .. } => *step < steps,
            Rule::Presence { step, witness } => *step < steps && self.steps_hold(witness),
            Rule::Least { .. } | Rule::Fixed { .. } => true,
        });
        let excused =
            check.unless.iter().chain(&check.initially).all(|x| self.steps_hold(&x.steps));
        let mut labels = check.whole_label.iter().flat_map(|one| [&one.place.steps, &one.read]);
        let labelled = labels.all(|steps| self.steps_hold(steps));
        judged && sampled && bounded && labelled && excused && self.steps_hold(&check.steps)
    }

    /// Whether every index in `steps` points at something.
    pub fn steps_hold(&self, steps: &[Step]) -> bool {
        steps.iter().enumerate().all(|(index, step)| {
            step.primitive < self.primitives.len()
                && step.granule.is_power_of_two()
                && step.granule <= 1 << 30
                && step.lists().chain(step.each).all(|earlier| earlier < index)
                && step.relocations.iter().all(|r| {
                    (1..=8).contains(&r.width)
                        && r.offset.saturating_add(r.width) <= step.parameters.len()
                })
        })
    }

    fn detect_holds(&self, detect: &Detect) -> bool {
        match detect {
            Detect::Check(check) => *check < self.checks.len(),
            Detect::Or(parts) | Detect::And(parts) => {
                !parts.is_empty() && parts.iter().all(|part| self.detect_holds(part))
            }
        }
    }

    fn drill_holds(&self, drill: &Drill) -> bool {
        let mut named = drill.spare.iter().map(|part| part.each).chain([drill.each, drill.among]);
        drill.check < self.checks.len()
            && named.all(|step| step.is_none_or(|step| step < drill.steps.len()))
            && self.steps_hold(&drill.steps)
    }

    fn test_holds(&self, test: &Test) -> bool {
        test.tampers.iter().all(|tamper| self.steps_hold(&tamper.steps))
            && test.when.as_ref().is_none_or(|probe| self.steps_hold(&probe.steps))
            && test.expect.iter().all(|expectation| match expectation {
                Expectation::Check { check, .. } => *check < self.checks.len(),
                Expectation::Trigger { trigger, .. } => *trigger < self.triggers.len(),
            })
    }
}

fn require(holds: bool, what: &str, name: &str) -> Result<()> {
    if holds {
        return Ok(());
    }
    Err(Error::damaged(format!("the Bundle's {what} {name:?} is inconsistent"), RECOMPILE))
}
