//! What a lab node is made of, and the files in its folder.

use std::path::{Path, PathBuf};

use rimm_error::{Error, ErrorKind, Explain, Result};
use rimm_hcm::Likeness;
use rimm_wire::Layout;
use serde::{Deserialize, Serialize};

pub const RECORD: &str = "lab.json";
pub const LOCK: &str = rimm_hcm::attached::LOCK;
pub const MAILBOX: &str = "mailbox";
pub const FLASH: &str = "flash.fd";
pub const DISK: &str = "disk.qcow2";
pub const TPM: &str = "tpm";
pub const GDB: &str = "gdb.sock";
pub const QMP: &str = "qmp.sock";
pub const CONSOLE_LOG: &str = "console.log";
pub const HCM_LOG: &str = "hcm.log";
pub const QEMU_LOG: &str = "qemu.log";
pub const TPM_LOG: &str = "tpm.log";

const FORMAT: u32 = 1;

/// A machine. Its paths are absolute.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Config {
    /// The gold flash image. The node runs on a copy.
    pub firmware: PathBuf,
    pub boot: Payload,
    /// A file system with the kernel's modules.
    pub modules: Option<PathBuf>,
    /// The gold disk with the guest's root. The node writes to a layer over it.
    #[serde(default)]
    pub disk: Option<Disk>,
    pub cpu: String,
    pub cpus: u32,
    pub memory_mib: u64,
    pub kvm: bool,
    pub boot_timeout_s: u64,
    #[serde(default)]
    pub qemu_arguments: Vec<String>,
    /// It has a TPM and an agent on its third serial port, and no mailbox device.
    #[serde(default)]
    pub in_band: bool,
    /// The real board that it is to look like, as [`Likeness::parse`] reads it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub board: String,
}

impl Config {
    /// Its likeness, and the size of its mailbox.
    pub fn board(&self) -> Result<(Likeness, usize)> {
        let likeness = Likeness::parse(&self.board)?;
        match likeness.mailbox.unwrap_or(Layout::FULL.size) {
            size if size.is_power_of_two() => Ok((likeness, size)),
            size => Err(Error::invalid(
                format!("a lab node's mailbox is a PCI BAR, which cannot have {size} bytes"),
                "Give a power of two, such as 4KiB or 16KiB.",
            )),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Disk {
    pub image: PathBuf,
    /// QEMU's name for it, such as `raw`.
    pub format: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Payload {
    Linux {
        kernel: PathBuf,
        initramfs: PathBuf,
        append: String,
    },
    /// A folder that the firmware sees as an EFI system partition.
    Partition {
        folder: PathBuf,
    },
}

/// `lab.json`: the node that runs, or last ran, in a folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub format: u32,
    pub hcm_pid: u32,
    pub machine: Config,
}

impl Record {
    pub fn write(dir: &Path, machine: &Config) -> Result<()> {
        let record = Self { format: FORMAT, hcm_pid: std::process::id(), machine: machine.clone() };
        let text = format!("{:#}\n", serde_json::json!(record));
        rimm_files::write(&dir.join(RECORD), text.as_bytes(), rimm_files::PRIVATE)
            .explain(format!("cannot write in {}", dir.display()), "Check its free space.")
    }

    pub fn read(dir: &Path) -> Result<Self> {
        let doing = format!("{} is not a lab node's folder", dir.display());
        let cure = "Give the folder that `rimm lab up` was given.";
        let text = rimm_files::read(dir.join(RECORD)).explain(&doing, cure)?;
        let record: Self =
            serde_json::from_slice(&text).explain_as(ErrorKind::Invalid, &doing, cure)?;
        if record.format != FORMAT {
            let cause = format!("{RECORD} has format {}, not {FORMAT}", record.format);
            return Err(Error::unsupported(
                cause,
                "Use the release of rimmkit that started this node.",
            ));
        }
        Ok(record)
    }
}
