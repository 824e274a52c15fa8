//! Tells a form that the compiler does not know from a change.
//!
//! A kernel patches like sites alike. So a site that holds none of its forms is put down to the
//! kernel only if its peers, all over the kernel's text, hold the same thing. The Check is then an
//! error that names the table. Every other site, and every byte outside one, is judged as ever.

use std::collections::{BTreeMap, HashMap};

use futures_util::future::join_all;

use crate::forms::Rule;
use crate::node::Node;
use crate::object::Site;
use crate::page::{CALL, INT3, JUMP, SuspectSite};
use crate::placed::{KERNEL, Placed};
use crate::site::MeasuredSite;
use crate::sweep::FailedPage;

/// So many of a site's peers are read, and it takes so many that are alike to show a form.
const SAMPLE: usize = 64;
const ALIKE: usize = 8;
const CS: u8 = 0x2e;

/// What a site holds, in terms that do not depend on where it is.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Pattern {
    /// A branch's displacement is left out.
    bytes: Vec<u8>,
    /// The function that a branch leads to, unless it leads where the site always did.
    destination: Option<u64>,
}

/// The kernel's sites of one shape. With an operand, those of them that share it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Peers {
    shape: u32,
    operand: Option<i32>,
}

/// How many peers were read, and the patterns of those that hold no legal form.
#[derive(Default)]
struct Census {
    read: usize,
    patterns: HashMap<Pattern, usize>,
}

struct Survey<'a> {
    node: &'a Node<'a>,
    taken: HashMap<Peers, Census>,
    /// For each kind of site, the shape that most of them have.
    commonest: HashMap<&'a str, u32>,
}

/// Takes the sites with an unknown form out of `faults`, and gives one error for each table.
pub async fn set_aside(node: &Node<'_>, faults: &mut Vec<FailedPage>) -> Vec<String> {
    let mut survey = None;
    let mut tables: BTreeMap<String, BTreeMap<u64, Vec<u8>>> = BTreeMap::new();
    // A page that has passed in this boot shows that its sites' forms are known.
    for fault in faults.iter_mut().filter(|fault| !fault.has_passed) {
        let Ok(found) = &mut fault.found else { continue };
        for suspect in std::mem::take(&mut found.suspect_sites) {
            let survey = survey.get_or_insert_with(|| Survey::new(node));
            match node.kernel.object.tables.get(&suspect.kind) {
                Some(table) if survey.explains(&fault.page.placed, &suspect).await => {
                    tables.entry(table.clone()).or_default().insert(suspect.address, suspect.bytes);
                }
                _ => found.suspect_sites.push(suspect),
            }
        }
    }
    faults.retain(|fault| !fault.found.as_ref().is_ok_and(|found| found.is_clean()));
    let error = |(table, sites): (String, BTreeMap<u64, Vec<u8>>)| {
        let (address, bytes) = sites.first_key_value()?;
        Some(format!(
            "the site table {table} has a form that this rimmkit does not know, in {} of the \
             sites measured, such as {} at {address:#x}: a newer rimmkit may know this kernel, and \
             if none does, treat the node as changed",
            sites.len(),
            hex::encode(bytes),
        ))
    };
    tables.into_iter().filter_map(error).collect()
}

impl<'a> Survey<'a> {
    fn new(node: &'a Node<'a>) -> Self {
        let kernel = &node.kernel.object;
        let mut uses = vec![0usize; kernel.shapes.len()];
        kernel.sites.iter().for_each(|site| uses[site.shape as usize] += 1);
        let mut shapes: Vec<_> = (0..).zip(&kernel.shapes).collect();
        shapes.sort_by_key(|(number, _)| uses[*number as usize]);
        let commonest = shapes.into_iter().map(|(number, shape)| (&*shape.kind, number)).collect();
        Self { node, taken: HashMap::new(), commonest }
    }

    async fn explains(&mut self, placed: &Placed, suspect: &SuspectSite) -> bool {
        let (kernel, at) = (&self.node.kernel, suspect.address);
        let Some(site) = placed.object.sites_in(&placed.offsets(&(at..at + 1))).first() else {
            return false;
        };
        // Bytes that fit a form, but whose claim is false, are not an unknown form.
        let pattern = Pattern::of(kernel, placed, site, &suspect.bytes);
        let Some(pattern) = pattern.filter(|_| suspect.options.is_empty()) else { return false };

        let own = placed.object.shape(site);
        let mut is_usual = true;
        if let Some((shape, _)) = (0..).zip(&kernel.object.shapes).find(|(_, other)| *other == own)
        {
            let mut holes = own.forms.iter().flat_map(|form| &form.holes);
            let names_peers =
                usize::from(site.space) == KERNEL && holes.all(|h| h.rule != Rule::Own);
            let narrow = Peers { shape, operand: Some(site.operand) };
            if names_peers && self.census(narrow).await.count(&pattern) >= ALIKE {
                return true;
            }
            let census = self.census(Peers { shape, operand: None }).await;
            if census.count(&pattern) >= ALIKE {
                return true;
            }
            is_usual = 2 * census.count(&pattern) > census.read;
        }
        // A rare shape has too few sites to show a form, so its table's commonest must show one.
        match self.commonest.get(&*own.kind) {
            Some(&shape) if is_usual => {
                let census = self.census(Peers { shape, operand: None }).await;
                census.patterns.values().any(|count| *count >= ALIKE)
            }
            _ => false,
        }
    }

    async fn census(&mut self, peers: Peers) -> &Census {
        if !self.taken.contains_key(&peers) {
            self.taken.insert(peers, Census::take(self.node, peers).await);
        }
        &self.taken[&peers]
    }
}

impl Census {
    async fn take(node: &Node<'_>, peers: Peers) -> Self {
        let kernel = &*node.kernel;
        let is_peer = |site: &&Site| {
            site.shape == peers.shape && peers.operand.is_none_or(|shared| shared == site.operand)
        };
        let all: Vec<_> = kernel.object.sites.iter().filter(is_peer).collect();
        let read = all.len().min(SAMPLE);
        let chosen = (0..read).map(|n| all[n * all.len() / read]).map(|site| async move {
            let address = kernel.base().wrapping_add(site.at.into());
            let bytes =
                node.bytes(address, kernel.object.shape(site).length as u8).await.ok()??;
            let visible: Vec<_> = bytes.iter().copied().map(Some).collect();
            let options =
                MeasuredSite { kernel, placed: kernel, site, bytes: &visible }.options()?;
            Pattern::of(kernel, kernel, site, &bytes).filter(|_| options.is_empty())
        });
        let mut census = Self { read, ..Self::default() };
        for pattern in join_all(chosen.collect::<Vec<_>>()).await.into_iter().flatten() {
            *census.patterns.entry(pattern).or_default() += 1;
        }
        census
    }

    fn count(&self, pattern: &Pattern) -> usize {
        self.patterns.get(pattern).copied().unwrap_or(0)
    }
}

impl Pattern {
    /// None for a breakpoint, and for a branch to anything but a function of the kernel. Those
    /// are what a hook looks like, however many there are.
    fn of(kernel: &Placed, placed: &Placed, site: &Site, bytes: &[u8]) -> Option<Self> {
        let prefixes = bytes.iter().take_while(|byte| **byte == CS).count();
        let at = match bytes[prefixes..] {
            [INT3, ..] => return None,
            [CALL | JUMP, ..] => prefixes + 1,
            [0x0f, 0x80..=0x8f, ..] => prefixes + 2,
            _ => return Some(Self { bytes: bytes.to_vec(), destination: None }),
        };
        let (distance, rest) = bytes[at..].split_first_chunk()?;
        let next = placed.base().wrapping_add(u64::from(site.at) + at as u64 + 4);
        let to = next.wrapping_add_signed(i32::from_le_bytes(*distance).into());
        let is_own = placed.address(site.space.into(), site.operand.into()) == Some(to);
        let destination = (!is_own).then_some(to);
        (is_own || kernel.is_function(to, false))
            .then(|| Self { bytes: [&bytes[..at], rest].concat(), destination })
    }
}
