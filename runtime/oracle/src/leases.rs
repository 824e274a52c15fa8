//! Which daemon owns which node.
//!
//! A node has one row, and so one owner. The row changes hands by its owner's own act, or when
//! another daemon has seen the owner's beat stand still for a whole lease. Each times that by its
//! own monotonic clock, so no wall clock has a say, and nor has time in which the Oracle was down.

use rimm_error::Result;

use crate::sql::{Row, sql};
use crate::{Oracle, now_ms};

/// Marks a lease that changes hands, for [`crate::LeaseView`].
const NEXT_REVISION: &str = "(SELECT COALESCE(MAX(revision), 0) + 1 FROM leases)";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lease {
    pub node: String,
    pub owner: String,
    /// What the node costs a daemon, in microseconds of CPU a second. 0 until measured.
    pub cost: i64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Peer {
    pub id: String,
    /// Equal for daemons that are configured with the same nodes.
    pub node_set: String,
    /// It rises at each renewal.
    pub beat: i64,
    pub lease_ms: i64,
}

impl Oracle {
    /// Says that a daemon is alive, and returns the nodes that it owns.
    pub async fn renew(&self, daemon: &Peer) -> Result<Vec<String>> {
        let announce = sql("INSERT INTO daemons (id, roster, beat, lease_ms, expires_at)
             VALUES ($1, $2, $3, $4, $5) ON CONFLICT (id) DO UPDATE
             SET roster = excluded.roster, beat = excluded.beat, expires_at = excluded.expires_at");
        let announce = announce.bind(&daemon.id).bind(&daemon.node_set).bind(daemon.beat);
        self.write(announce.bind(daemon.lease_ms).bind(now_ms() + daemon.lease_ms)).await?;
        let own = sql("SELECT node FROM leases WHERE owner = $1").bind(&daemon.id);
        self.read(own).await?.iter().map(|row| row.get("node")).collect()
    }

    /// Takes those of `nodes` that nobody holds, and returns them.
    pub async fn acquire(&self, owner: &str, nodes: &[String]) -> Result<Vec<String>> {
        let take = format!(
            "INSERT INTO leases (node, owner, cost, revision) VALUES ($1, $2, 0, {NEXT_REVISION})
             ON CONFLICT (node) DO UPDATE SET owner = excluded.owner, revision = excluded.revision
             WHERE leases.owner = ''"
        );
        // One order for every daemon, so that two of them cannot deadlock.
        let mut nodes = nodes.to_vec();
        nodes.sort();
        let (mut tx, mut taken) = (self.begin().await?, Vec::new());
        for node in nodes {
            if tx.write(sql(&take).bind(&node).bind(owner)).await? == 1 {
                taken.push(node);
            }
        }
        tx.commit().await?;
        Ok(taken)
    }

    /// Passes a node that `owner` has stopped measuring to another daemon, or frees it.
    pub async fn hand_over(&self, node: &str, owner: &str, to: Option<&str>) -> Result<()> {
        let update = sql(format!(
            "UPDATE leases SET owner = $3, revision = {NEXT_REVISION} WHERE node = $1 AND owner = $2"
        ));
        self.write(update.bind(node).bind(owner).bind(to.unwrap_or(""))).await.map(drop)
    }

    /// Withdraws a daemon and frees its nodes, unless it has renewed since `beat`.
    pub async fn retire(&self, daemon: &str, beat: i64) -> Result<()> {
        let withdraw = sql("DELETE FROM daemons WHERE id = $1 AND beat <= $2");
        let free = sql(format!(
            "UPDATE leases SET owner = '', revision = {NEXT_REVISION}
             WHERE owner = $1 AND owner NOT IN (SELECT id FROM daemons)"
        ));
        let mut tx = self.begin().await?;
        tx.write(withdraw.bind(daemon).bind(beat)).await?;
        tx.write(free.bind(daemon)).await?;
        tx.commit().await
    }

    pub async fn set_costs(&self, leases: &[Lease]) -> Result<()> {
        let mut tx = self.begin().await?;
        for Lease { node, owner, cost } in leases {
            let update = sql("UPDATE leases SET cost = $3 WHERE node = $1 AND owner = $2");
            tx.write(update.bind(node).bind(owner).bind(*cost)).await?;
        }
        tx.commit().await
    }

    /// The daemons that have not been retired.
    pub async fn peers(&self) -> Result<Vec<Peer>> {
        let peer = |row: &Row| {
            let (beat, lease_ms) = (row.get("beat")?, row.get("lease_ms")?);
            Ok(Peer { id: row.get("id")?, node_set: row.get("roster")?, beat, lease_ms })
        };
        self.read(sql("SELECT * FROM daemons")).await?.iter().map(peer).collect()
    }
}
