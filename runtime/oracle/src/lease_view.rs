//! A daemon's copy of every lease, kept up with reads that do not grow with the whole fleet.
//!
//! It reads the leases that have changed hands, and a slice of the others in turn. The slices bring
//! the nodes' costs, and mend what revisions miss: two writers may draw the same one, and a restored
//! backup goes back. The copy only tells a daemon what to try. Each write checks the row itself.

use std::collections::BTreeMap;

use rimm_error::Result;

use crate::sql::{Statement, sql};
use crate::{Lease, Oracle};

#[derive(Default)]
pub struct LeaseView {
    /// Each with the pass in which it was last read.
    leases: BTreeMap<String, (Lease, u64)>,
    revision: i64,
    /// How often the slices have come to the end, and the last node of the latest one.
    pass: u64,
    reached: String,
}

impl LeaseView {
    /// The nodes that have an owner.
    pub fn held(&self) -> Vec<Lease> {
        let all = self.leases.values().map(|(lease, _)| lease);
        all.filter(|lease| !lease.owner.is_empty()).cloned().collect()
    }

    /// Reads the leases that have changed hands, which at first are all. Returns how many.
    pub async fn follow(&mut self, oracle: &Oracle) -> Result<usize> {
        let changed = sql("SELECT * FROM leases WHERE revision > $1").bind(self.revision);
        let read = self.read(oracle, changed).await?;
        self.revision = read.iter().map(|(_, revision)| *revision).fold(self.revision, i64::max);
        Ok(read.len())
    }

    /// Reads the next `count` leases again.
    pub async fn recheck(&mut self, oracle: &Oracle, count: usize) -> Result<()> {
        let slice = sql("SELECT * FROM leases WHERE node > $1 ORDER BY node LIMIT $2");
        let mut read = self.read(oracle, slice.bind(&self.reached).bind(count as i64)).await?;
        if read.len() < count {
            self.leases.retain(|_, (_, pass)| *pass == self.pass);
            self.pass += 1;
            read.clear();
        }
        self.reached = read.pop().map(|(node, _)| node).unwrap_or_default();
        Ok(())
    }

    /// Gives the node and the revision of each row.
    async fn read(&mut self, oracle: &Oracle, select: Statement) -> Result<Vec<(String, i64)>> {
        let mut read = Vec::new();
        for row in oracle.read(select).await? {
            let node: String = row.get("node")?;
            let lease =
                Lease { node: node.clone(), owner: row.get("owner")?, cost: row.get("cost")? };
            self.leases.insert(node.clone(), (lease, self.pass));
            read.push((node, row.get("revision")?));
        }
        Ok(read)
    }
}
