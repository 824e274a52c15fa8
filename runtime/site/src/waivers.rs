//! A site file as it bears on one Bundle.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use rimm_bundle::Plan;
use rimm_error::Result;
use serde::Serialize;

use crate::entries::pack_of;
use crate::{Entry, Listed, Moment, Parameter, Site, patterns};

const COMPILE: &str = "compile it again with the site file";

#[derive(Debug, Clone, Default)]
pub struct Waivers {
    /// Empty if there is no site file.
    pub site: Site,
    /// The Checks that are not measured, whether the site file or a daemon's config says so.
    pub disabled: BTreeSet<usize>,
    /// The parameters that were compiled into the Bundle, on the terms that they have now.
    compiled: Vec<Entry<Parameter>>,
    /// The file as the compiler saw it.
    compiled_with: Site,
    /// The Bundle's packs. One that is only imported is not among them.
    packs: HashSet<String>,
}

/// The `site` of a report.
#[derive(Debug, Clone, Serialize)]
pub struct SiteReport {
    pub file: PathBuf,
    /// Those that are about the Bundle's packs, or about modules.
    pub entries: Vec<Listed>,
    /// Entries that do not do what they seem to.
    pub warnings: Vec<String>,
}

impl Waivers {
    /// A site file that is `given` takes the place of the copy in the Bundle.
    pub fn new(plan: &Plan, given: Option<&Site>) -> Result<Self> {
        let copy =
            plan.site.as_ref().map(|one| Site::parse(Path::new(&one.name), one.text.clone()));
        let mut compiled_with = copy.transpose()?.unwrap_or_default();
        if let Some(copy) = &plan.site {
            compiled_with.path = format!("the Bundle's copy of {}", copy.name).into();
        }
        let site = given.unwrap_or(&compiled_with).clone();
        // Of two entries for one name, only the one that lasts longer can have been standing.
        let longest = |one: &&Entry<Parameter>| (one.terms.expires.is_none(), one.terms.expires);
        let compiled = plan.site.iter().flat_map(|copy| &copy.parameters).filter_map(|name| {
            let named = compiled_with.parameters.iter().filter(|one| one.says.name == *name);
            let then = named.max_by_key(longest)?;
            let now = site.parameters.iter().filter(|one| one.says == then.says);
            Some(now.max_by_key(longest).unwrap_or(then).clone())
        });
        let mut waivers = Self { compiled: compiled.collect(), ..Self::default() };
        for (index, check) in plan.checks.iter().enumerate() {
            let off = site.switches_off(&format!("{}.{}", check.pack, check.name));
            waivers.disabled.extend(off.map(|_| index));
        }
        let packs = plan.packs.iter().map(|pack| pack.name.clone()).collect();
        Ok(Self { site, compiled_with, packs, ..waivers })
    }

    /// Why no Check of this pack can pass: it rests on a parameter that has expired.
    pub fn outdated(&self, pack: &str) -> Option<String> {
        let reaches = |own: &str| own == pack || !self.packs.contains(own);
        let mut of_pack = self.compiled.iter().filter(|one| reaches(pack_of(&one.says.name)));
        let name = &of_pack.find(|one| !one.terms.stand())?.says.name;
        Some(format!("the Bundle has the parameter {name}, which has expired: {COMPILE}"))
    }

    /// The first expiry after this moment.
    pub fn next_expiry(&self, after: Moment) -> Option<Moment> {
        let listed = self.site.listing().into_iter().map(|entry| entry.terms.expires);
        let all = listed.chain(self.compiled.iter().map(|entry| entry.terms.expires));
        all.flatten().filter(|moment| *moment > after).min()
    }

    /// None if there is no site file.
    pub fn report(&self, plan: &Plan) -> Option<SiteReport> {
        let has_pack =
            |subject: &str| ["", "*"].contains(&subject) || self.packs.contains(pack_of(subject));
        let mut entries = self.site.listing();
        entries.retain(|entry| has_pack(&entry.subject));

        let checks = plan.checks.iter().map(|one| format!("{}.{}", one.pack, one.name));
        let triggers = plan.triggers.iter().map(|one| format!("{}.{}", one.pack, one.name));
        let known: HashSet<_> = checks.chain(triggers).flat_map(|one| patterns(&one)).collect();
        let naming = entries.iter().filter(|one| one.kind != "parameter" && !one.expired);
        let strays = naming.filter(|one| !one.subject.is_empty() && !known.contains(&one.subject));
        let mut warnings: BTreeSet<_> = strays
            .map(|one| format!("[[{}]] {} names no Check or trigger", one.kind, one.subject))
            .collect();

        let has = |site: &Site, one: &Parameter| site.parameters.iter().any(|p| p.says == *one);
        for Entry { says, terms } in &self.site.parameters {
            if terms.stand() && has_pack(&says.name) && !has(&self.compiled_with, says) {
                let name = &says.name;
                warnings.insert(format!("the Bundle lacks the parameter {name}: {COMPILE}"));
            }
        }
        for Entry { says, .. } in self.compiled.iter().filter(|one| !has(&self.site, &one.says)) {
            let name = &says.name;
            warnings.insert(format!("the Bundle has an earlier value of {name}: {COMPILE}"));
        }
        for Entry { says, terms } in &self.site.approvals {
            let lacking = terms.stand() && self.compiled_with.approval("", &says.content).is_none();
            if let Some(module) = says.module.as_ref().filter(|_| lacking) {
                warnings.insert(format!("the Bundle lacks {}: {COMPILE}", module.display()));
            }
        }
        let (file, warnings) = (self.site.path.clone(), Vec::from_iter(warnings));
        (!self.site.text.is_empty()).then_some(SiteReport { file, entries, warnings })
    }
}
