//! The reports on Checks and on the node, which are the JSON of `rimm scan`.

use rimm_bundle::{Check, Severity};
use rimm_hcm::Transport;
use rimm_hcm::capture::Format;
use rimm_measure::{CheckStatus, Finding, LeftOut, ValueSource};
use rimm_wire::Platform;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CheckReport {
    /// The Check's place in the Bundle.
    #[serde(skip)]
    pub index: usize,
    pub pack: String,
    pub name: String,
    pub title: String,
    #[serde(flatten)]
    pub about: About,
    pub severity: Severity,
    pub status: CheckStatus,
    pub reason: String,
    pub findings: Vec<Finding>,
    /// Mismatches that were gone when measured again.
    pub transient: Vec<Finding>,
    /// What would be findings, if the site file did not approve them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approved: Vec<Finding>,
    pub vouched_by: Option<ValueSource>,
    /// How many records the judge saw, and how many bytes of memory were read for them.
    pub records: u64,
    pub bytes: u64,
    /// How many things were measured: granules, elements of a walk, or single values.
    #[serde(default)]
    pub elements: u64,
    /// How many CPUs it was measured on. It is 0 for a Check that belongs to no CPU.
    #[serde(default)]
    pub cpus: u16,
    /// The CPUs that held nothing of the kernel to measure.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cpus_left_out: Vec<LeftOut>,
    /// Names for what it was judged against. An alert ends only with a match against the same.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub against: Vec<String>,
    /// What the firmware was not built to reveal: `labels`, `values`.
    pub withheld: Vec<String>,
    /// It was measured through an agent in the monitored OS: see the node's `caveats`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_band: bool,
}

/// What the author of a Check or a trigger tells whoever reads its report.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct About {
    pub description: String,
    pub tags: Vec<String>,
    /// The ATT&CK techniques among the tags: `attack.t1205.002` gives `T1205.002`.
    pub attack: Vec<String>,
    pub references: Vec<String>,
    pub false_positives: Vec<String>,
}

impl About {
    pub fn new(
        description: &str,
        tags: &[String],
        references: &[String],
        harmless: &[String],
    ) -> Self {
        let is_number = |part: &str| !part.is_empty() && part.bytes().all(|c| c.is_ascii_digit());
        let technique = |tag: &String| {
            let tag = tag.to_ascii_uppercase();
            let number = tag.strip_prefix("ATTACK.T")?;
            number.splitn(2, '.').all(is_number).then(|| format!("T{number}"))
        };
        Self {
            description: description.into(),
            tags: tags.into(),
            attack: tags.iter().filter_map(technique).collect(),
            references: references.into(),
            false_positives: harmless.into(),
        }
    }
}

impl CheckReport {
    /// Whether nothing differed on the CPUs that were measured, while others ran guests.
    pub fn is_partial(&self) -> bool {
        self.status == CheckStatus::Skipped
            && self.cpus > 0
            && LeftOut::in_guests(&self.cpus_left_out).next().is_some()
    }

    /// Adds to its reason.
    pub(crate) fn remark(&mut self, remark: &str) {
        let joint = if self.reason.is_empty() { "" } else { "; " };
        self.reason += &format!("{joint}{remark}");
    }

    /// A report with nothing measured.
    pub fn bare(
        index: usize,
        check: &Check,
        status: CheckStatus,
        reason: impl Into<String>,
    ) -> Self {
        Self {
            index,
            pack: check.pack.clone(),
            name: check.name.clone(),
            title: check.title.clone(),
            about: About::new(
                &check.description,
                &check.tags,
                &check.references,
                &check.false_positives,
            ),
            severity: check.severity,
            status,
            reason: reason.into(),
            findings: Vec::new(),
            transient: Vec::new(),
            approved: Vec::new(),
            vouched_by: None,
            records: 0,
            bytes: 0,
            elements: 0,
            cpus: 0,
            cpus_left_out: Vec::new(),
            against: Vec::new(),
            withheld: Vec::new(),
            in_band: false,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    Rebooted,
    /// A kernel has started with no platform reset.
    Kexec,
    SurplusSmis,
    /// The Inspector counted fewer SMIs than the HCM raised.
    MissingSmis,
    Rejects,
    /// An answer was forged, replayed, malformed or a refusal.
    BadResult,
    LateResult,
    Silence,
    /// The HCM's own alert, such as a key outside the boot window.
    Hcm,
}

impl EventKind {
    /// Whether it only says that a new kernel runs, which a healthy node may well do.
    pub fn is_notice(self) -> bool {
        matches!(self, Self::Rebooted | Self::Kexec)
    }
}

/// Something about the node or the channel, and not about one Check.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub kind: EventKind,
    pub message: String,
}

impl Event {
    pub fn new(kind: EventKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

/// Who measured, and what.
#[derive(Debug, Clone, Serialize)]
pub struct NodeReport {
    pub platform: Platform,
    pub transport: Transport,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dump_format: Option<Format>,
    /// What this transport, or this dump, does not promise.
    pub caveats: Vec<String>,
    /// The name of the TPM key that vouched for `identity`, if the HCM could not.
    pub attested_by: Option<String>,
    pub emulated: bool,
    pub cpus: u16,
    pub boot_id: String,
    pub identity: String,
    pub kernel: String,
    pub kernel_base: String,
    pub page_table_root: String,
    /// The anchors that agreed on the base.
    pub anchors: Vec<String>,
}
