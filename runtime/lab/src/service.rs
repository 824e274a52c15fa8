//! What the lab's HCM answers on its socket: the operations of every HCM, and its own.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rimm_hcm::server::{Service, Turn, arguments, unknown};
use rimm_hcm::{Hcm, Reply, Status, async_trait};
use rimm_wire::{Explain, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::drill::{self, Change, Order};
use crate::halted::Halted;
use crate::node::Node;
use crate::snapshot;

pub const DEFAULT_EXEC_S: u64 = 600;

pub struct Connection {
    pub node: Arc<Node>,
    pub down: Arc<Notify>,
    pub turn: Option<Turn>,
}

#[derive(Deserialize)]
struct Exec {
    command: String,
    timeout_s: Option<u64>,
    #[serde(default)]
    hold_smis: bool,
}

#[derive(Deserialize)]
struct Snapshot {
    path: PathBuf,
}

#[async_trait]
impl Hcm for Connection {
    async fn status(&mut self) -> Result<Status> {
        Ok(self.node.boot().status())
    }

    async fn exchange(&mut self, frame: &[u8]) -> Result<Reply> {
        self.node.boot().exchange(frame).await
    }

    async fn reset(&mut self) -> Result<()> {
        self.node.reset().await
    }
}

/// Finishes `work` even if the client goes away, so that no node is left halted.
async fn to_the_end(work: impl Future<Output = Result<Value>> + Send + 'static) -> Result<Value> {
    tokio::spawn(work).await.explain("the HCM failed", "See DIR/hcm.log.")?
}

#[async_trait]
impl Service for Connection {
    async fn claim(&mut self, wait: Duration) -> Result<()> {
        self.turn = Some(self.node.turns.take(wait).await?);
        Ok(())
    }

    async fn other(&mut self, op: &str, request: Value) -> Result<Value> {
        let node = self.node.clone();
        match op {
            "describe" => {
                let boot = node.boot();
                let mut description = json!(boot.status());
                description["paused"] = boot.facts.borrow().paused.into();
                description["hcm_pid"] = std::process::id().into();
                description["qemu_pid"] = boot.qemu_pid.into();
                description["machine"] = json!(boot.machine);
                Ok(description)
            }
            "exec" => {
                let exec: Exec = arguments(request)?;
                let limit = Duration::from_secs(exec.timeout_s.unwrap_or(DEFAULT_EXEC_S));
                Ok(json!(node.exec(&exec.command, limit, exec.hold_smis).await?))
            }
            "snapshot" => {
                let Snapshot { path } = arguments(request)?;
                to_the_end(async move { snapshot::save(&node, &path).await }).await
            }
            "drill" => {
                let order: Order = arguments(request)?;
                to_the_end(async move { Ok(json!(carry_out(&node, &order).await?)) }).await
            }
            "down" => {
                self.down.notify_one();
                Ok(json!({}))
            }
            _ => Err(unknown(op)),
        }
    }
}

async fn carry_out(node: &Node, order: &Order) -> Result<Vec<drill::Applied>> {
    let boot = node.booted().await?;
    if order.boot_id.as_ref().is_some_and(|id| *id != hex::encode(boot.id)) {
        return Err(rimm_wire::Error::new("the node has rebooted", "Make the drill again."));
    }
    let changes: &[Change] = &order.changes;
    let mut halted = Halted::enter(&boot).await?;
    let applied = drill::apply(&mut halted, changes).await;
    halted.leave().await.and(applied)
}
