//! What a verb measures: a node, or with the hosted Inspector a file or a hypervisor's guest.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rimm_bem::Keys;
use rimm_error::{Error, Explain, Result};
use rimm_hcm::capture::{GuestAddress, Layout};
use rimm_hcm::{Hcm, Hosted, State};

const BOOT_WAIT: Duration = Duration::from_secs(300);
const OTHERS: [&str; 3] = ["snapshot", "qmp", "libvirt"];

#[derive(clap::Args)]
pub struct Source {
    /// Measure the node that has this folder.
    #[arg(long, value_name = "DIR")]
    #[arg(required_unless_present_any = OTHERS, conflicts_with_all = OTHERS)]
    pub node: Option<PathBuf>,
    /// Measure this memory dump (ELF, kdump, LiME, AVML or raw), or a file from `rimm lab snapshot`.
    #[arg(long, value_name = "FILE", requires = "hosted")]
    snapshot: Option<PathBuf>,
    /// Which memory a raw dump holds: `flat`, a copy of /proc/iomem, or ranges as FIRST-LAST,...
    #[arg(long, value_name = "LAYOUT", requires = "snapshot")]
    layout: Option<String>,
    /// Measure the running QEMU guest that has this QMP socket.
    #[arg(long, value_name = "SOCKET", requires = "hosted", conflicts_with = "snapshot")]
    qmp: Option<PathBuf>,
    /// Measure the running libvirt guest of this name.
    #[arg(long, value_name = "NAME", requires = "hosted", conflicts_with_all = ["snapshot", "qmp"])]
    libvirt: Option<String>,
    /// The hosted Inspector's program, from `rimm firmware hosted`.
    #[arg(long, value_name = "FILE")]
    hosted: Option<PathBuf>,
}

async fn booted(mut hcm: Box<dyn Hcm>) -> Result<Box<dyn Hcm>> {
    let began = Instant::now();
    while hcm.status().await?.state == State::Booting && began.elapsed() < BOOT_WAIT {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    Ok(hcm)
}

impl Source {
    /// What a report calls it.
    pub fn name(&self) -> String {
        let path = [&self.node, &self.snapshot, &self.qmp].into_iter().flatten().next();
        path.map(|path| path.display().to_string()).or(self.libvirt.clone()).unwrap_or_default()
    }

    /// The transport, and the node's name in an Oracle.
    pub async fn reach(&self, keys: &Keys) -> Result<(Box<dyn Hcm>, String)> {
        let program = self.hosted.as_deref().unwrap_or(Path::new(""));
        let (guest, name) = match self {
            Self { node: Some(folder), .. } => {
                return Ok((booted(rimm_hcm::connect(folder).await?).await?, "local".into()));
            }
            Self { snapshot: Some(file), layout, .. } => {
                let mut hosted = match layout.as_deref().map(Layout::given).transpose()? {
                    None => Hosted::start(program, file, &keys.root).await?,
                    layout => Hosted::of_dump(program, file, layout, &keys.root).await?,
                };
                // Snapshots of one boot share their baselines, and no others do.
                let node = format!("snapshot-{}", hosted.status().await?.boot_id);
                return Ok((Box::new(hosted), node));
            }
            Self { qmp: Some(socket), .. } => {
                let path = std::path::absolute(socket).explain("--qmp", "Give a socket's path.")?;
                (GuestAddress::Qmp(socket.clone()), format!("qmp-{}", path.display()))
            }
            Self { libvirt: Some(name), .. } => {
                (GuestAddress::Libvirt(name.clone()), format!("libvirt-{name}"))
            }
            _ => {
                let cure = "Give --node DIR, --snapshot FILE, --qmp SOCKET or --libvirt NAME.";
                return Err(Error::invalid("there is nothing to measure", cure));
            }
        };
        let mut hosted = Hosted::of_guest(program, guest, &keys.root).await?;
        if hosted.status().await?.state == State::Booting {
            let cause = "no CPU of the guest runs a 64-bit kernel";
            return Err(Error::unmeasured(cause, "Scan it when it has booted."));
        }
        Ok((Box::new(hosted), name))
    }
}
