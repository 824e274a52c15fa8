//! Which daemon owns which node.
//!
//! A node has one row, and so one owner. The row changes hands only once it has expired by the
//! database's clock, or by its owner's own act. The daemons' clocks need not agree.

use rimm_wire::Result;

use crate::Oracle;
use crate::sql::*;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lease {
    pub node: String,
    pub owner: String,
    /// What the node costs a daemon, in microseconds of CPU a second. 0 until measured.
    pub cost: i64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Peer {
    pub id: String,
    /// Equal for daemons that are configured with the same nodes.
    pub roster: String,
}

impl Oracle {
    /// Announces a daemon and prolongs its leases that have not expired. Returns their nodes.
    pub async fn renew(&self, daemon: &Peer, for_ms: i64) -> Result<Vec<String>> {
        let now = self.clock();
        let announce = format!(
            "INSERT INTO daemons VALUES ($1, $2, {now} + $3) ON CONFLICT (id)
             DO UPDATE SET roster = excluded.roster, expires_at = excluded.expires_at"
        );
        let query = sql(&announce).bind(&daemon.id).bind(&daemon.roster).bind(for_ms);
        self.write(query).await?;
        let renew = format!(
            "UPDATE leases SET expires_at = {now} + $2 WHERE owner = $1 AND expires_at > {now} RETURNING node"
        );
        let query = sql(&renew).bind(&daemon.id).bind(for_ms);
        self.returning(query).await?.iter().map(|row| row.get("node")).collect()
    }

    /// Takes those of `nodes` that nobody holds, and returns them.
    pub async fn acquire(&self, owner: &str, nodes: &[String], for_ms: i64) -> Result<Vec<String>> {
        let now = self.clock();
        let text = format!(
            "INSERT INTO leases VALUES ($1, $2, {now} + $3, 0) ON CONFLICT (node)
             DO UPDATE SET owner = excluded.owner, expires_at = excluded.expires_at
             WHERE leases.expires_at <= {now}"
        );
        // One order for every daemon, so that two of them cannot deadlock.
        let mut nodes = nodes.to_vec();
        nodes.sort();
        let (mut tx, mut taken) = (self.begin().await?, Vec::new());
        for node in nodes {
            let done = tx.write(sql(&text).bind(&node).bind(owner).bind(for_ms)).await;
            if done? == 1 {
                taken.push(node);
            }
        }
        tx.commit().await?;
        Ok(taken)
    }

    /// Passes a node that `owner` has stopped measuring to another daemon, or frees it.
    pub async fn hand_over(&self, node: &str, owner: &str, to: Option<&str>) -> Result<()> {
        let query = sql(
            "UPDATE leases SET owner = $3, expires_at = CASE WHEN $3 = '' THEN 0 ELSE expires_at END
             WHERE node = $1 AND owner = $2",
        );
        let query = query.bind(node).bind(owner).bind(to.unwrap_or(""));
        self.write(query).await.map(drop)
    }

    /// Frees all of a daemon's nodes, and withdraws it.
    pub async fn retire(&self, owner: &str) -> Result<()> {
        for text in [
            "DELETE FROM daemons WHERE id = $1",
            "UPDATE leases SET expires_at = 0 WHERE owner = $1",
        ] {
            self.write(sql(text).bind(owner)).await?;
        }
        Ok(())
    }

    pub async fn set_costs(&self, leases: &[Lease]) -> Result<()> {
        let mut tx = self.begin().await?;
        for Lease { node, owner, cost } in leases {
            let query = sql("UPDATE leases SET cost = $3 WHERE node = $1 AND owner = $2");
            tx.write(query.bind(node).bind(owner).bind(*cost)).await?;
        }
        tx.commit().await
    }

    /// The leases in force.
    pub async fn leases(&self) -> Result<Vec<Lease>> {
        let text =
            format!("SELECT node, owner, cost FROM leases WHERE expires_at > {}", self.clock());
        let rows = self.read(sql(&text)).await?;
        rows.iter()
            .map(|row| {
                Ok(Lease {
                    node: row.get("node")?,
                    owner: row.get("owner")?,
                    cost: row.get("cost")?,
                })
            })
            .collect()
    }

    /// The daemons that are alive.
    pub async fn peers(&self) -> Result<Vec<Peer>> {
        let text = format!("SELECT id, roster FROM daemons WHERE expires_at > {}", self.clock());
        let rows = self.read(sql(&text)).await?;
        rows.iter().map(|row| Ok(Peer { id: row.get("id")?, roster: row.get("roster")? })).collect()
    }
}
