//! What a verb measures: a node, or a snapshot with the hosted Inspector.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rimm_bem::Keys;
use rimm_error::{Error, Result};
use rimm_hcm::{Hcm, Hosted, State};

const BOOT_WAIT: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub struct Source {
    /// Measure the node that has this folder.
    #[arg(long, value_name = "DIR")]
    #[arg(required_unless_present = "snapshot", conflicts_with = "snapshot")]
    pub node: Option<PathBuf>,
    /// Measure this file from `rimm lab snapshot`, with the hosted Inspector.
    #[arg(long, value_name = "FILE", requires = "hosted")]
    snapshot: Option<PathBuf>,
    /// The hosted Inspector's program, from `rimm firmware hosted`.
    #[arg(long, value_name = "FILE")]
    hosted: Option<PathBuf>,
}

impl Source {
    /// What a report calls it.
    pub fn name(&self) -> String {
        let path = self.node.as_deref().or(self.snapshot.as_deref()).unwrap_or(Path::new(""));
        path.display().to_string()
    }

    /// The transport, and the node's name in an Oracle.
    pub async fn reach(&self, keys: &Keys) -> Result<(Box<dyn Hcm>, String)> {
        match (&self.node, &self.snapshot, &self.hosted) {
            (Some(folder), _, _) => {
                let mut hcm = rimm_hcm::connect(folder).await?;
                let began = Instant::now();
                while hcm.status().await?.state == State::Booting && began.elapsed() < BOOT_WAIT {
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
                Ok((hcm, "local".into()))
            }
            (_, Some(snapshot), Some(program)) => {
                let mut hosted = Hosted::start(program, snapshot, &keys.root).await?;
                // Snapshots of one boot share their baselines, and no others do.
                let node = format!("snapshot-{}", hosted.status().await?.boot_id);
                Ok((Box::new(hosted), node))
            }
            _ => Err(Error::invalid(
                "there is nothing to measure",
                "Give --node DIR or --snapshot FILE.",
            )),
        }
    }
}
