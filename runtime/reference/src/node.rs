//! What the judge asks of a node besides its code: loaded modules, registries and single values.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use futures_util::future::join_all;
use rimm_bundle::Step;
use rimm_error::{Error, Result};
use rimm_wire::{RecordKind, Status};

use crate::approved;
use crate::object::Object;
use crate::placed::{MODULE_TEXT, Placed};
use rimm_bundle::{ApprovedModule, KernelLists, ModuleList, ReferenceRules, Registry};
use rimm_measure::Job;
use rimm_measure::Sample;
use rimm_measure::{Item, Request};

pub const PAGE: u64 = 4096;
/// A list that is caught in mid-update is read again, this many times in all.
const READINGS: usize = 8;

pub struct Node<'a> {
    pub job: &'a Job,
    pub rules: &'a ReferenceRules,
    pub kernel: Arc<Placed>,
    pub sample: Option<Sample>,
}

pub struct Module {
    pub name: String,
    pub code: Range<u64>,
    pub formed: bool,
    /// None if the Bundle has no Reference for it.
    pub placed: Option<Arc<Placed>>,
    /// Which of the Bundle's approved files it is held to.
    pub approved: Option<ApprovedModule>,
}

pub struct Entry {
    pub site: u64,
    pub destination: u64,
    pub owner: u64,
    pub label: String,
}

impl Node<'_> {
    pub fn request(&self, span: Range<u64>) -> Request {
        let kernel = self.job.context.kernel;
        let (primitive, root) = (self.rules.primitive, kernel.task_root(kernel.root));
        Request { primitive, root, granule: PAGE, span: Some(span), ..Request::default() }
    }

    /// None where there is no memory to read, or the firmware withholds it.
    pub async fn bytes(&self, address: u64, length: u8) -> Result<Option<Vec<u8>>> {
        let Some(end) = address.checked_add(length.into()) else { return Ok(None) };
        let mut request = self.request(address..end);
        request.data = vec![0, 0, 0, 0, 0, length];
        let measured = self.job.context.measure(request).await;
        match measured.gaps.first() {
            Some(gap) if gap.status == Some(Status::UNMAPPED) => Ok(None),
            Some(gap) => Err(gap.error()),
            None => {
                let bytes = measured.items.into_iter().flat_map(|item| item.value);
                Ok(Some(Vec::from_iter(bytes)).filter(|bytes| bytes.len() == usize::from(length)))
            }
        }
    }

    pub fn lists(&self) -> Result<&KernelLists> {
        let reason = "the kernel has no BTF, so its modules and registrations cannot be read";
        self.rules.lists.as_ref().ok_or_else(|| Error::unsupported(reason, ""))
    }

    /// The first `N` words and the label of each record of the last step.
    async fn records<const N: usize>(&self, steps: &[Step]) -> Result<Vec<([u64; N], String)>> {
        let mut result = self.job.context.run(steps, None, None).await.complete();
        for _ in 1..READINGS {
            if result.is_err() {
                result = self.job.context.run(steps, None, None).await.complete();
            }
        }
        let record = |item: &Item| match item.kind {
            RecordKind::Finding => Err(Error::unmeasured(self.job.verdict(item).message, "")),
            _ if item.value_withheld || item.label_withheld || item.value.len() < 8 * N => Err(
                Error::unmeasured("the firmware withheld pointers or labels that are needed", ""),
            ),
            _ => Ok((std::array::from_fn(|i| item.word(i).unwrap_or(0)), item.label.clone())),
        };
        result?.items().iter().map(record).collect()
    }

    pub async fn entries(&self, registry: &Registry) -> Result<Vec<Entry>> {
        let entry = |([site, destination, owner], label): ([u64; 3], _)| Entry {
            site,
            destination,
            owner,
            label,
        };
        Ok(self.records(&registry.steps).await?.into_iter().map(entry).collect())
    }

    /// The entries of all the registries that have this number.
    pub async fn registry(&self, number: u8) -> Result<Vec<Entry>> {
        let chosen = self.lists()?.registries.iter().filter(|registry| registry.number == number);
        let parts = join_all(chosen.map(|r| self.entries(r)).collect::<Vec<_>>()).await;
        Ok(parts.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
    }

    pub async fn modules(&self) -> Result<Vec<Module>> {
        let Some(list) = &self.lists()?.modules else { return Ok(Vec::new()) };
        let mut listed = self.recognised(list).await?;

        let mut exports = HashMap::new();
        for placed in listed.iter().filter_map(|(_, placed)| placed.as_ref()) {
            for (name, (space, offset)) in &placed.object.exports {
                exports.insert(name.clone(), placed.address((*space).into(), *offset));
            }
        }
        for (module, placed) in &mut listed {
            module.placed = placed.take().map(|mut placed| {
                // The loader leaves a weak import that nothing exports at 0.
                let address = |name| exports.get(name).copied().unwrap_or(Some(0));
                placed.bases.extend(placed.object.imports.iter().map(address));
                Arc::new(placed)
            });
        }
        Ok(listed.into_iter().map(|(module, _)| module).collect())
    }

    /// A module that is unloaded just after the list was read looks like another build. So one is
    /// taken for that only if every reading says so, and is otherwise not formed yet.
    async fn recognised(&self, list: &ModuleList) -> Result<Vec<(Module, Option<Placed>)>> {
        let (mut listed, mut always) = (Vec::new(), None::<HashSet<String>>);
        let is_stranger = |module: &Module| {
            module.formed
                && module.approved.is_none()
                && !approved::builds(self.job, &module.name).is_empty()
        };
        for _ in 0..READINGS {
            let records = self.records(&list.steps).await?.into_iter();
            let all =
                join_all(Vec::from_iter(records.map(|(at, name)| self.listed(list, at, name))));
            listed = all.await.into_iter().collect::<Result<_>>()?;
            let strangers = listed.iter().map(|(module, _)| module).filter(|one| is_stranger(one));
            let strangers: HashSet<_> = strangers.map(|module| module.name.clone()).collect();
            always.get_or_insert_with(|| strangers.clone()).retain(|name| strangers.contains(name));
            if strangers.is_empty() {
                break;
            }
        }
        for (module, placed) in &mut listed {
            if is_stranger(module) && !always.as_ref().is_some_and(|all| all.contains(&module.name))
            {
                (module.formed, *placed) = (false, None);
            }
        }
        Ok(listed)
    }

    /// A module, and its Reference with all but its imports placed.
    async fn listed(
        &self,
        list: &ModuleList,
        [formed, code_size, own @ ..]: [u64; 7],
        name: String,
    ) -> Result<(Module, Option<Placed>)> {
        let mut bases = self.kernel.bases.clone();
        bases.resize(MODULE_TEXT, None);
        bases.extend(own.map(Some));
        let (code, formed) = (own[0]..own[0].saturating_add(code_size), formed != 0);
        let builds = if formed { approved::builds(self.job, &name) } else { Vec::new() };
        let approved =
            approved::choose(self.job, self.request(0..0), &bases, &builds).await.cloned();
        let own_file = || format!("{}{name}", list.sections);
        let section = approved.as_ref().map_or_else(own_file, |build| build.section.clone());
        let object = Object::load(&self.job.context.bundle, &section)?.filter(|_| formed);
        let placed = object.map(|object| Placed { object, module: Some(name.clone()), bases });
        Ok((Module { name, code, formed, placed: None, approved }, placed))
    }
}
