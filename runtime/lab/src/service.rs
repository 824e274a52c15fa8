//! What the lab's HCM answers on its socket: the operations of every HCM, and its own.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rimm_error::{ErrorKind, Explain, Result};
use rimm_hcm::protocol::unknown;
use rimm_hcm::server::{OwnerGuard, Service, arguments};
use rimm_hcm::{Hcm, Reply, Status, async_trait};
use rimm_inband::{Attestation, Nonce};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Mutex, Notify};

use crate::config::Config;
use crate::drill::Change;
use crate::node::Node;
use crate::{live_drill, snapshot};

pub const DEFAULT_EXEC_S: u64 = 600;

/// Drills to undo when the connection closes, each with its boot.
type Leased = Arc<Mutex<Vec<([u8; 16], u64)>>>;

pub struct Connection {
    node: Arc<Node>,
    down: Arc<Notify>,
    owner: Option<OwnerGuard>,
    leased: Leased,
    wires: Option<Arc<()>>,
}

impl Connection {
    pub fn new(node: Arc<Node>, down: Arc<Notify>) -> Self {
        Self { node, down, owner: None, leased: Leased::default(), wires: None }
    }
}

#[derive(Deserialize)]
struct DrillRequest {
    changes: Vec<Change>,
    #[serde(default)]
    lease: bool,
}

#[derive(Deserialize)]
struct Exec {
    command: String,
    timeout_s: Option<u64>,
    #[serde(default)]
    hold_smis: bool,
}

#[derive(Deserialize)]
struct PowerCycle {
    machine: Option<Config>,
}

#[derive(Deserialize)]
struct Snapshot {
    path: PathBuf,
}

#[async_trait]
impl Hcm for Connection {
    async fn status(&mut self) -> Result<Status> {
        self.node.boot().status().await
    }

    async fn exchange(&mut self, frame: &[u8]) -> Result<Reply> {
        self.node.boot().exchange(frame).await
    }

    async fn reset(&mut self) -> Result<()> {
        self.node.reset().await
    }

    async fn attest(&mut self, nonce: &Nonce) -> Result<Attestation> {
        self.node.boot().attest(nonce).await
    }
}

/// Finishes `work` even if the client goes away, so that no node is left halted.
async fn to_the_end(work: impl Future<Output = Result<Value>> + Send + 'static) -> Result<Value> {
    tokio::spawn(work).await.explain_as(
        ErrorKind::Internal,
        "the HCM failed",
        "See DIR/hcm.log.",
    )?
}

#[async_trait]
impl Service for Connection {
    async fn claim(&mut self, wait: Duration) -> Result<()> {
        self.owner = Some(self.node.ownership.take(wait).await?);
        Ok(())
    }

    async fn other(&mut self, op: &str, request: Value) -> Result<Value> {
        let node = self.node.clone();
        match op {
            "describe" => {
                let boot = node.boot();
                let mut description = json!(boot.status().await?);
                description["paused"] = boot.progress.borrow().paused.into();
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
                let DrillRequest { changes, lease } = arguments(request)?;
                let mut leased = self.leased.clone().lock_owned().await;
                to_the_end(async move {
                    let boot = node.booted().await?;
                    let drill = live_drill::make(&boot, &changes).await?;
                    leased.extend(drill.id.filter(|_| lease).map(|id| (boot.id, id)));
                    Ok(json!(drill))
                })
                .await
            }
            "drills" => Ok(json!(node.boot().drills.lock().await.open)),
            "undo" => {
                let id = arguments(request["drill"].clone())?;
                to_the_end(async move { Ok(json!(live_drill::undo(&node.boot(), id).await?)) })
                    .await
            }
            // The machine's own button, which works whoever is measuring.
            "power_cycle" => {
                let PowerCycle { machine } = arguments(request)?;
                machine.map_or(Ok(()), |machine| node.replace_machine(machine))?;
                to_the_end(async move { node.reset().await.map(|()| json!({})) }).await
            }
            "sense" => {
                self.wires = Some(node.wires.clone());
                to_the_end(async move { node.boot().sense().await }).await
            }
            "raise_smi" => {
                to_the_end(
                    async move { node.boot().raise_smi_for_relay().await.map(|()| json!({})) },
                )
                .await
            }
            "press_reset" => {
                node.press_reset();
                Ok(json!({}))
            }
            "down" => {
                self.down.notify_one();
                Ok(json!({}))
            }
            _ => Err(unknown(op)),
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let (node, leased) = (self.node.clone(), self.leased.clone());
        tokio::spawn(async move {
            let boot = node.boot();
            for (_, id) in leased.lock().await.iter().rev().filter(|(made, _)| *made == boot.id) {
                // Those that the client undid are no longer there.
                let _ = live_drill::undo(&boot, Some(*id)).await;
            }
        });
    }
}
