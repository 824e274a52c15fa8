//! The `plan` section: what to measure, and how to judge it.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::{
    Bound, Column, Drill, Expr, IfGone, IfNew, Owners, Probe, ReferenceJudge, SiteCopy, SlotsJudge,
    Step, Test,
};

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Plan {
    pub target: Target,
    pub packs: Vec<Pack>,
    pub primitives: Vec<Primitive>,
    pub locate: Locate,
    pub owners: Option<Owners>,
    pub checks: Vec<Check>,
    #[serde(default)]
    pub triggers: Vec<Trigger>,
    #[serde(default)]
    pub tests: Vec<Test>,
    #[serde(default)]
    pub drills: Vec<Drill>,
    pub site: Option<SiteCopy>,
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Target {
    pub id: String,
    pub name: String,
    pub link_base: u64,
    pub size: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Pack {
    pub name: String,
    pub version: String,
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Primitive {
    pub name: String,
    pub version: String,
    pub abi: String,
    #[serde(default)]
    pub reveals: Vec<String>,
    #[serde(default)]
    pub findings: Vec<String>,
    /// The codes of the findings that only say that something cannot be judged.
    #[serde(default)]
    pub errors: Vec<usize>,
    /// What it measures through the kernel's page tables is the same whichever CPU is named.
    #[serde(default)]
    pub cpuless: bool,
    /// It can measure what all CPUs have in common apart from each one's differences.
    #[serde(default)]
    pub common: bool,
    pub long_ranges: Option<LongRanges>,
    pub cost: Cost,
}

impl Primitive {
    /// Whether it looks its span up in the page tables, where others read theirs.
    pub fn translates(&self) -> bool {
        self.reveals.iter().any(|kind| kind == "translations")
    }
}

/// A primitive's table of ranges, of which a Task need not be given all.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct LongRanges {
    /// Where the parameters hold the size of each table, up to and including this one.
    pub sizes: Vec<usize>,
    /// The finding that does not count if its first word lies in a range. With none, the ranges
    /// concern the span, and a Task gets those that come next.
    pub excuses: Option<usize>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Cost {
    pub fixed_ns: f64,
    #[serde(default)]
    pub per_kib_ns: f64,
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Locate {
    pub anchors: Vec<Probe>,
    pub align: u64,
    pub root: Probe,
    pub identity: Vec<Identity>,
    /// Whole pages, which tell less. They count only where the firmware digests nothing smaller.
    #[serde(default)]
    pub fallback: Vec<Identity>,
    /// The system's number for the CPU that it is run for. Without it, that is the firmware's.
    pub cpu_number: Option<Probe>,
    /// Not 0 while the system has virtual machines. Only then may a CPU be running a guest.
    pub guests: Option<Probe>,
    /// A word that differs each time that the kernel starts, as far as the kernel says.
    pub start_mark: Option<Probe>,
    /// Not 0 while the kernel says that it is still starting.
    pub starting: Option<Probe>,
    pub banner: Option<Banner>,
    pub search: Option<Search>,
}

/// How the kernel is found in a dump that has no CPU state.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Search {
    /// Its base lies in this range.
    pub start: u64,
    pub length: u64,
    /// How far into the image its top page table lies.
    pub root: u64,
    /// A word that each boot chooses anew.
    pub boot: Option<Probe>,
    /// The time of day at which the kernel last ran.
    pub clock: Option<Probe>,
}

/// Where any kernel of this kind keeps a text that gives its release.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Banner {
    /// Page-table roots to try, as the kernel's own is not known.
    pub roots: Vec<Probe>,
    /// The text begins less than `window` bytes after a multiple of `align` in this range.
    pub start: u64,
    pub length: u64,
    pub align: u64,
    pub window: u64,
    /// Its address is a multiple of this.
    pub stride: u64,
    /// What comes before the release.
    pub prefix: String,
    /// They give the text at the given address.
    pub read: Vec<Step>,
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Identity {
    pub name: String,
    pub steps: Vec<Step>,
    pub digests: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Info,
    Low,
    #[default]
    Medium,
    High,
    Critical,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Check {
    pub pack: String,
    pub name: String,
    pub title: String,
    pub description: String,
    pub tags: Vec<String>,
    pub references: Vec<String>,
    pub false_positives: Vec<String>,
    pub severity: Severity,
    pub priority: i64,
    pub every_ms: Option<u64>,
    /// Why it does not apply to this kernel. It then has no steps and no judge.
    pub skipped: Option<String>,
    /// Why it could not be compiled for this kernel. It has no steps, and always ends as an error.
    pub error: Option<String>,
    pub imported: bool,
    pub per_cpu: bool,
    pub live: bool,
    /// Its values are narrower than an address, so none of them is one.
    pub narrow: bool,
    /// How long a mismatch in live state must last before it counts.
    pub settle_ms: u64,
    /// Percent of the last step's granules. None means all.
    pub sample: Option<f64>,
    pub fingerprint: String,
    pub steps: Vec<Step>,
    pub judge: Option<Judge>,
    pub whole_label: Option<WholeLabel>,
    /// What its findings say in place of the judge's words, with placeholders in braces.
    pub message: Option<String>,
    /// Run after a value that is not expected. If it is not 0, that value is no finding.
    pub unless: Option<Probe>,
    /// Run before a value becomes the baseline. If it is 0, that value is a finding instead.
    pub initially: Option<Probe>,
    /// None only until the Bundle is loaded.
    pub bounds: Option<Vec<Bound>>,
}

/// How to read the rest of a label that was cut.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct WholeLabel {
    /// Given a record's key, the label's address.
    pub place: Probe,
    /// They give the next part of the text, from the given address.
    pub read: Vec<Step>,
}

impl Check {
    /// Whether something that is read from the monitored system can skip or shrink this Check.
    pub fn has_bounds(&self) -> bool {
        !self.bounds().is_empty()
    }

    pub fn bounds(&self) -> &[Bound] {
        self.bounds.as_deref().unwrap_or_default()
    }

    /// The step that lets it run or skips it, if it has one.
    pub fn guard(&self) -> Option<usize> {
        self.steps.iter().position(|step| step.only.is_some() && step.if_empty.is_some())
    }

    /// The expressions that its judge compares with.
    pub fn expected(&self) -> Vec<&Expr> {
        let Some(Judge::Expect { any_of } | Judge::Group(GroupJudge { any_of, .. })) = &self.judge
        else {
            return Vec::new();
        };
        let expressions = any_of.iter().flat_map(|allowed| match allowed {
            Allowed::Value { value } => vec![value],
            Allowed::Range { low, high } => vec![low, high],
            Allowed::Bytes { .. } => Vec::new(),
        });
        expressions.collect()
    }

    /// The steps that measure what the Check is about. The others only prepare for them.
    pub fn subjects(&self) -> Vec<usize> {
        let mut preparing: HashSet<usize> = self.steps.iter().flat_map(Step::needs).collect();
        preparing.extend(self.guard());
        preparing.extend(self.expected().into_iter().flat_map(Expr::words).map(|(step, _)| step));
        let steps = 0..self.steps.len();
        steps.filter(|step| step + 1 == self.steps.len() || !preparing.contains(step)).collect()
    }
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Judge {
    Baseline {
        #[serde(default)]
        scope: BaselineScope,
        /// New records join the baseline. Only a change to an old one, or its loss, is a finding.
        #[serde(default)]
        grows: bool,
        /// A record that has gone leaves the baseline, and is no finding.
        #[serde(default)]
        forgets: bool,
    },
    Expect {
        any_of: Vec<Allowed>,
    },
    Track(TrackJudge),
    Group(GroupJudge),
    Verdict,
    Same {
        left: usize,
        right: usize,
        #[serde(default)]
        left_name: String,
        #[serde(default)]
        right_name: String,
        #[serde(default)]
        subset: bool,
    },
    Allow {
        #[serde(default)]
        labels: Vec<String>,
        #[serde(default)]
        values: Vec<String>,
        /// A section of further values: digests of 32 bytes, in ascending order.
        section: Option<String>,
        #[serde(default)]
        message: String,
    },
    Bytes(BytesJudge),
    Reference(ReferenceJudge),
    Programs(ProgramsJudge),
    Slots(SlotsJudge),
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ProgramsJudge {
    /// The primitive that returns digests and bytes.
    pub primitive: usize,
    /// The offset in the image from which a program's calls count.
    pub calls: u64,
    /// The name of each type of program, by its number.
    pub types: Vec<String>,
}

/// The last step's span holds the bytes of a section.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct BytesJudge {
    pub section: String,
    /// A section that lists the numbers in those bytes that move with the kernel.
    pub moved: Option<String>,
    /// The bytes are right only for a kernel that runs where it was linked.
    #[serde(default)]
    pub pinned: bool,
    #[serde(default)]
    pub message: String,
}

/// Each element is held to what was recorded for its key.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TrackJudge {
    pub scope: BaselineScope,
    pub columns: Vec<Column>,
    pub new: IfNew,
    pub gone: IfGone,
}

/// The elements with one key are a group, whose size must be one of `any_of`.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct GroupJudge {
    pub columns: Vec<Column>,
    pub any_of: Vec<Allowed>,
    /// Each member of a group of another size is a finding, in place of the group.
    pub members: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema, serde::Serialize))]
#[serde(rename_all = "lowercase")]
pub enum BaselineScope {
    #[default]
    Auto,
    Boot,
    Node,
    Kernel,
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(untagged)]
pub enum Allowed {
    Value {
        value: Expr,
    },
    Bytes {
        #[serde(with = "hex")]
        #[cfg_attr(test, schemars(with = "String"))]
        bytes: Vec<u8>,
    },
    Range {
        low: Expr,
        high: Expr,
    },
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Trigger {
    pub pack: String,
    pub name: String,
    #[serde(default)]
    pub title: String,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub tags: Vec<String>,
    #[serde(default)]
    pub references: Vec<String>,
    #[serde(default)]
    pub false_positives: Vec<String>,
    #[serde(default)]
    pub severity: Severity,
    pub every_ms: Option<u64>,
    pub detect: Detect,
    #[serde(default)]
    pub escalate: Vec<Escalate>,
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Detect {
    Check(usize),
    Or(Vec<Detect>),
    And(Vec<Detect>),
}

impl Detect {
    /// Every Check that it names.
    pub fn checks(&self) -> Vec<usize> {
        match self {
            Self::Check(check) => vec![*check],
            Self::Or(parts) | Self::And(parts) => parts.iter().flat_map(Self::checks).collect(),
        }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Escalate {
    pub check: usize,
    pub scope: EscalateScope,
    pub for_ms: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum EscalateScope {
    Node,
    Fleet,
}
