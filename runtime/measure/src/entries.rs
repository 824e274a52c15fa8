//! Which addresses of the kernel's code, and of its modules', are those of functions.
//!
//! There are too many to send to the Inspector. It reports each pointer instead, and is told of the
//! entries that were seen last, so that a walk of many like objects reports few.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use rimm_bundle::{Bundle, Functions, KERNEL_FUNCTIONS, MODULE_FUNCTIONS};
use rimm_error::{Error, Result};

const PAGE: u64 = 4096;

/// The kernel, or a loaded module that its file describes.
#[derive(Debug, PartialEq, Eq)]
pub struct Unit {
    /// None for the kernel.
    pub module: Option<String>,
    code: Range<u64>,
    /// Where each part of its data starts.
    pub parts: Vec<u64>,
    section: String,
}

pub struct Entries {
    bundle: Arc<Bundle>,
    kernel: Unit,
    /// In order of address.
    modules: Vec<Unit>,
    recent: Mutex<VecDeque<u64>>,
}

impl Entries {
    /// How many entries a Task is told of.
    pub const RECENT: usize = 64;
    pub const INSIDE: &str = "the pointer leads into the middle of a function";

    /// `listed` has each loaded module's name, and the words of its record.
    pub(crate) fn new<'a>(
        bundle: Arc<Bundle>,
        base: u64,
        listed: impl Iterator<Item = (&'a str, Vec<u64>)>,
    ) -> Result<Self> {
        let section = String::from(KERNEL_FUNCTIONS);
        let code = base..base.saturating_add(functions(&bundle, &section)?.code_size);
        let kernel = Unit { module: None, code, parts: vec![base], section };
        let described =
            listed.filter_map(|(name, words)| module(&bundle, name, &words).transpose());
        let mut modules = described.collect::<Result<Vec<_>>>()?;
        modules.sort_by_key(|unit| unit.code.start);
        Ok(Self { bundle, kernel, modules, recent: Mutex::default() })
    }

    pub fn kernel(&self) -> &Unit {
        &self.kernel
    }

    pub fn modules(&self) -> &[Unit] {
        &self.modules
    }

    pub fn functions_of(&self, unit: &Unit) -> Functions<'_> {
        functions(&self.bundle, &unit.section).expect("it was read when the unit was made")
    }

    /// Whether the address lies in code whose functions are known, and none starts there.
    pub fn is_inside_a_function(&self, address: u64) -> bool {
        let before = self.modules.partition_point(|unit| unit.code.start <= address);
        let mut units = [&self.kernel].into_iter().chain(self.modules[..before].last());
        let unit = units.find(|unit| unit.code.contains(&address));
        unit.is_some_and(|unit| !self.functions_of(unit).may_start_at(address - unit.code.start))
    }

    /// Notes an address that has been allowed.
    pub(crate) fn note(&self, address: u64) {
        let mut recent = self.lock();
        if !recent.contains(&address) {
            recent.truncate(Self::RECENT - 1);
            recent.push_front(address);
        }
    }

    pub(crate) fn recent(&self) -> Vec<Range<u64>> {
        self.lock().iter().map(|at| *at..at + 1).collect()
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<u64>> {
        self.recent.lock().expect("nothing panics under this lock")
    }
}

fn functions<'a>(bundle: &'a Bundle, section: &str) -> Result<Functions<'a>> {
    bundle.section(section).and_then(Functions::parse).ok_or_else(|| {
        let cause =
            format!("the Bundle's section {section} is not understood: compile the pack again");
        Error::unsupported(cause, "")
    })
}

/// None for a module that has no file, or may be another build than its file. The Checks of modules'
/// code and data hold a module to what it says here.
fn module(bundle: &Bundle, name: &str, words: &[u64]) -> Result<Option<Unit>> {
    let section = format!("{MODULE_FUNCTIONS}{name}");
    let mut approved = bundle.plan.site.iter().flat_map(|site| &site.modules);
    if bundle.section(&section).is_none() || approved.any(|one| one.name == name) {
        return Ok(None);
    }
    let file = functions(bundle, &section)?;
    let Some((&[start, size, exit], parts)) = words.split_first_chunk() else { return Ok(None) };
    let code = start..start.saturating_add(size);
    // An exit function outside the module is that of no build, and so excuses nothing.
    let has_another_exit = match exit {
        0 => file.exit.is_some(),
        _ => code.contains(&exit) && file.exit != Some(exit - start),
    };
    let is_its_file = size.div_ceil(PAGE) == file.code_size.div_ceil(PAGE) && !has_another_exit;
    let module = Some(name.into());
    Ok(is_its_file.then(|| Unit { module, code, parts: parts.into(), section }))
}

impl PartialEq for Entries {
    fn eq(&self, other: &Self) -> bool {
        (&self.kernel, &self.modules) == (&other.kernel, &other.modules)
    }
}

impl Eq for Entries {}

impl fmt::Debug for Entries {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entry(&self.kernel).entries(&self.modules).finish()
    }
}
