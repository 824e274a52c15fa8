//! Settles claims, from one reading of whatever they refer to.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures_util::future::{join_all, join3};
use rimm_error::{Error, Result};

use crate::node::{Module, Node};
use crate::site::{Claim, Options};

/// Pairs of site and destination. A site by itself is also there, with None.
type Entries = HashSet<(u64, Option<u64>)>;

pub struct NodeFacts {
    pub modules: Result<Vec<Module>>,
    registries: HashMap<u8, Result<Entries>>,
    /// None where there is no memory to read.
    values: HashMap<(u64, u8), Result<Option<u64>>>,
}

impl NodeFacts {
    /// Reads only what `claims` need, and the modules if they are asked for.
    pub async fn read(node: &Node<'_>, claims: Vec<Claim>, mut modules: bool) -> Self {
        let (mut registries, mut places) = (BTreeSet::new(), BTreeSet::new());
        for claim in claims {
            match claim {
                Claim::Function { .. } => modules = true,
                Claim::Holds { address, width, .. } => places.extend([(address, width)]),
                Claim::Registered { registry, .. } => registries.extend([registry]),
            }
        }
        let registries = registries.into_iter().map(|n| async move { (n, entries(node, n).await) });
        let values =
            places.into_iter().map(|place| async move { (place, value(node, place).await) });
        let modules = async { if modules { node.modules().await } else { Ok(Vec::new()) } };
        let (modules, registries, values) =
            join3(modules, join_all(registries), join_all(values)).await;
        Self {
            modules,
            registries: HashMap::from_iter(registries),
            values: HashMap::from_iter(values),
        }
    }

    /// An error if no option holds and one could not be settled.
    pub fn allow(&self, options: &Options) -> Result<bool> {
        let mut verdict = Ok(false);
        for claims in options {
            let results: Vec<_> = claims.iter().map(|claim| self.holds(*claim)).collect();
            if !results.contains(&Ok(false)) {
                match results.into_iter().find(Result::is_err) {
                    Some(unknown) => verdict = unknown,
                    None => return Ok(true),
                }
            }
        }
        verdict
    }

    fn holds(&self, claim: Claim) -> Result<bool> {
        Ok(match claim {
            Claim::Function { address, padded } => {
                self.modules.as_ref().map_err(Error::clone)?.iter().any(|module| {
                    let in_code = module.code.contains(&address);
                    module
                        .placed
                        .as_ref()
                        .map_or(in_code, |placed| placed.is_function(address, padded))
                })
            }
            Claim::Holds { address, width, value } => {
                self.values[&(address, width)].clone()? == Some(value)
            }
            Claim::Registered { registry, site, destination } => {
                let entries = self.registries[&registry].as_ref().map_err(Error::clone)?;
                entries.contains(&(site, destination))
                    || (destination.is_some() && entries.contains(&(0, destination)))
            }
        })
    }
}

async fn entries(node: &Node<'_>, number: u8) -> Result<Entries> {
    let entries = node.registry(number).await?;
    Ok(entries.iter().flat_map(|e| [(e.site, None), (e.site, Some(e.destination))]).collect())
}

async fn value(node: &Node<'_>, (address, width): (u64, u8)) -> Result<Option<u64>> {
    let bytes = node.bytes(address, width).await?;
    Ok(bytes.map(|bytes| bytes.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte))))
}
